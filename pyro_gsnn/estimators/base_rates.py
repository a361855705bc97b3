"""What is predicted for a node of which nothing is known."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from pyro_gsnn.evaluation.prediction import AnyPrediction, NumberPrediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.merged import merged_adjacency


def with_base_rates(
    prediction: AnyPrediction, labelled: Graph, rates: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> AnyPrediction:
    """In a graph without features, a node with no path to a training label gets the ``rates``.

    For a number, it gets the mean and spread of the labels.
    """
    if any(kind.features is not None for kind in labelled.kinds):
        return prediction
    parts = connected_components(merged_adjacency(labelled), directed=False)[1][: labelled.num_nodes]
    lost = ~np.isin(parts[rows], parts[labelled.known_split.train])

    def filled(values: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
        return np.where(lost.reshape(-1, *(1,) * (values.ndim - 1)), usual, values).astype(values.dtype)

    prediction = replace(prediction, mutual_information=filled(prediction.mutual_information, 0))
    if isinstance(prediction, NumberPrediction):
        return replace(prediction, centre=filled(prediction.centre, 0), spread=filled(prediction.spread, 1))
    return replace(prediction, probabilities=filled(prediction.probabilities, rates))


def label_shares(graph: Graph) -> np.ndarray:
    """Each class's share of the training labels."""
    labels = graph.labels[graph.known_split.train]
    if graph.task == "class":
        return np.bincount(labels, minlength=graph.num_classes) / len(labels)
    return labels.mean(axis=0) if graph.task == "multi-label" else np.empty(0)
