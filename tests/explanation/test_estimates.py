"""The reasons of all nodes at once, against planted causes and against removal."""

import numpy as np
import pytest
import scipy.sparse as sp

from experiments.faithfulness import DECIDERS, estimated, planted
from pyro_gsnn import make_model
from pyro_gsnn.explanation.candidates import Columns
from pyro_gsnn.explanation.estimates import of_graph
from pyro_gsnn.explanation.estimates.columns import ColumnWeights
from pyro_gsnn.explanation.estimates.edges import Edges
from pyro_gsnn.explanation.estimates.experiment import are_cut
from pyro_gsnn.graph import Block, Kind


@pytest.mark.parametrize(("decider", "part"), [*((each, 1000) for each in DECIDERS), ("column", 200)])
def test_the_deciding_input_comes_first(decider, part, monkeypatch):
    monkeypatch.setattr(of_graph, "_LARGEST_PART", part)
    monkeypatch.setattr(of_graph, "_COPIES", (2, 5))
    graph, truth = planted(decider, nodes=300)
    reasons = estimated(make_model(epochs=3, members=("ridge",), samples=4).fit(graph), graph)
    hits = [(reasons[row][0].kind, reasons[row][0].name) == (decider, truth[row]) for row in range(150, 300)]
    assert np.mean(hits) > 0.85


def test_the_regression_recovers_a_linear_models_weights(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.explanation.estimates.columns._STEPS", 50)
    rng = np.random.default_rng(0)
    links = np.triu(rng.random((300, 300)) < 0.01, 1)
    links = (links | links.T).astype(np.float32)
    step = links / np.maximum(links.sum(axis=1, keepdims=True), 1)
    nearby = step + step @ step
    np.fill_diagonal(nearby, 0)
    removed, (own, around) = rng.normal(size=(6, 300, 4)).astype(np.float32), rng.normal(size=(2, 4, 3))
    changes = -(removed @ own + nearby @ removed @ around).astype(np.float32)
    found = ColumnWeights.fit(list(map(sp.csr_array, removed)), sp.csr_array(links), changes)
    np.testing.assert_allclose([found.own, found.nearby], [own, around], atol=0.02)


def test_cutting_edges_changes_a_mean_as_taking_it_afresh_does():
    rng = np.random.default_rng(0)
    node, way, groups = np.repeat([0, 1], [5, 1]), np.array([0, 0, 0, 1, 1, 0]), np.array([0, 1, 2, 2, 3, 4])
    edges, messages = (
        Edges(np.arange(2), node, groups, way, rng.random(6) + 0.5, 2),
        list(rng.normal(size=(2, 6))),
    )

    def total(kept):
        return sum(shares @ each for shares, each in zip(edges.shares(kept), messages, strict=True))

    expected = [total(groups != group) - total(True) for group in range(5)]
    assert edges.changes(messages, groups) == pytest.approx(expected, abs=1e-6)


def test_each_link_is_cut_in_one_of_five_copies_from_both_ends():
    ends = np.random.default_rng(0).integers(500, size=(2, 4000))
    cut = np.array([are_cut(*ends, copy) for copy in range(10)])
    assert (cut[:5].sum(axis=0) == 1).all() and (cut[7] == are_cut(*ends[::-1], 7)).all()
    assert cut.mean(axis=1) == pytest.approx(0.2, abs=0.03) and (cut[0] & cut[5]).mean() < 0.06


def test_cells_are_named_as_explain_names_them():
    blocks = (
        Block("numbers", "numbers", 0, 2, ("age", "age is missing")),
        Block("plan", "categories", 2, 4, ("free", "gold")),
        Block("note", "text", 4, 6, ("late", "thanks")),
    )
    features = np.array(
        [[1, 0, 1, 0, 1, 0], [-1, 0, 0, 1, 1, 1], [0, 1, 0, 0, 0, 1], [2, 0, 0, 1, 0, 0]], np.float32
    )
    columns = Columns(Kind("user", 4, features, blocks))
    deviations = columns.deviations(features)
    for row in range(4):
        inputs = np.unique(columns.inputs[deviations[[row]].indices])
        named = {
            columns.reason(code) for code in columns.codes(deviations, np.full(len(inputs), row), inputs)
        }
        assert named == {each.reason for each in columns.of_node(row) if each.reason.value != "absent"}
