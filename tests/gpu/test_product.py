"""The whole product on a GPU: the machine's own if it has one, and else a simulated one."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn import (
    GSNN,
    NewNodePredictor,
    explain,
    fit_and_report,
    load_model,
    make_model,
    predict_and_report,
    read_tables,
)
from pyro_gsnn.attacks import attack
from pyro_gsnn.core.options.attack import METHODS
from pyro_gsnn.core.options.gsnn import PRESETS
from pyro_gsnn.models import MODELS
from tests.gpu.cases import count_as_large, linked, positives_alone
from tests.graphs import planted_graph
from tests.oracle import multi_label_case, number_case

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.FitWarning")
QUICK = {"epochs": 2, "samples": 2}
RELABELS = {"epochs": 16}  # the pseudo-labels have changed by then, with mini-batches too
PLANTED = planted_graph()


def check_saved(model, graph, folder):
    """It predicts alike when loaded onto the GPU and onto the CPU."""
    model.save(folder / "model")
    answer = "value" if graph.task == "number" else "probabilities"
    expected = getattr(model.predict_distribution(graph), answer)
    assert model.device_.type == "cuda" and np.isfinite(expected).all()
    for device in ("cuda", "cpu"):
        loaded = load_model(folder / "model", device=device)
        np.testing.assert_allclose(getattr(loaded.predict_distribution(graph), answer), expected, atol=0.02)


GSNNS = {
    **{preset: {"preset": preset} for preset in PRESETS if preset != "default"},
    "gat": {"backbone": "gat", "guide": "enumerated", "prior": "flow"},
    "elbo": {"backbone": "gcn", "objective": "elbo", "guide": "point", "z_draws": 2, "label_draws": 2},
    "diffusion": {"backbone": "diffusion", "prior": "conditional", "class_prior": {"0": 0.3}},
    "diffusion in batches": {"backbone": "diffusion", "batch_size": 16, "prior": "mixture"} | RELABELS,
    "pool in batches": {"batch_size": 16, "members": ["diffusion"], "guide": "mean-field"} | RELABELS,
    "pool without diffusion": {"members": ["ridge"], "prior": "flow", "class_prior": {"0": 0.3}},
}


@pytest.mark.parametrize("case", GSNNS)
def test_presets_backbones_guides_and_priors(gpu, case, tmp_path):
    model = GSNN(device=gpu, **QUICK | GSNNS[case]).fit(PLANTED)
    assert all(weight.is_cuda for weight in model.program.state_dict().values())
    check_saved(model, PLANTED, tmp_path)


def tampered():
    """Each training node has been linked to random others."""
    graph = planted_graph(nodes=240, homophily=1, per_class=10, val=0)
    ends = np.repeat(graph.split.train, 10), np.random.default_rng(0).integers(240, size=300)
    junk = sp.csr_array((np.ones(300), ends), shape=(240, 240))
    return graph.replace(adjacency=(graph.adjacency + junk + junk.T).sign())


OTHER_PATHS = {
    "no features": (PLANTED.replace(features=None), {}),
    "unlike neighbours": (planted_graph(homophily=0, degree=12, per_class=20), {}),
    "tampered": (tampered(), {"backbone": "diffusion", "pin": ["shares"]}),
}


@pytest.mark.parametrize("case", OTHER_PATHS)
def test_graphs_that_take_other_paths(gpu, case, tmp_path):
    graph, options = OTHER_PATHS[case]
    check_saved(GSNN(device=gpu, **QUICK | options).fit(graph), graph, tmp_path)


def test_the_diffusions_paths_on_large_graphs(gpu, tmp_path, monkeypatch):
    for name, limit in {
        "backbones.diffusion.edges._LEAF": 64,
        "backbones.diffusion.operator._FLOATS_AT_ONCE": 1000,
        "backbones.diffusion.first_guess._MOST_SCORES": 0,
        "backbones.diffusion.statistics._MOST_TYPICAL_ROWS": 50,
        "backbones.diffusion.statistics._CENTRE_BELOW": 10,
        "features.embedding._MOST_ROWS_TO_FIT": 100,
    }.items():
        monkeypatch.setattr(f"pyro_gsnn.{name}", limit)
    check_saved(GSNN(device=gpu, backbone="diffusion", rank=4, **QUICK).fit(PLANTED), PLANTED, tmp_path)


def test_the_defaults_paths_on_large_graphs(gpu, tmp_path, monkeypatch):
    count_as_large(monkeypatch)
    model = GSNN(device=gpu, **QUICK).fit(PLANTED)
    assert any("diffusion member was left out" in finding for finding in model.findings_)
    check_saved(model, PLANTED, tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU's group would be NCCL's")
def test_a_process_group_of_one(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        model = GSNN(device="cuda:1", members=["diffusion"], **QUICK).fit(PLANTED, parallel=True)
    finally:
        torch.distributed.destroy_process_group()
    assert model.summary_["batch_size"] and model.z_.device == torch.device("cuda:1")


JOBS = {
    "class": (PLANTED, {"coverage": 0.8}),
    "positive": (PLANTED, {"positive": "1"}),
    "positives alone": (positives_alone(), {"positive": "1"}),
    "multi-label": (multi_label_case(120, 3)[0], {}),
    "number": (number_case(120)[0], {"coverage": 0.8}),
    "linked": (linked(), {}),
}


@pytest.mark.parametrize("case", JOBS)
def test_each_task_is_fitted_judged_explained_and_predicted(gpu, case, tmp_path):
    """The jobs hold the verdict, the sets, novelty, label_next and the suspect labels."""
    (graph, options), model = JOBS[case], GSNN(device=gpu, **QUICK)
    fit_and_report(model, graph, out=tmp_path / "fit", **options)
    loaded = load_model(tmp_path / "fit/model", device=gpu)
    predict_and_report(loaded, graph, out=tmp_path / "again")
    fitted, again = (pd.read_csv(tmp_path / out / "predictions.csv") for out in ("fit", "again"))
    assert len(fitted) == len(again) == 120 and fitted["novelty"].notna().any()
    [found] = explain(loaded, graph, 100)
    assert found.reasons


BASELINES = {name: (name, {}) for name in MODELS if name != "gsnn"} | {
    "g3nn-sbm-gat": ("g3nn", {"edge_model": "sbm", "backbone": "gat", "objective": "elbo"})
}


@pytest.mark.parametrize("case", BASELINES)
def test_baselines(gpu, case, tmp_path):
    name, options = BASELINES[case]
    check_saved(make_model(name, device=gpu, epochs=5, **options).fit(PLANTED), PLANTED, tmp_path)


def test_a_baseline_is_refitted_calibrated_and_explained(gpu, tmp_path):
    graph, model = planted_graph(val=0), make_model("gcn", device=gpu, epochs=3)
    fit_and_report(model, graph, out=tmp_path, folds=2, calibrate=True)
    assert model.calibration_ and explain(model, graph, 100)[0].reasons


@pytest.mark.parametrize("method", METHODS)
def test_attacks(gpu, method):
    quick = {"min-max": {"rounds": 3}, "random": {}}.get(method, {"inner_steps": 3})
    poisoned = attack(PLANTED, method=method, budget=0.02, device=gpu, **quick)
    assert 0 < (poisoned.adjacency != PLANTED.adjacency).nnz // 2 <= 0.02 * PLANTED.num_edges


def test_new_nodes_get_the_cpus_answer(gpu, tmp_path):
    rows, (sources, targets) = np.arange(120), PLANTED.adjacency.nonzero()
    nodes = pd.DataFrame({"id": rows, "age": rows % 3 + rows / 100, "team": PLANTED.labels.astype(str)})
    nodes["town"] = np.array(["Aix", "Bath"])[rows % 2]
    edges = pd.DataFrame({"source": sources, "target": targets})
    graph = read_tables(nodes=nodes, edges=edges, label_column="team")
    model = GSNN(device=gpu, **QUICK).fit(graph)
    model.save(tmp_path)
    request = [{"id": "new", "age": 1.5, "town": "Aix"}], [{"source": "new", "target": "1"}]
    for reach in (2, None):
        on_gpu, on_cpu = (
            NewNodePredictor(each, graph, reach=reach).predict(*request)
            for each in (model, load_model(tmp_path, device="cpu"))
        )
        np.testing.assert_allclose(on_gpu.filter(like="p_"), on_cpu.filter(like="p_"), atol=0.02)


def test_a_pyg_graph_may_be_on_the_gpu(gpu):
    from torch_geometric.data import Data

    parts = PLANTED.features.toarray(), np.stack(PLANTED.adjacency.nonzero()), PLANTED.labels
    x, edge_index, y = (torch.tensor(part, device=gpu) for part in parts)
    data = Data(x=x, edge_index=edge_index, y=y, train_mask=torch.arange(120, device=gpu) < 30)
    assert (make_model("lp", device=gpu).fit(data).predict(data) == PLANTED.labels).mean() > 0.8
