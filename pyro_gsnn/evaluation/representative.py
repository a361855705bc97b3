"""Whether some labelled nodes look like a random sample of a graph. It reads no label.

People label what is near what they have labelled, what is prominent, or what they know. A score on such
labels says little about the other nodes.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc
from scipy.stats import hypergeom

from pyro_gsnn.core.metrics import auroc

_BEYOND_CHANCE = 3.3  # standard errors: one false alarm in 1,000
_CHANCE = 0.001  # of a false alarm, which would cost a sound verdict its trust
# A shift is an AUROC's distance from a half. With thousands of labels, harmless ones are significant too.
_LEAST_SHIFT = 0.1
# Picking evenly by class favours small classes, whose nodes have more labels nearby and their own degrees.
_LEAST_SHIFT_IF_EVEN = 0.35
_FEWEST_NODES, _MOST_NODES = 10, 20_000  # on either side
_TOPS = (20, 100, 500)  # nodes, as many as people check in a round
# Out-of-fold scores differ a little from the model's own, and neighbours rise together, so these are strict.
_CHANCE_OF_CROWDING, _LEAST_ODDS_RATIO = 0.0001, 3


def rank_shift(sample: np.ndarray, others: np.ndarray, dependence: float = 1.0) -> float:
    """The chance that a value of the sample is the higher, less a half; 0 if luck could explain it.

    By Mann and Whitney's test, with its variance multiplied by ``dependence``.
    """
    size = len(sample) + len(others)
    shift = auroc(np.concatenate([sample, others]), np.arange(size) < len(sample)) - 0.5
    error = math.sqrt(dependence * (size + 1) / (12 * len(sample) * len(others)))
    return shift if abs(shift) > _BEYOND_CHANCE * error else 0.0


def nearness(edges: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """For each node, how many of a random walk's first two steps end on another of ``rows``, on average."""
    links = sp.csr_array((np.ones(edges.nnz), edges.indices, edges.indptr), edges.shape)
    step = 1 / np.maximum(np.diff(edges.indptr), 1)
    marked = np.zeros(edges.shape[0])
    marked[rows] = 1
    first = step * (links @ marked)
    second = step * (links @ first - marked * (links @ step))
    return (first + second).round(10)  # so that taking out the walks that return breaks no tie


def _lie_apart(sample: np.ndarray, others: np.ndarray) -> bool:
    """Whether two sets of points have different means, by enough to tell a point's set."""
    gap = (sample.mean(axis=0) - others.mean(axis=0)).astype(np.float64)
    covariance = np.atleast_2d(np.cov(np.concatenate([sample, others]).T))
    spread, square = np.trace(covariance), (covariance**2).sum()
    if square < 1e-12:
        return False
    # By chance the squared gap is a weighted sum of chi-squares, taken as one by Satterthwaite's rule.
    scaled = gap @ gap / (1 / len(sample) + 1 / len(others)) * spread / square
    if chdtrc(spread**2 / square, scaled) > _CHANCE:
        return False
    # Each point is scored along the gap that the others give.
    scores = [
        side @ gap - sign * ((side - side.mean(axis=0)) * side).sum(axis=1) / (len(side) - 1)
        for side, sign in ((sample, 1), (others, -1))
    ]
    return rank_shift(*scores) > _LEAST_SHIFT


def crowds_the_top(sample: np.ndarray, others: np.ndarray) -> bool:
    """Whether far more of the highest scores are the sample's than its size explains, by Fisher's test.

    Args:
        sample, others: a score for each of their nodes, from a model that did not see the node's label.
    """
    size = len(sample) + len(others)
    shuffled = np.random.default_rng(0).permutation(size)  # breaks ties
    in_sample = shuffled[np.argsort(-np.concatenate([sample, others])[shuffled], kind="stable")] < len(sample)
    for top in _TOPS:
        found = int(in_sample[:top].sum())
        is_large = found * len(others) > _LEAST_ODDS_RATIO * (top - found) * len(sample)
        if top < size and is_large and hypergeom.sf(found - 1, size, len(sample), top) < _CHANCE_OF_CROWDING:
            return True
    return False


def selection_signs(
    edges: sp.csr_array,
    points: np.ndarray,
    train: np.ndarray,
    scored: np.ndarray,
    rest: np.ndarray,
    even: bool,
) -> Iterator[str]:
    """How the ``scored`` nodes differ from the ``rest``, each as the end of a sentence about them.

    Args:
        points: an embedding of the nodes.
        train: the nodes whose labels the model learnt from.
        even: whether the labels were picked evenly by class, which is no fault of this kind.
    """
    if min(len(scored), len(rest)) < _FEWEST_NODES:
        return
    rng = np.random.default_rng(0)
    scored, rest = (rng.permutation(rows)[:_MOST_NODES] for rows in (scored, rest))
    least = _LEAST_SHIFT_IF_EVEN if even else _LEAST_SHIFT
    near, degrees = nearness(edges, train), np.diff(edges.indptr)
    # Two labelled nodes that are near each other count twice.
    if abs(shift := rank_shift(near[scored], near[rest], dependence=2)) > least:
        yield f"lie {'nearer to' if shift > 0 else 'further from'} other labels"
    if abs(shift := rank_shift(degrees[scored], degrees[rest])) > least:
        yield f"have {'more' if shift > 0 else 'fewer'} edges"
    if not even and _lie_apart(points[scored], points[rest]):
        yield "differ in their features or surroundings"
