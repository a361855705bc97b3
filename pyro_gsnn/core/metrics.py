"""Scores of probabilities against known labels.

They equal scikit-learn's, whose checks take ten times as long as the sums: a jackknife asks for hundreds.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

ECE_BINS = 15  # as in Guo et al. (2017), so that figures can be compared
_SMALLEST_PROBABILITY = 1e-12  # keeps the mean finite when one label was given no chance
Interval = tuple[float, float]


def confusion_matrix(predicted: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts with true classes as rows and predicted classes as columns."""
    cells = labels.astype(np.int64) * num_classes + predicted
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean F1 over the classes that occur among the labels or the predictions."""
    occurrences = np.bincount(np.concatenate([predicted, labels]))
    hits = np.bincount(labels[predicted == labels], minlength=len(occurrences))
    occurs = occurrences > 0
    return float(np.mean(2 * hits[occurs] / occurrences[occurs]))


def _counts_by_score(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many positives and how many negatives have each distinct score, the highest first."""
    _, places, counts = np.unique(np.asarray_chkfinite(scores), return_inverse=True, return_counts=True)
    positives = np.bincount(places, positive)
    return positives[::-1], (counts - positives)[::-1]


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties as a half. NaN without both kinds."""
    if not 0 < np.sum(positive) < len(positive):
        return math.nan
    positives, negatives = _counts_by_score(scores, positive)
    positives_above = positives.cumsum() - positives / 2
    return float(positives_above @ negatives / (positives.sum() * negatives.sum()))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    """The mean of the precisions at each positive's rank. NaN without one."""
    if not positive.any():
        return math.nan
    positives, negatives = _counts_by_score(scores, positive)
    precisions = positives.cumsum() / (positives + negatives).cumsum()
    return float(precisions @ positives / positives.sum())


def hits_in_top(scores: np.ndarray, positive: np.ndarray, k: int) -> float:
    """The positives among the ``k`` highest scores, on average over the ways to break ties."""
    last = np.partition(scores, -k)[-k]
    above = scores > last
    return float(positive[above].sum() + (k - above.sum()) * positive[scores == last].mean())


def log_loss(likelihoods: np.ndarray) -> float:
    """From the probabilities of what happened."""
    return float(-np.log(np.maximum(likelihoods, _SMALLEST_PROBABILITY, dtype=np.float64)).mean())


@dataclass(frozen=True, eq=False)
class Reliability:
    """The nodes, mean confidence and accuracy in each equal-width confidence bin that isn't empty."""

    counts: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def ece(self) -> float:
        """Expected calibration error."""
        return float(np.average(abs(self.accuracy - self.confidence), weights=self.counts))

    @property
    def floor(self) -> float:
        """The mean ECE, over simulated labels, of these confidences if they were exactly right."""
        hits = np.random.default_rng(0).binomial(
            self.counts, self.confidence.clip(0, 1), (1000, len(self.counts))
        )
        return float(abs(hits - self.counts * self.confidence).sum(axis=1).mean() / self.counts.sum())


def binary_reliability(chances: np.ndarray, happened: np.ndarray, bins: int = ECE_BINS) -> Reliability:
    """Bins are open below and closed above."""
    chances = chances.astype(np.float64)
    index = np.clip(np.ceil(chances * bins).astype(int) - 1, 0, bins - 1)
    counts = np.bincount(index)
    used = counts > 0
    return Reliability(
        counts[used], *(np.bincount(index, x)[used] / counts[used] for x in (chances, happened))
    )


def reliability(probabilities: np.ndarray, labels: np.ndarray, bins: int = ECE_BINS) -> Reliability:
    """Of the most probable classes."""
    return binary_reliability(probabilities.max(axis=1), probabilities.argmax(axis=1) == labels, bins)


def score(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """accuracy, macro_f1, nll and ece, and auroc where two classes exist and both occur.

    Rows whose label is unknown (-1) are left out; with no row left the result is empty.
    """
    labels = np.asarray(labels)
    probabilities, labels = np.asarray(probabilities)[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return {}
    predicted = probabilities.argmax(axis=1)
    scores = {
        "accuracy": float(np.mean(predicted == labels)),
        "macro_f1": macro_f1(predicted, labels),
        "nll": log_loss(probabilities[np.arange(len(labels)), labels]),
        "ece": reliability(probabilities, labels).ece,
    }
    if probabilities.shape[1] == 2 and labels.min() != labels.max():
        scores["auroc"] = auroc(probabilities[:, 1], labels == 1)
    return scores


def wilson_interval(hits: int, trials: int) -> Interval:
    """The 95% Wilson score interval of a share."""
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return float(low), float(high)
