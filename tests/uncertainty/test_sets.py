import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import InputError, Split, draw_split, load_model, make_model, prediction_sets, set_aside
from pyro_gsnn.uncertainty.sets import PredictionSets, conformal_members
from tests.graphs import planted_graph


@pytest.fixture(scope="module")
def large():
    return set_aside(planted_graph(nodes=900, homophily=0.6, val=300), 0.9)


@pytest.fixture(scope="module")
def model(large):
    return make_model("gcn", epochs=15).fit(large)


@given(st.integers(0, 60), st.integers(1, 99))
def test_coverage_over_all_exchanges_is_the_least_that_reaches_the_level(count, percent):
    beliefs = np.random.default_rng(count).random(count + 1)
    covered = sum(
        conformal_members(beliefs[at], np.delete(beliefs, at), percent / 100) for at in range(count + 1)
    )
    assert covered == -(-(count + 1) * percent // 100)


def test_the_likely_coverage_matches_a_simulation():
    true = 1 - np.sort(np.random.default_rng(0).random((20_000, 49)), axis=1)[:, 4]
    sets = PredictionSets(None, 0.9, np.arange(49), None, [])
    assert sets.likely_coverage == pytest.approx(np.quantile(true, [0.05, 0.95]), abs=0.003)


def test_random_calibration_labels_give_the_level(large, model):
    rng, split, covered = np.random.default_rng(0), large.split, []
    for _ in range(30):
        held, scored = np.split(rng.permutation(np.union1d(split.calibration, split.test)), [199])
        sets = prediction_sets(model, large.replace(split=Split(split.train, split.val, scored, held)), 0.9)
        covered.append(sets.members[scored, large.labels[scored]].mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015) and sets.members.sum(axis=1).mean() < 2


def test_calibration_labels_change_nothing_but_the_sets(graph):
    aside, labels = set_aside(graph, 0.8), graph.labels.copy()
    labels[aside.split.calibration] = 0
    graphs = aside, aside.replace(labels=labels)
    first, second = (make_model(epochs=3, samples=2).fit(graph).predict_proba(graph) for graph in graphs)
    assert (first == second).all()


def test_a_saved_model_sizes_its_sets_on_a_graph_without_labels(large, model, tmp_path):
    model.save(tmp_path)
    sets = prediction_sets(load_model(tmp_path), large.replace(labels=None, split=None), 0.9)
    assert (sets.members == prediction_sets(model, large, 0.9).members).all() and not sets.warnings
    other = prediction_sets(model, planted_graph(nodes=900, seed=1), 0.9)
    assert other.members.all() and "Too few" in other.warnings[0]


def test_labels_are_set_aside_from_validation_first_and_never_from_test(large, graph):
    assert [len(part) for part in large.split.parts().values()] == [15, 150, 585, 150]
    assert set_aside(large, 0.9, seed=1) is large and set_aside(graph, 0.99) is graph
    labels = np.where(np.arange(120) < 8, np.arange(120) + 3, graph.labels)
    split = set_aside(graph.replace(labels=labels, classes=None, split=None), 0.9).split
    assert set(labels[split.train]) == set(labels) and len(split.train) + len(split.calibration) == 120
    with pytest.raises(InputError, match="--coverage"):
        set_aside(graph, 90)


def test_weak_guarantees_are_said(large, model):
    even = set_aside(large.replace(split=draw_split(large.labels, labels_per_class=20)), 0.9)
    warnings = " ".join(prediction_sets(make_model("lp").fit(even), even, 0.9).warnings)
    assert "equally many labels of each class" in warnings and "Only 20" in warnings
    test = large.split.test
    hubs = test[np.argsort(-np.diff(large.adjacency.indptr)[test])[:100]]
    biased = large.replace(split=dataclasses.replace(large.split, test=[], calibration=hubs))
    assert "more edges" in prediction_sets(model, biased, 0.9).warnings[0]
    reused = large.replace(split=Split([], calibration=large.split.val))
    assert "The fit saw 150" in prediction_sets(model, reused, 0.9).warnings[0]
