"""For each ingredient that the ablation shows to matter, a graph that the default fails without it."""

import numpy as np
import pytest
import scipy.sparse as sp

from pyro_gsnn import GSNN, Graph, draw_split
from tests.graphs import planted_graph


def graph_of(labels, features, labels_per_class, edges=((), ()), seed=0):
    split = draw_split(labels, labels_per_class=labels_per_class, seed=seed)
    return Graph.from_edges(*edges, len(labels), features=features, labels=labels, split=split)


def one_common_class():
    """85% of the nodes have one class, but every class has as many labels."""
    rng, rows = np.random.default_rng(0), np.arange(800)
    labels = np.where(rows < 680, 0, 1 + rows % 3)
    features = rng.normal(size=(800, 12)) + 0.6 * rng.normal(size=(4, 12))[labels]
    return graph_of(labels, features, 10, rng.integers(800, size=(2, 800)))


def one_noisy_label_a_class():
    """Most of what can be known of a class is in its unlabelled nodes."""
    rng, labels = np.random.default_rng(0), np.arange(900) % 6
    features = rng.normal(size=(900, 128)) + 0.3 * rng.normal(size=(6, 128))[labels]
    sources = rng.integers(900, size=450)
    kept, alike = rng.random(450) < 0.7, rng.integers(150, size=450) * 6 + labels[sources]
    return graph_of(labels, features, 1, (sources, np.where(kept, alike, rng.integers(900, size=450))))


def topics_without_edges():
    """The classes are clusters of words, and one short text of each is labelled."""
    rng, labels = np.random.default_rng(0), np.arange(800) % 5
    topical = np.arange(300) % 5 == labels[:, None]
    return graph_of(labels, sp.csr_array(rng.random((800, 300)) < np.where(topical, 0.09, 0.02)), 1)


def junk_edges_at_the_labels():
    """The features alone are too weak to pass, so ignoring all edges is no way out."""
    clean = planted_graph(nodes=450, features=24, degree=8, per_class=15, val=0, homophily=1)
    sources = np.repeat(clean.split.train, 12)
    targets = np.random.default_rng(0).integers(150, size=len(sources)) * 3 + (clean.labels[sources] + 1) % 3
    return clean.replace(adjacency=clean.adjacency + Graph.from_edges(sources, targets, 450).adjacency)


# Each bar lies at least 10 points from the accuracies of release 0.1.0 with and without the ingredient.
@pytest.mark.parametrize(
    ("make_graph", "without", "bar"),
    [
        pytest.param(one_common_class, {"pin": ["shares"]}, 0.68, id="class shares"),
        pytest.param(one_noisy_label_a_class, {"unlabelled_weight": 1e-6}, 0.68, id="the unlabelled term"),
        pytest.param(topics_without_edges, {"pin": ["clusters"]}, 0.68, id="clusters"),
        pytest.param(junk_edges_at_the_labels, {"pin": ["guard"]}, 0.87, id="guard"),
    ],
)
def test_the_default_passes_with_the_ingredient_and_fails_without(make_graph, without, bar):
    graph = make_graph()

    def accuracy(**options):
        predicted = GSNN(device="cpu", **options).fit(graph).predict(graph)
        return (predicted == graph.labels)[graph.split.test].mean()

    assert accuracy() > bar
    assert accuracy(**without) < bar
