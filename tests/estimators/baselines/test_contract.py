"""What every baseline promises, whatever its method."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.models import MODELS, load_model, make_model
from tests.graphs import planted_graph

BASELINES = [name for name in MODELS if name != "gsnn"]
VARIANTS = {name: (name, {}) for name in BASELINES} | {
    "g3nn-sbm-gat": ("g3nn", {"edge_model": "sbm", "backbone": "gat"}),
    "g3nn-elbo": ("g3nn", {"objective": "elbo", "edge_model": "sbm"}),
}
pytestmark = pytest.mark.parametrize("variant", VARIANTS)


def build(variant, **changes):
    name, options = VARIANTS[variant]
    return make_model(name, **{"epochs": 6, "device": "cpu"} | options | changes)


def epochs_run(variant, asked):
    """The trees grow in one go."""
    return 1 if variant == "trees" else asked


@functools.cache
def fitted(variant):
    return build(variant, epochs=60).fit(planted_graph())


def assert_distributions(probabilities, graph):
    assert probabilities.shape == (graph.num_nodes, graph.num_classes)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def accuracy(model, graph):
    return (model.predict(graph) == graph.labels)[graph.split.test].mean()


def test_learns_planted_classes(variant, graph):
    prediction = fitted(variant).predict_distribution(graph)
    assert_distributions(prediction.probabilities, graph)
    assert (prediction.mutual_information >= 0).all()
    assert (prediction.mutual_information <= prediction.entropy + 1e-6).all()
    assert accuracy(fitted(variant), graph) > 0.6


def test_saved_model_predicts_the_same_for_a_grown_graph(variant, graph, tmp_path):
    adjacency = sp.block_diag([graph.adjacency, sp.csr_array((2, 2))], format="lil")
    adjacency[120, 0] = 1
    grown = Graph(adjacency, sp.vstack([graph.features, graph.features[[0, 1]]]))
    fitted(variant).save(tmp_path / "model")
    probabilities = load_model(tmp_path / "model").predict_proba(grown)
    assert probabilities.shape == (122, 3)
    np.testing.assert_array_equal(probabilities, fitted(variant).predict_proba(grown))


def test_one_seed_gives_one_result_whatever_the_test_labels(variant, graph):
    labels = graph.labels.copy()
    labels[graph.split.test] = 0
    state = torch.get_rng_state()
    first, second = (build(variant).fit(g).predict_proba(g) for g in (graph, graph.replace(labels=labels)))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


def test_without_validation_labels_the_last_epoch_is_kept(variant, graph):
    history = build(variant).fit(graph.replace(split=Split(graph.split.train))).history_
    assert len(history.records) == history.kept_epoch == epochs_run(variant, 6)
    assert history.stop_reason == "epochs"


@pytest.mark.parametrize("at", [2, 9])
def test_an_interrupted_fit_can_be_saved_and_used(variant, graph, at, tmp_path):
    at = epochs_run(variant, at)

    def interrupt(epoch, record):
        if epoch == at:
            raise KeyboardInterrupt

    model = build(variant, epochs=10).fit(graph, on_epoch=interrupt)
    assert (model.history_.stop_reason, len(model.history_.records)) == ("interrupted", at)
    model.save(tmp_path / "model")
    assert_distributions(load_model(tmp_path / "model").predict_proba(graph), graph)


def test_learns_from_dense_signed_features_of_any_scale(variant, graph):
    values = np.random.default_rng(0).normal(size=(120, 6)) + 2.5 * np.eye(3, 6)[graph.labels]
    dense = graph.replace(features=values * [1e4, 1e-3, 1, 1, 50, 0] + [-1e5, 0, 30, 0, 0, 7])
    assert accuracy(build(variant, epochs=40).fit(dense), dense) > 0.65


def test_awkward_graphs_give_finite_predictions(variant, graph):
    # Node 0 is the only label of its class, and has neither edges nor features. Class 3 has no label.
    kept = sp.diags_array((np.arange(120) % 10 > 0).astype(float))
    awkward = graph.replace(
        adjacency=kept @ graph.adjacency @ kept,
        features=kept @ graph.features,
        classes=range(4),
        split=Split([0, 1, 2, 4, 5], [10]),
    )
    for case in (awkward, awkward.replace(adjacency=sp.csr_array((120, 120))), graph.replace(features=None)):
        assert_distributions(build(variant).fit(case).predict_proba(case), case)
    pair = Graph.from_edges([0], [1], 2, features=np.eye(2), labels=[0, 1])
    assert_distributions(build(variant).fit(pair).predict_proba(pair), pair)


def test_edge_weights_count_but_their_unit_does_not(variant, graph):
    weights = sp.triu(graph.adjacency, format="csr")
    weights.data = np.random.default_rng(0).uniform(0.1, 5, weights.nnz)
    plain, weighted, rescaled = (
        build(variant).fit(case).predict_proba(case)
        for case in (graph, graph.replace(adjacency=weights), graph.replace(adjacency=weights * 1024))
    )
    np.testing.assert_allclose(weighted, rescaled, atol=1e-5)
    assert np.array_equal(plain, weighted) == (variant == "mlp")


def test_permuting_the_nodes_permutes_the_output(variant, graph):
    if variant == "bgcn":
        pytest.skip("predicts on random graphs")
    order = np.random.default_rng(0).permutation(120)
    shuffled = graph.replace(node_ids=graph.ids).subgraph(order)
    model = fitted(variant)
    np.testing.assert_allclose(model.predict_proba(shuffled), model.predict_proba(graph)[order], atol=1e-4)


def test_reported_validation_scores_are_those_of_the_prediction(variant, graph):
    model, nodes = fitted(variant), graph.split.val
    if variant in ("bgcn", "ggp", "trees"):
        # None of these lets validation labels choose an epoch.
        assert model.history_.kept_epoch == len(model.history_.records)
        return
    record = model.history_.records[model.history_.kept_epoch - 1]
    chances = model.predict_proba(graph)[nodes, graph.labels[nodes]]
    assert record["val_nll"] == pytest.approx(-np.log(chances).mean(), abs=1e-5)
