"""Given labels that the other labels speak against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import cauchy, median_abs_deviation, t

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.core.wild_values import are_wild
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import MultiLabelPrediction
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.normalise import unit_length_rows, unit_sum_rows
from pyro_gsnn.uncertainty.analysis import Analysis, analyse, refuse_times
from pyro_gsnn.uncertainty.ridge import MISLABELLED, Ridge, left_out

_LEAST_TRUST = 0.01  # no label loses all its weight
_FEWEST_FOR_A_REGRESSION = 10  # with fewer, residuals have no usual size
_TAILS = 5  # degrees of freedom of an honest number's residual
_SUREST = 0.1  # a linear model may cut a class's chance, or its absence's, to this part of the usual


@dataclass(frozen=True, eq=False)
class SuspectLabels:
    """The given labels, the most doubtful first. They are as in ``Graph.labels``, in the model's classes.

    Attributes:
        rows: the nodes, as row numbers.
        given: their labels.
        suggested: what the other labels point to.
        doubt: a rough probability that the given label is wrong.
    """

    rows: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    doubt: np.ndarray


def _main_directions(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows, with the directions of less than average variance over all nodes damped as noise."""
    variances, axes = np.linalg.eigh(points.T @ points)
    return np.asarray(
        unit_length_rows(points[rows] @ (axes * variances / (variances + variances.mean() + 1e-9)))
    )


def _of_classes(analysis: Analysis, rows: np.ndarray) -> SuspectLabels:
    labels, classes = analysis.labels[rows], analysis.fitted.num_classes
    judged = np.flatnonzero(np.bincount(labels)[labels] > 1)
    if not len(judged):
        return no_suspects(analysis)
    rows, labels = analysis.task.examples(rows, labels, len(analysis.labels))
    points = _main_directions(analysis.embedding.points, rows)
    trust = np.maximum(1 - Ridge.fit(points, labels, classes).chance_wrong(labels), _LEAST_TRUST)
    ridge = Ridge.fit(points, labels, classes, trust)
    columns = rows, labels, ridge.left_out.argmax(axis=1), ridge.chance_wrong(labels)
    return SuspectLabels(*(column[judged] for column in columns))


def _from_the_others(analysis: Analysis, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target, from its node's own features, their diffusion and its neighbours' targets."""
    around = unit_sum_rows(analysis.fitted.adjacency[rows][:, rows]) @ (targets - targets.mean(axis=0))
    embedding = analysis.embedding
    points = np.column_stack([embedding.points[rows], embedding.components[rows], around]).astype(np.float32)
    return left_out(points - points.mean(axis=0), targets)


def _doubt(log_ratio: np.ndarray) -> np.ndarray:
    """From the log of how much likelier a label is if it is wrong."""
    return expit(logit(MISLABELLED) + log_ratio).astype(np.float32)


def _of_sets(analysis: Analysis, rows: np.ndarray) -> SuspectLabels:
    """A wrong set is drawn by the classes' shares alone."""
    labels = analysis.labels[rows]
    shares = (labels.sum(axis=0) + 0.5) / (len(labels) + 1)
    chances = _from_the_others(analysis, rows, labels).clip(_SUREST * shares, 1 - _SUREST * (1 - shares))
    ratios = np.where(labels > 0, shares / chances, (1 - shares) / (1 - chances))
    suggested = MultiLabelPrediction(chances, np.zeros(len(rows))).chosen.astype(np.float32)
    return SuspectLabels(rows, labels, suggested, _doubt(np.log(ratios).sum(axis=1)))


def _of_numbers(analysis: Analysis, rows: np.ndarray) -> SuspectLabels:
    """A wrong number may lie anywhere, as a slip of the unit or the decimal point would put it."""
    values = analysis.labels[rows]
    wild = are_wild(values)
    warp = TargetTransform.fit(values[~wild])
    targets = warp(values)
    # Gross errors must not drag the regression towards themselves.
    tamed = np.where(wild, 0, targets.clip(*np.quantile(targets[~wild], [0.01, 0.99])))
    expected = _from_the_others(analysis, rows, tamed)
    residuals = targets - expected
    usual, overall = (
        max(median_abs_deviation(each, scale="normal"), 0.25 * np.mean(abs(each)), 1e-9)
        for each in (residuals[~wild], targets[~wild])
    )
    log_ratio = cauchy.logpdf(residuals, scale=max(overall, usual)) - t.logpdf(residuals, _TAILS, scale=usual)
    return SuspectLabels(rows, values, warp.inverse(expected), _doubt(log_ratio))


def no_suspects(analysis: Analysis) -> SuspectLabels:
    return SuspectLabels(
        np.empty(0, np.int64), analysis.labels[:0], analysis.labels[:0], np.empty(0, np.float32)
    )


def find_suspects(analysis: Analysis) -> SuspectLabels:
    """The classifier has trained on these labels and so believes them. A leave-one-out regression has not."""
    # Correcting only the calibration labels that look wrong would void the sets' guarantee.
    calibration = np.union1d(
        analysis.current.known_split.calibration, analysis.fitted.known_split.calibration
    )
    rows, task = np.setdiff1d(np.flatnonzero(known_mask(analysis.labels)), calibration), analysis.fitted.task
    if task != "class" and len(rows) < _FEWEST_FOR_A_REGRESSION:
        return no_suspects(analysis)
    found = {"class": _of_classes, "multi-label": _of_sets, "number": _of_numbers}[task](analysis, rows)
    order = np.argsort(-found.doubt, kind="stable")
    return SuspectLabels(*(column[order] for column in vars(found).values()))


def suspect_labels(classifier: Classifier[Any], graph: Any) -> SuspectLabels:
    """Rank the training and validation labels by how wrong they look. A class's only one is left out.

    Args:
        classifier: a fitted model.
        graph: the fit's graph or a later one, in any form that ``as_graph`` takes.
    """
    refuse_times(classifier, "suspect_labels")
    return find_suspects(analyse(classifier, graph))
