"""Scores of class probabilities against known labels, and their intervals. numpy only."""

import math
from dataclasses import dataclass

import numpy as np

ECE_BINS = 15
_SMALLEST_PROBABILITY = 1e-12
_Z_95 = 1.959963984540054
Interval = tuple[float, float]


def confusion_matrix(predicted: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts with true classes as rows and predicted classes as columns."""
    cells = labels.astype(np.int64) * num_classes + predicted
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean F1 over the classes that occur among the labels or the predictions."""
    sizes = np.bincount(np.concatenate([predicted, labels]))
    hits = np.bincount(labels[predicted == labels], minlength=len(sizes))
    return float(np.mean(2 * hits[sizes > 0] / sizes[sizes > 0]))


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties as a half. NaN without both kinds."""
    positive = np.asarray(positive, bool)
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not (len(negatives) and len(positives)):
        return math.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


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
    spread = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    centre, scale = hits + _Z_95**2 / 2, trials + _Z_95**2
    return max((centre - spread) / scale, 0.0), min((centre + spread) / scale, 1.0)


def intervals(probabilities: np.ndarray, labels: np.ndarray, seed: int = 0) -> dict[str, Interval]:
    """95% intervals: Wilson's for accuracy, and the percentile bootstrap for macro_f1 and auroc."""
    predicted, size = probabilities.argmax(axis=1), len(labels)
    statistics = {"macro_f1": lambda rows: macro_f1(predicted[rows], labels[rows])}
    if probabilities.shape[1] == 2 and labels.min() != labels.max():
        statistics["auroc"] = lambda rows: auroc(probabilities[rows, 1], labels[rows] == 1)
    result = {"accuracy": wilson_interval(int((predicted == labels).sum()), size)}
    # Smaller resamples, rescaled by the root of their share, bound the cost on millions of labels.
    drawn = min(size, 5000)
    for name, statistic in statistics.items():
        rng, whole = np.random.default_rng(seed), statistic(slice(None))
        ends = np.nanpercentile([statistic(rng.integers(size, size=drawn)) for _ in range(500)], [2.5, 97.5])
        low, high = whole + (ends - whole) * math.sqrt(drawn / size)
        result[name] = float(low), float(high)
    return result
