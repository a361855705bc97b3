"""A GPU that has little memory, or runs out of it."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from pyro_gsnn import GSNN, Checkpointing, FitWarning, InputError, load_model, make_model, write_npz
from pyro_gsnn.attacks import attack
from pyro_gsnn.backbones.diffusion.batches import choose_batch_size
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.fit import main
from tests.graphs import planted_graph

QUICK = {"backbone": "diffusion", "epochs": 3, "samples": 2}
META = {"method": "meta-train", "budget": 0.01, "inner_steps": 2}


def moves_to_cpu():
    return pytest.warns(FitWarning, match="The GPU ran out of memory")


def test_torchs_cache_counts_as_free_and_its_tensors_do_not(simulator, graph):
    def chosen():
        return choose_batch_size(graph, GSNNOptions(), torch.device("cuda"), parallel=False)

    simulator.free, simulator.reserved = 1000, 2**30
    assert chosen() == 0
    simulator.allocated = simulator.reserved
    assert chosen() == 2048


def test_the_meta_attack_asks_the_gpu_and_not_the_host(simulator, graph, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
        assert attack(graph, device="cuda", **META).num_edges != graph.num_edges
        with pytest.raises(InputError, match="GB of memory"):
            attack(graph, device="cpu", **META)
    simulator.free = 1000
    with pytest.raises(InputError, match=r"too little free memory\. Use --device cpu"):
        attack(graph, device="cuda", **META)
    with moves_to_cpu():
        moved = attack(graph, device="auto", **META)
    assert (moved.adjacency != attack(graph, device="cpu", **META).adjacency).nnz == 0


def test_the_command_names_the_cure_or_goes_on_on_the_cpu(simulator, graph, tmp_path, capsys):
    write_npz(graph, tmp_path / "graph.npz")
    flags = f"--graph {tmp_path}/graph.npz --out {tmp_path}/out --no-tracking --epochs 2 --samples 2".split()
    simulator.largest = 1000
    assert main([*flags, "--device", "cuda"]) == 2
    assert "too little free memory. Use --device cpu, or train in small steps" in capsys.readouterr().err
    assert main([*flags, "--preset", "paper"]) == 0
    assert "The GPU ran out of memory" in "".join(capsys.readouterr())


def test_a_fit_that_runs_out_midway_gives_the_cpus_result(simulator, graph, tmp_path):
    def on_epoch(epoch, record):
        if epoch == 2:
            simulator.largest = 0

    checkpoint = Checkpointing(tmp_path / "checkpoint", resume=True, every_seconds=0)
    with moves_to_cpu():
        model = GSNN(**QUICK).fit(graph, on_epoch=on_epoch, checkpoint=checkpoint)
    expected = GSNN(device="cpu", **QUICK).fit(graph).predict_proba(graph)
    np.testing.assert_array_equal(model.predict_proba(graph), expected)


@pytest.mark.parametrize(("name", "options"), [("gsnn", {"samples": 2}), ("gcn", {})])
def test_a_fitted_model_moves_for_a_graph_that_is_too_large(simulator, graph, tmp_path, name, options):
    model, larger = make_model(name, epochs=2, **options).fit(graph), planted_graph(nodes=600)
    model.save(tmp_path)
    held_there, expected = load_model(tmp_path, device="cuda"), load_model(tmp_path, device="cpu")
    simulator.largest = 10_000
    with pytest.raises(InputError, match="Use --device cpu, or a GPU with more"):
        held_there.predict(larger)
    with moves_to_cpu():
        np.testing.assert_allclose(model.predict_proba(larger), expected.predict_proba(larger), atol=1e-6)
    simulator.largest = 0
    with moves_to_cpu():
        assert load_model(tmp_path).device_.type == "cpu"
