import signal

import numpy as np
import pytest

from experiments import run
from experiments.graphs import load_graph
from experiments.grid import read_grid, select
from pyro_gsnn import InputError, draw_split, make_model, write_npz
from tests.graphs import planted_graph
from tests.processes import START_METHOD, exit_code, started
from tests.stores import query

GRID = """
seeds = 2
data.Planted = { graph = "GRAPH", labels_per_class = 2 }
models.GCN = { model = "gcn", epochs = 5 }
"""


def test_a_cell_records_what_the_same_fit_gives_directly(study, graph):
    assert run.main(study.grid(GRID)) == 0
    expected = []
    for seed in (0, 1):
        split = draw_split(graph.labels, labels_per_class=2, seed=seed)
        predicted = make_model("gcn", epochs=5, seed=seed).fit(graph.replace(split=split)).predict(graph)
        expected.append((np.mean(predicted[split.test] == graph.labels[split.test]),))
    sql = "select value from metrics where key = 'test_accuracy' order by timestamp"
    assert query(study.folder, sql) == expected


def test_cells_are_reused_only_while_their_settings_and_data_hold(study, graph, capsys):
    def cells_run(text, *flags, name="grid"):
        assert run.main([*study.grid(text, name), *flags]) == 0
        return int(capsys.readouterr().out.split()[0])

    assert cells_run(GRID, "--seeds", "1") == 1
    assert cells_run(GRID) == 1
    renamed = GRID.replace("Planted", "Other").replace("epochs", 'device = "cpu", hidden = 16, epochs')
    assert cells_run(renamed, name="another") == 0
    assert cells_run(GRID, "--again", "--seeds", "1") == 1
    assert cells_run(GRID.replace("epochs = 5", "epochs = 4"), "--seeds", "1") == 1
    for changed in (
        graph.replace(adjacency=planted_graph(seed=1).adjacency),
        graph.replace(labels=2 - graph.labels),
    ):
        write_npz(changed, study.graph_file)
        assert cells_run(GRID, "--seeds", "1") == 1


def test_a_failed_cell_is_reported_and_tried_again_next_time(study, capsys):
    arguments = study.cued_grid("fail-1")
    assert run.main(arguments) == 1
    assert "GCN on Planted, seed 1: FAILED: ZeroDivisionError" in capsys.readouterr().out
    assert (study.seeds(), study.seeds("FAILED")) == ([0, 2, 3], [1])
    assert run.main(arguments) == 0
    assert study.starts() == [0, 1, 1, 2, 3]


def test_ctrl_c_records_no_half_trained_cell(study):
    assert run.main(study.cued_grid("interrupt-1")) == 130
    assert study.seeds() == [0]


def test_a_killed_runner_resumes_without_repeating_or_losing_a_cell(study):
    arguments = study.cued_grid("kill-2")
    with started(run.main, arguments) as killed:
        assert (exit_code(killed), study.seeds()) == (-signal.SIGKILL, [0, 1])
    assert run.main(arguments) == 0
    assert (study.seeds(), study.starts()) == ([0, 1, 2, 3], [0, 1, 2, 2, 3])


def test_a_local_worker_that_dies_fails_only_its_own_cell(study):
    assert run.main([*study.cued_grid("kill-1"), "--jobs", "2"]) == 1
    assert (study.seeds(), study.starts()) == ([0, 2, 3], [0, 1, 2, 3])


def test_a_dask_cluster_finishes_the_grid_although_a_worker_is_killed(study):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    arguments = study.cued_grid("kill-2")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": START_METHOD}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
    ):
        assert run.main([*arguments, "--scheduler", cluster.scheduler_address]) == 0
    # One other cell may have been on its way out of the dying worker; Dask repeats that too.
    assert study.seeds() == [0, 1, 2, 3]
    assert study.starts().count(2) == 2 and len(study.starts()) <= 6


def test_an_attacked_graph_is_made_once_and_serves_every_seed(tmp_path, graph, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.load_dataset", lambda name: graph)
    data = {"dataset": "planted", "attack": {"method": "random", "budget": 0.1, "seed": 0}}
    attacked, first = load_graph(data, 0, tmp_path, "first")
    assert (attacked.adjacency != graph.adjacency).nnz // 2 == int(0.1 * graph.num_edges)
    assert (tmp_path / "attacks/planted_random_0.1_seed0.npz").is_file()
    monkeypatch.setattr("pyro_gsnn.write_npz", None)
    assert load_graph(data, 1, tmp_path, "second")[1] == first


def test_seed_counts_order_and_filters(tmp_path):
    (path := tmp_path / "grid.toml").write_text("""
        seeds = 3
        first_seed = 1000
        data = { Cora = { dataset = "cora" }, Big = { dataset = "pubmed", seeds = 2 } }
        models.GCN = { model = "gcn", on.Big.hidden = 4 }
        models.Slow = { model = "ggp", seeds = 1, on."B*".seeds = 0 }
    """)
    grid = read_grid(path)

    def chosen(*filters, seeds=None):
        return " ".join(
            f"{c.model_label}/{c.data_label}/{c.seed - 1000}" for c in select(grid, filters, seeds)
        )

    assert chosen() == "GCN/Cora/0 Slow/Cora/0 GCN/Big/0 GCN/Cora/1 GCN/Big/1 GCN/Cora/2"
    assert chosen("model=gcn,dataset=cora", "label=sl*", seeds=1) == "GCN/Cora/0 Slow/Cora/0"
    assert chosen("hidden=4") == chosen("dataset!=cora|citeseer") == "GCN/Big/0 GCN/Big/1"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs", "epoch", "Did you mean --epochs"),
        ("labels_per_class", "per_class", "has the key 'per_class'"),
        ("epochs = 5", "on.Other.seeds = 1", "names none of Planted"),
        ("graph =", "dataset = 'cora', graph =", "exactly one"),
        ("seeds = 2", "seeds = ", "line 2"),
    ],
)
def test_a_mistake_in_a_grid_is_named(tmp_path, old, new, cause):
    (path := tmp_path / "grid.toml").write_text(GRID.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_grid(path)
