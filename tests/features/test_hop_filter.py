"""The diffused components of a large graph."""

import numpy as np
import torch

from pyro_gsnn import Graph
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.table import TableEncoder

CPU, NODES, LABELS = torch.device("cpu"), 600, 300
CLASSES = np.arange(NODES) % 3


def table_of(homophily, signal):
    """The graph, whose last node has no edge, with its encoder and its table."""
    rng = np.random.default_rng(0)
    sources, anywhere = rng.integers(NODES - 3, size=(2, 5 * NODES))
    targets = np.where(rng.random(len(sources)) < homophily, anywhere // 3 * 3 + sources % 3, anywhere)
    features = rng.normal(size=(NODES, 40)) + signal * rng.normal(size=(3, 40))[CLASSES]
    labels = np.where(np.arange(NODES) < LABELS, CLASSES, -1)
    graph = Graph.from_edges(sources, targets, NODES, features=features, labels=labels)
    aggregator, one_hot = Aggregator(graph, CPU), torch.eye(3)[CLASSES[:LABELS]]
    folds = np.arange(LABELS) % 4
    torch.manual_seed(0)
    encoder = TableEncoder.fit(aggregator, one_hot, folds, 40, "no")
    (table,) = encoder.tables(aggregator, [lambda own: encoder.training_labels(graph, one_hot, folds, own)])
    return graph, encoder, table


def test_a_small_graph_has_none():
    _, encoder, table = table_of(0.8, 0.1)
    assert encoder.mean_hop is None and "diffused" not in [view.of for view in table.views]


def test_the_labels_choose_the_length_of_the_walks(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.table._DIFFUSED_ABOVE", NODES - 1)
    assert table_of(0.8, 0.1)[1].mean_hop > 2
    assert table_of(0.0, 0.5)[1].mean_hop < 0.5


def test_they_are_the_centred_sum_of_dense_powers_at_unit_length(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.table._DIFFUSED_ABOVE", NODES - 1)
    graph, encoder, table = table_of(0.8, 0.1)
    [found] = [part for part, view in zip(table.parts, table.views, strict=True) if view.of == "diffused"]
    dense, own = graph.adjacency.toarray(), table.components.numpy()
    walk, linked = dense / dense.sum(axis=1, keepdims=True).clip(1), dense.any(axis=1)
    weights = encoder.routes[-1].filter.weights
    summed = sum(weight * np.linalg.matrix_power(walk, hop) for hop, weight in enumerate(weights)) @ own
    rows = np.where(linked[:, None], summed - summed[linked].mean(axis=0), own)
    assert not linked[-1]
    np.testing.assert_allclose(found, rows / np.linalg.norm(rows, axis=1, keepdims=True), atol=1e-4)
