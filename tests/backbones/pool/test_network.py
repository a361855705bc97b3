"""The deep network: it stays only where it earns weight, and it is judged honestly."""

import numpy as np
import pytest
import scipy.sparse as sp

from pyro_gsnn import GSNN, Graph, draw_split, explain, load_model
from pyro_gsnn.backbones.pool.members import network

NODES = 400


def ring(informative):
    """The label says whether the two neighbours' bits differ; or it is noise."""
    rng, nodes = np.random.default_rng(0), np.arange(NODES)
    bits = rng.integers(2, size=NODES)
    labels = np.roll(bits, 1) ^ np.roll(bits, -1) if informative else rng.integers(2, size=NODES)
    edges = sp.csr_array((np.ones(NODES), (nodes, np.roll(nodes, 1))))
    return Graph(edges + edges.T, bits[:, None] * 1.0, labels, split=draw_split(labels, label_rate=0.6))


def fit(graph, members, fewest_labels=100):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "_FEWEST_LABELS", fewest_labels)
        return GSNN(members=members, epochs=12, samples=4, device="cpu").fit(graph)


@pytest.fixture(scope="module")
def gsnn():
    return fit(ring(informative=True), ["paths", "network"])


def test_it_gets_the_weight_where_it_alone_finds_the_rule(gsnn):
    graph = ring(informative=True)
    assert gsnn.summary_["z_weight_network"] > 0.8
    assert (gsnn.predict(graph) == graph.labels).mean() > 0.95


def test_a_saved_model_answers_the_same_and_explains(gsnn, tmp_path):
    graph = ring(informative=True)
    gsnn.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(graph), gsnn.predict_proba(graph))
    (explanation,) = explain(loaded, graph, graph.split.test[:1])
    assert explanation.reasons[0].effect > 0.1


@pytest.mark.parametrize(("informative", "fewest_labels"), [(False, 100), (True, NODES)])
def test_it_is_left_out_on_noise_and_with_too_few_labels(informative, fewest_labels):
    assert "z_weight_network" not in fit(ring(informative), ["paths", "network"], fewest_labels).summary_


def test_alone_on_noise_its_held_out_labels_are_at_chance():
    graph = ring(informative=False)
    nodes, prediction = fit(graph, ["network"]).held_out_
    assert (prediction.probabilities.argmax(1) == graph.labels[nodes]).mean() == pytest.approx(0.5, abs=0.1)
