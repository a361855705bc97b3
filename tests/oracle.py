"""Graphs for each task, and a stand-in for a fitted model whose prediction the test chooses."""

from types import SimpleNamespace

import numpy as np

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.prediction import MultiLabelPrediction, NumberPrediction
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.given_labels import GivenLabels


def oracle(graph, prediction, positive=None, classes=None):
    return SimpleNamespace(
        task_=graph.task,
        classes_=np.array(classes or graph.classes, dtype=object),
        positive_=positive,
        given_labels_=GivenLabels.of(graph),
        encoding_=None,
        timed_fit_=None,
        options=SimpleNamespace(seed=0),
        require_fitted=lambda: None,
        embed=lambda graph: None,
        with_features=lambda graph: graph,
        predict_distribution=lambda graph: prediction,
    )


def _random_graph(rng, nodes, **rest):
    ends = rng.integers(nodes, size=(2, 3 * nodes))
    half = np.arange(nodes // 2)
    return Graph.from_edges(*ends, nodes, split=Split(half, test=half + nodes // 2), **rest)


def number_case(nodes=400, noise=lambda degrees: 0.3):
    """A linear function of the features plus noise, and that function as the prediction."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((nodes, 4))
    centre = features.sum(axis=1)
    graph = _random_graph(rng, nodes, features=features, labels=centre, task="number")
    values = centre + noise(np.diff(graph.adjacency.indptr)) * rng.standard_normal(nodes)
    prediction = NumberPrediction(centre, np.full(nodes, 0.3), np.zeros(nodes), TargetTransform(100, 10))
    return graph.replace(labels=100 + 10 * values), prediction


def multi_label_case(nodes=400, classes=6):
    """Each class follows a feature of its own, and the prediction is its true chance."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((nodes, classes))
    chances = 1 / (1 + np.exp(2 - 6 * features))
    labels = rng.random(chances.shape) < chances
    graph = _random_graph(rng, nodes, features=features, labels=labels, task="multi-label")
    return graph, MultiLabelPrediction(chances, np.zeros(nodes))
