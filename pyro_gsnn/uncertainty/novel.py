"""Nodes that are unlike every labelled class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.features.drift import InputProfile
from pyro_gsnn.graph.normalise import unit_length_rows
from pyro_gsnn.uncertainty.analysis import Analysis, analyse

USUAL_SHARE = 0.05  # the customary level of a test
_ENTROPY_WEIGHT = 0.5  # less than the distance, since known classes' borders have entropy too
_PENALTY = 0.003  # keeps the covariance invertible, however many the labels
_ENOUGH_LABELS = 40  # two of them then lie beyond the usual share
_ROWS_A_BLOCK = 65_536  # bounds the memory


@dataclass(frozen=True, eq=False)
class Novelty:
    """Each node's score, and the share of unlabelled nodes that lie further out than 95% of the labelled.

    That share is about ``USUAL_SHARE`` if labels are a random sample, and None if they are too few to tell.
    """

    scores: np.ndarray
    outlying: float | None


def standard_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(float(values.std()), 1e-6)


def _far_from_classes(points: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the cosine to the nearest class mean. A labelled node is left out of its own class's mean."""
    labels = np.unique(labels, return_inverse=True)[1]
    members = sp.csr_array((np.ones(len(rows), np.float32), (labels, rows)), (labels.max() + 1, len(points)))
    sums = members @ points
    centres = np.asarray(unit_length_rows(sums)).T
    blocks = range(0, len(points), _ROWS_A_BLOCK)
    nearest = np.concatenate([(points[at : at + _ROWS_A_BLOCK] @ centres).max(axis=1) for at in blocks])
    accompanied = np.bincount(labels)[labels] > 1
    rows, labels = rows[accompanied], labels[accompanied]
    cosines = points[rows] @ centres
    others = unit_length_rows(sums[labels] - points[rows])
    cosines[np.arange(len(rows)), labels] = (points[rows] * others).sum(axis=1)
    nearest[rows] = cosines.max(axis=1)
    return -nearest


def _short_of_labels(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Fisher's discriminant of all nodes against the labelled ones: a class without labels stands out."""
    penalty = (_PENALTY + 1 / len(rows)) * np.eye(points.shape[1])
    inverse = np.linalg.inv(points.T @ points / len(points) + penalty).astype(np.float32)
    labelled = points[rows]
    mean = labelled.mean(axis=0)
    scores = points @ (inverse @ (points.mean(axis=0) - mean))
    scores[rows] += ((labelled @ inverse) * (labelled - mean)).sum(axis=1) / max(len(rows) - 1, 1)  # left out
    return scores


def _unlike_the_fit(analysis: Analysis, profile: InputProfile) -> Novelty:
    """With times, an example's score depends on its own features and on the fit alone."""
    features = analysis.classifier.with_features(analysis.current).features
    assert isinstance(features, np.ndarray)
    scores, beyond = profile.novelty(features)
    return Novelty(scores, float(beyond[analysis.unlabelled].mean()) if len(analysis.unlabelled) else None)


def find_novelty(analysis: Analysis) -> Novelty:
    """Self-training pulls an unseen class into the known ones, so the features weigh more than the doubt."""
    if timed := analysis.classifier.timed_fit_:
        return _unlike_the_fit(analysis, timed.profile)
    task, rows = analysis.task, analysis.fitted.known_split.visible
    labels, judged = (
        analysis.fitted.labels[rows],
        len(rows) >= _ENOUGH_LABELS and len(analysis.unlabelled) > 0,
    )
    if not len(rows):  # The surest half of the predictions stands in.
        doubt = task.doubt(analysis.prediction)
        rows = np.flatnonzero(doubt <= np.median(doubt))
        labels = task.decided(analysis.prediction.take(rows))
    distance = standard_scores(_far_from_classes(analysis.embedding.points, rows, task.groups(labels)))
    distance += standard_scores(_short_of_labels(analysis.embedding.points, rows))
    own = distance + _ENTROPY_WEIGHT * standard_scores(analysis.prediction.entropy)
    near = analysis.embedding.smoothed(own)
    beyond = distance[analysis.unlabelled] > np.quantile(distance[rows], 1 - USUAL_SHARE, method="higher")
    scores = standard_scores(own + near + analysis.embedding.smoothed(near)).astype(np.float32)
    return Novelty(scores, float(beyond.mean()) if judged else None)


def novelty(classifier: Classifier[Any], graph: Any) -> np.ndarray:
    """A score for each node; higher is less like any labelled class. Over the graph: mean 0, spread 1.

    With times, that mean and spread are those of the fit's labelled examples.

    Args:
        classifier: a fitted model.
        graph: the fit's graph or a later one, in any form that ``as_graph`` takes.

    Returns:
        (nodes,) scores.
    """
    return find_novelty(analyse(classifier, graph)).scores
