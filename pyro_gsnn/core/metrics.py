"""Scores of class probabilities against known labels, and their intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, t
from sklearn.metrics import f1_score, roc_auc_score

ECE_BINS = 15
_SMALLEST_PROBABILITY = 1e-12
_JACKKNIFE_GROUPS = 20  # a bootstrap would call scikit-learn hundreds of times for each score
_MOST_JACKKNIFED = 20_000
Interval = tuple[float, float]


def confusion_matrix(predicted: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts with true classes as rows and predicted classes as columns."""
    cells = labels.astype(np.int64) * num_classes + predicted
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean F1 over the classes that occur among the labels or the predictions."""
    return float(f1_score(labels, predicted, average="macro"))


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties as a half. NaN without both kinds."""
    return float(roc_auc_score(positive, scores)) if 0 < np.sum(positive) < len(positive) else math.nan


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


def reliability(probabilities: np.ndarray, labels: np.ndarray, bins: int = ECE_BINS) -> Reliability:
    """Bins are open below and closed above."""
    confidence = probabilities.max(axis=1).astype(np.float64)
    index = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    counts = np.bincount(index)
    used = counts > 0
    hits = np.bincount(index, probabilities.argmax(axis=1) == labels)
    return Reliability(
        counts[used], np.bincount(index, confidence)[used] / counts[used], hits[used] / counts[used]
    )


def score(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """accuracy, macro_f1, nll and ece, and auroc where two classes exist and both occur.

    Rows whose label is unknown (-1) are left out; with no row left the result is empty.
    """
    labels = np.asarray(labels)
    probabilities, labels = np.asarray(probabilities)[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return {}
    predicted = probabilities.argmax(axis=1)
    likelihoods = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    scores = {
        "accuracy": float(np.mean(predicted == labels)),
        "macro_f1": macro_f1(predicted, labels),
        "nll": float(-np.log(np.maximum(likelihoods, _SMALLEST_PROBABILITY)).mean()),
        "ece": reliability(probabilities, labels).ece,
    }
    if probabilities.shape[1] == 2 and labels.min() != labels.max():
        scores["auroc"] = auroc(probabilities[:, 1], labels == 1)
    return scores


def wilson_interval(hits: int, trials: int) -> Interval:
    """The 95% Wilson score interval of a share."""
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def jackknife_interval(statistic: Callable[[np.ndarray], float], size: int) -> Interval:
    """The 95% interval of a share between 0 and 1, from leaving out each of some random groups of rows."""
    rows = np.random.default_rng(0).permutation(size)[:_MOST_JACKKNIFED]
    groups = min(_JACKKNIFE_GROUPS, size)
    if groups < 2:
        return 0.0, 1.0
    values = [statistic(np.delete(rows, slice(group, None, groups))) for group in range(groups)]
    margin = t.ppf(0.975, groups - 1) * math.sqrt((groups - 1) * np.nanvar(values) * len(rows) / size)
    whole = statistic(np.arange(size))
    return max(whole - margin, 0.0), min(whole + margin, 1.0)


def intervals(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Interval]:
    """95% intervals: Wilson's for accuracy, and the jackknife's for macro_f1 and auroc."""
    predicted, size = probabilities.argmax(axis=1), len(labels)
    statistics = {"macro_f1": lambda rows: macro_f1(predicted[rows], labels[rows])}
    if probabilities.shape[1] == 2 and labels.min() != labels.max():
        statistics["auroc"] = lambda rows: auroc(probabilities[rows, 1], labels[rows] == 1)
    result = {"accuracy": wilson_interval(int((predicted == labels).sum()), size)}
    return result | {name: jackknife_interval(statistic, size) for name, statistic in statistics.items()}
