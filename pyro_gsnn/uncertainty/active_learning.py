"""Which nodes to label next: a greedy experimental design on the diffused features.

Labels are taken to be linear in a node's embedding x, with posterior covariance V given the labelled
rows. A label at x, with noise s, lowers the variance summed over the nodes by x'V G V x / (s + x'V x), where
G is the rows' second moment, weighted by doubt. Each choice updates V, which needs no label, so the next
choice goes elsewhere.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph.row_sets import without
from pyro_gsnn.uncertainty.analysis import Analysis, analyse, refuse_times

DESIGNED = 300
"""How many nodes are chosen one after another. The rest follow by what they would add to those."""

_NOISE = 1.0  # a label's variance, as large as the prior's
_MOST_CANDIDATES = 10_000  # each greedy choice scores them all
_MOST_TARGETS = 50_000  # enough to fix the second moments
_ROWS_A_BLOCK = 65_536  # bounds the memory


@dataclass(frozen=True, eq=False)
class Queries:
    """The unlabelled rows, best first, and the share of the variance that each of the first would remove."""

    rows: np.ndarray
    gains: np.ndarray


def _quadratic(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x' matrix x for every row."""
    blocks = (points[at : at + _ROWS_A_BLOCK] for at in range(0, len(points), _ROWS_A_BLOCK))
    return np.concatenate(
        [np.einsum("ij,ij->i", block @ matrix.astype(block.dtype), block) for block in blocks]
    )


def greedy_design(
    candidates: np.ndarray, noise: np.ndarray, covariance: np.ndarray, moment: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of ``count`` candidates in the order chosen, the gain of each, and V after them all."""
    removed = _quadratic(candidates, covariance @ moment @ covariance)
    variance = noise + _quadratic(candidates, covariance)
    chosen, gains = np.zeros(count, np.int64), np.zeros(count)
    for step in range(count):
        gain = removed / variance
        gain[chosen[:step]] = -np.inf
        best = chosen[step] = gain.argmax()
        gains[step] = gain[best]
        direction = covariance @ candidates[best] / np.sqrt(variance[best])
        along, pulled = candidates @ direction, moment @ direction
        removed += along * (along * (direction @ pulled) - 2 * (candidates @ (covariance @ pulled)))
        variance -= along**2
        covariance = covariance - np.outer(direction, direction)
    return chosen, gains, covariance


def find_queries(analysis: Analysis) -> Queries:
    points, unlabelled = analysis.embedding.points, analysis.unlabelled
    if not len(unlabelled):
        return Queries(unlabelled, np.empty(0))
    rng = np.random.default_rng(0)
    targets, candidates = (rng.permutation(unlabelled)[:most] for most in (_MOST_TARGETS, _MOST_CANDIDATES))
    # With one label a class the model's doubt means little; from three on, it points to the boundaries.
    classes = max(analysis.fitted.num_classes, 2)
    trust = float(np.clip(((len(points) - len(unlabelled)) / classes - 1) / 2, 0, 1))
    closeness = analysis.task.doubt(analysis.prediction)
    doubt = closeness[targets] ** (3 * trust) + 1e-6
    moment = (points[targets].T * (doubt / doubt.mean() + 1) @ points[targets]).astype(np.float64)
    labelled = np.delete(points, unlabelled, axis=0)
    covariance = np.linalg.inv(np.eye(points.shape[1]) + labelled.T @ labelled / _NOISE)
    total = max(float((covariance * moment).sum()), 1e-12)
    # A label tells most at a well-linked node whose surroundings agree, so that diffusion cancels little.
    worth = analysis.embedding.norms * np.log(2 + (analysis.embedding.edges is not None) * analysis.degrees)
    worth *= (closeness + 0.1) ** trust
    rank = (worth.argsort(kind="stable").argsort() + 0.5) / len(points)
    noise = _NOISE / (3 * rank**2 + 0.02)
    count = min(DESIGNED, len(candidates))
    chosen, gains, covariance = greedy_design(
        points[candidates].astype(np.float64), noise[candidates], covariance, moment, count
    )
    rest = without(unlabelled, candidates[chosen])
    gain = _quadratic(points, covariance @ moment @ covariance) / (noise + _quadratic(points, covariance))
    rows = np.concatenate([candidates[chosen], rest[np.argsort(-gain[rest], kind="stable")]])
    return Queries(rows, gains / total)


def label_next(classifier: Classifier[Any], graph: Any) -> np.ndarray:
    """The rows of the nodes without a given label, in the order to ask. Any first few are diverse.

    Args:
        classifier: a fitted model.
        graph: the fit's graph or a later one, in any form that ``as_graph`` takes.

    Returns:
        (unlabelled,) row numbers.
    """
    refuse_times(classifier, "label_next")
    return find_queries(analyse(classifier, graph)).rows
