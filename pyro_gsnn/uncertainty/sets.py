"""Conformal sets of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.conformal import calibration_labels, forward_warnings, likely_coverage, threshold
from pyro_gsnn.uncertainty.ridge import Ridge

_NEIGHBOURS_WEIGHT = 0.2  # small, so that a node's own prediction leads
_RIDGE_WEIGHTS = (0.0, 0.25, 0.5, 0.75)  # a coarse grid, which few labels can't overfit


@dataclass(frozen=True, eq=False)
class PredictionSets:
    """For each node, the classes that can't be ruled out at this coverage.

    Attributes:
        members: (nodes, classes) booleans, with columns in the order of the model's ``classes_``.
        calibration: the rows whose labels sized the sets. With times none, as the model keeps their errors.
        calibration_labels: their classes.
        warnings: where the guarantee is weak or doesn't hold.
        forward_labels: with times, how many labels those errors are of.
    """

    members: np.ndarray
    coverage: float
    calibration: np.ndarray
    calibration_labels: np.ndarray
    warnings: list[str]
    forward_labels: int = 0

    @property
    def sized_on(self) -> int:
        """How many labels sized them."""
        return len(self.calibration) or self.forward_labels

    @property
    def likely_coverage(self) -> tuple[float, float]:
        """Where the true coverage lies for 90% of random draws of this many calibration labels."""
        return likely_coverage(self.sized_on, self.coverage)


def conformal_members(beliefs: np.ndarray, of_true_class: np.ndarray, coverage: float) -> np.ndarray:
    """The classes believed at least as much as the calibration nodes' true classes, bar the lowest few."""
    return beliefs >= -threshold(-of_true_class, coverage)


def beliefs_for_sets(analysis: Analysis) -> np.ndarray:
    """The model's probabilities, blended with the neighbours' and with a regression on all visible labels.

    Sets are made of the classes with the highest belief. No calibration label plays a part in it.
    """
    split, labels = analysis.fitted.known_split, analysis.fitted.labels
    rows, beliefs = split.visible, analysis.prediction.probabilities
    # Validation labels often outnumber the training labels, and only this regression learns from them.
    if len(split.val) >= ENOUGH_LABELS:
        ridge = Ridge.fit(analysis.embedding.points[rows], labels[rows], analysis.fitted.num_classes)
        ours = beliefs[split.val, labels[split.val]]
        theirs = ridge.left_out[np.searchsorted(rows, split.val), labels[split.val]]
        weight = max(_RIDGE_WEIGHTS, key=lambda w: np.log((1 - w) * ours + w * theirs + 1e-6).sum())
        beliefs = (1 - weight) * beliefs + weight * ridge.probabilities(analysis.embedding.points)
    known = beliefs.copy()
    known[rows] = np.eye(analysis.fitted.num_classes, dtype=known.dtype)[labels[rows]]
    return (1 - _NEIGHBOURS_WEIGHT) * beliefs + _NEIGHBOURS_WEIGHT * analysis.embedding.smoothed(known)


def find_sets(analysis: Analysis, coverage: float) -> PredictionSets:
    """Sized on this graph, so that the guarantee outlasts new nodes and edges; with times, by the fit."""
    if timed := analysis.classifier.timed_fit_:
        members = conformal_members(analysis.prediction.probabilities, -timed.errors, coverage)
        none, count = np.empty(0, np.int64), len(timed.errors)
        return PredictionSets(members, coverage, none, none, forward_warnings(count, coverage, "sets"), count)
    rows, labels, warnings = calibration_labels(analysis, coverage)
    beliefs = beliefs_for_sets(analysis)
    members = conformal_members(beliefs, beliefs[rows, labels], coverage)
    return PredictionSets(members, coverage, rows, labels, warnings)


def prediction_sets(classifier: Classifier[Any], graph: Any, coverage: float) -> PredictionSets:
    """Sets that hold the true class for this share of nodes, if the calibration labels are a random sample.

    Those are the graph's ``split.calibration``, or else the ones that the fit's graph had: see ``set_aside``.
    With times the sets rest on the fit's errors on its latest labels, and hold if the future is like those.

    Args:
        classifier: a fitted model.
        graph: the fit's graph or a later one, in any form that ``as_graph`` takes.
        coverage: the share of nodes, between 0 and 1.
    """
    RunOptions(coverage=coverage)
    if classifier.task_ != "class":
        raise InputError("Sets need a model of --task class. For numbers, use prediction_intervals.")
    return find_sets(analyse(classifier, graph), coverage)
