"""Given labels that the other labels speak against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph.normalise import unit_length_rows
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.ridge import Ridge

_LEAST_TRUST = 0.01


@dataclass(frozen=True, eq=False)
class SuspectLabels:
    """The given labels, the most doubtful first. Classes are positions in the model's ``classes_``.

    Attributes:
        rows: the nodes, as row numbers.
        given: their labels.
        suggested: the class that the other labels point to.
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


def find_suspects(analysis: Analysis) -> SuspectLabels:
    """The classifier has trained on these labels and so believes them. A leave-one-out regression has not."""
    # Correcting only the calibration labels that look wrong would void the sets' guarantee.
    calibration = np.union1d(
        analysis.current.known_split.calibration, analysis.fitted.known_split.calibration
    )
    rows = np.setdiff1d(np.flatnonzero(analysis.labels >= 0), calibration)
    labels, points = analysis.labels[rows], _main_directions(analysis.embedding.points, rows)
    judged = np.flatnonzero(np.bincount(labels)[labels] > 1)
    if not len(judged):
        return SuspectLabels(judged, judged, judged, np.empty(0, np.float32))
    trust = np.maximum(
        1 - Ridge.fit(points, labels, analysis.fitted.num_classes).chance_wrong(labels), _LEAST_TRUST
    )
    ridge = Ridge.fit(points, labels, analysis.fitted.num_classes, trust)
    doubt = ridge.chance_wrong(labels)
    order = judged[np.argsort(-doubt[judged], kind="stable")]
    return SuspectLabels(rows[order], labels[order], ridge.left_out[order].argmax(axis=1), doubt[order])


def suspect_labels(classifier: Classifier[Any], graph: Any) -> SuspectLabels:
    """Rank the training and validation labels by how wrong they look. A class's only one is left out."""
    return find_suspects(analyse(classifier, graph))
