import functools
from collections import Counter

import numpy as np
import pytest
import torch

from pyro_gsnn import Graph, InputError, Split, make_model, read_npz, write_npz
from pyro_gsnn.attack import main
from pyro_gsnn.attacks import attack
from pyro_gsnn.attacks.random_flips import random_flips
from pyro_gsnn.core.options.attack import METHODS, AttackOptions
from tests.graphs import planted_graph

CLEAN = planted_graph(nodes=240, degree=4, per_class=8, val=0)


def run(graph, method, budget=0.1, **options):
    quick = {"rounds": 30} if method == "min-max" else {}
    return attack(graph, method=method, budget=budget, **({"device": "cpu"} | quick | options))


@functools.cache
def poisoned(method):
    return run(CLEAN, method)


def flips(graph, clean=CLEAN):
    return (graph.adjacency != clean.adjacency).nnz // 2


@functools.cache
def victim_accuracy(method):
    graph, test = poisoned(method), CLEAN.split.test
    victim = make_model("gcn", normalise_features=False, input_dropout=0, epochs=100, checkpoint="last")
    return np.mean(victim.fit(graph).predict(graph)[test] == graph.labels[test])


@pytest.mark.parametrize("method", METHODS)
def test_only_edges_change_and_within_the_budget(method):
    graph, budget = poisoned(method), int(0.1 * CLEAN.num_edges)
    assert budget / 2 < flips(graph) <= budget if method == "min-max" else flips(graph) == budget
    assert (graph.adjacency.data == 1).all()
    assert graph.features is CLEAN.features
    assert graph.labels is CLEAN.labels
    assert graph.split is CLEAN.split
    if method.startswith("meta"):
        assert np.diff(graph.adjacency.indptr)[np.diff(CLEAN.adjacency.indptr) > 0].all()


@pytest.mark.parametrize("method", METHODS)
def test_hidden_labels_change_nothing_and_the_seed_is_borrowed(method):
    labels = np.random.default_rng(0).integers(5, size=CLEAN.num_nodes)
    labels[CLEAN.split.train] = CLEAN.labels[CLEAN.split.train]
    state, steps = torch.get_rng_state(), []
    again = run(CLEAN.replace(labels=labels, classes=None), method, on_progress=lambda *at: steps.append(at))
    assert flips(again, poisoned(method)) == 0
    assert torch.equal(torch.get_rng_state(), state)
    assert steps[-1][0] == steps[-1][1] > 0


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_retrained_gcn_does_worse_than_under_random_flips(method):
    assert victim_accuracy(method) < victim_accuracy("random")


@pytest.mark.parametrize("method", METHODS)
def test_no_budget_changes_nothing(method):
    assert flips(run(CLEAN, method, budget=0)) == 0


@pytest.mark.parametrize("features", [None, np.random.default_rng(0).normal(500, 900, (240, 4))])
def test_weights_survive_and_any_features_will_do(features):
    weights = np.random.default_rng(0).uniform(10, 90, (240, 240))
    labels = np.where(np.arange(240) < 20, CLEAN.labels, -1)
    clean = Graph(CLEAN.adjacency.toarray() * weights, features, labels)
    graph = run(clean, "meta-train", budget=0.02)
    assert flips(graph, clean) == int(0.02 * clean.num_edges)
    added = graph.adjacency.toarray()[clean.adjacency.toarray() == 0]
    assert added[added > 0] == pytest.approx(clean.adjacency.data.mean())
    assert graph.split.train.tolist() == list(range(20))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS[:3])
def test_on_cuda(method):
    assert 0 < flips(run(CLEAN, method, device="cuda")) <= 0.1 * CLEAN.num_edges


def test_random_flips_are_distinct_and_uniform():
    assert sorted(random_flips(5, 10, 0)) == np.flatnonzero(np.triu(np.ones((5, 5)), 1)).tolist()
    counts = Counter(pair for seed in range(500) for pair in random_flips(5, 2, seed))
    assert len(counts) == 10
    assert all(65 < count < 135 for count in counts.values())


def test_the_budget_is_rounded_down_from_the_decimal():
    assert [AttackOptions(budget=0.29).flips(edges) for edges in (100, 99)] == [29, 28]


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, {"budget": 5}, "at most 1"),
        ({}, {"method": "nettack"}, "choose from"),
        ({}, {"rounds": 5}, "--method min-max"),
        ({"split": None}, {}, "Draw a split"),
        ({"split": Split([0, 3])}, {}, "two classes"),
    ],
)
def test_bad_requests_are_refused(changes, options, cause):
    with pytest.raises(InputError, match=cause):
        attack(CLEAN.replace(**changes), **options)


def test_the_command_saves_the_graph_with_the_split_that_it_drew(tmp_path, capsys):
    write_npz(CLEAN.replace(split=None), tmp_path / "clean.npz")
    files = ["--graph", str(tmp_path / "clean.npz"), "--out", str(tmp_path / "new" / "out.npz")]
    assert main([*files, "--method", "meta-train", "--budget", "0.02", "--labels-per-class", "4"]) == 0
    graph = read_npz(tmp_path / "new" / "out.npz")
    assert len(graph.split.train) == 12
    assert flips(graph, attack(CLEAN.replace(split=graph.split), method="meta-train", budget=0.02)) == 0
    printed = capsys.readouterr()
    assert f"the budget was {flips(graph)} flips" in printed.out
    assert "meta-train: 1/" in printed.err


@pytest.mark.parametrize(
    ("out", "cause"), [("clean.npz", "overwrite"), ("", "npz file"), ("clean.npz/a.npz", "Could not write")]
)
def test_the_command_checks_its_destination_before_reading(tmp_path, capsys, out, cause):
    (tmp_path / "clean.npz").touch()
    assert main(["--graph", str(tmp_path / "clean.npz"), "--out", str(tmp_path / out)]) == 2
    assert cause in capsys.readouterr().err


def test_the_command_says_that_direction_is_lost(tmp_path, capsys):
    (edges := tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    (labels := tmp_path / "labels.csv").write_text("id,label\na,x\nd,y\n")
    assert main(f"--edges {edges} --labels {labels} --method random --out {tmp_path}/out.npz".split()) == 0
    assert "The poisoned graph has no direction" in capsys.readouterr().out
