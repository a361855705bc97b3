"""The classes' base rates: for a node of which nothing is known, and where chosen labels distort them."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, softmax

from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS
from pyro_gsnn.evaluation.prediction import AnyPrediction, NumberPrediction, Prediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.completion import completed_counts
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.graph.split import picked_evenly

_STRENGTHS = np.linspace(0, 1, 21)  # of a correction of the base rates, from none to the whole


def with_base_rates(
    prediction: AnyPrediction, labelled: Graph, rates: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> AnyPrediction:
    """In a graph without features, a node with no path to a training label gets the ``rates``.

    For a number, it gets the mean and spread of the labels.
    """
    if any(kind.features is not None for kind in labelled.kinds):
        return prediction
    parts = connected_components(merged_adjacency(labelled), directed=False)[1][: labelled.num_nodes]
    reached = completed_counts(np.isin(parts, parts[labelled.known_split.train]).astype(int), labelled.keys)
    lost = ~np.isin(parts[rows], parts[reached > 0])

    def filled(values: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
        return np.where(lost.reshape(-1, *(1,) * (values.ndim - 1)), usual, values).astype(values.dtype)

    prediction = replace(prediction, mutual_information=filled(prediction.mutual_information, 0))
    if isinstance(prediction, NumberPrediction):
        return replace(prediction, centre=filled(prediction.centre, 0), spread=filled(prediction.spread, 1))
    return replace(prediction, probabilities=filled(prediction.probabilities, rates))


def label_shares(graph: Graph) -> np.ndarray:
    """Each class's share of the training labels; of those that were not chosen, if there are any."""
    split = graph.known_split
    labels = graph.labels[split.unchosen if len(split.unchosen) else split.train]
    if graph.task == "class":
        return np.bincount(labels, minlength=graph.num_classes) / len(labels)
    return labels.mean(axis=0) if graph.task == "multi-label" else np.empty(0)


def class_offsets(graph: Graph, rows: np.ndarray, held_out: Prediction) -> np.ndarray | None:
    """What to add to each class's logit, so that chosen labels don't move the base rates; None for nothing.

    The whole correction is the log ratio of the class's share among the other labels to that among all.
    A model that has learnt why the labels were chosen needs less of it, so the other labels set its strength.

    Args:
        graph: that of the fit.
        rows, held_out: training nodes and their out-of-fold prediction.
    """
    split = graph.known_split
    fair = ~np.isin(rows, split.chosen)
    if graph.task != "class" or not len(split.chosen) or fair.sum() < ENOUGH_LABELS:
        return None
    of_others, of_all = (
        np.bincount(graph.labels[nodes], minlength=graph.num_classes)
        for nodes in (split.unchosen, split.train)
    )
    if picked_evenly(of_others):  # Then they tell no base rate either.
        return None
    whole = np.log((of_others + 0.5) / (of_all + 0.5))  # The halves allow for a class without labels.
    logits, truth = _logits(held_out)[fair], (np.arange(fair.sum()), graph.labels[rows[fair]])
    likelihoods = [log_softmax(logits + strength * whole, axis=1)[truth].sum() for strength in _STRENGTHS]
    return softmax(likelihoods) @ _STRENGTHS * whole


def _logits(prediction: Prediction) -> np.ndarray:
    return np.log(np.maximum(prediction.probabilities, np.finfo(np.float32).tiny))


def with_offsets(prediction: Prediction, offsets: np.ndarray) -> Prediction:
    """With the (classes,) ``offsets`` added to the logits. The mutual information stays in bounds."""
    moved = replace(
        prediction, probabilities=softmax(_logits(prediction) + offsets.astype(np.float32), axis=1)
    )
    return replace(moved, mutual_information=np.minimum(moved.mutual_information, moved.entropy))
