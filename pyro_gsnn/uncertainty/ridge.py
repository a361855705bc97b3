"""Ridge regressions, whose leave-one-out predictions cost no refit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import softmax

from pyro_gsnn.features.regression import leverages, solve_ridge

_PENALTY = 4.0  # for rows of unit length
_SHARPNESS = 2.0 ** np.arange(-2, 3.5, 0.25)
_MOST_CELLS_FOR_SHARPNESS = 50_000  # plenty for one parameter
MISLABELLED = 0.05
"""The share of given labels that is assumed to be wrong before any is looked at."""


def solve(points: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for centred (rows, columns) targets, and each row's prediction from the other rows."""
    root = np.sqrt(weight)[:, None]
    rows, outputs = (torch.from_numpy(root * each).float() for each in (points, targets))
    coefficients = solve_ridge(rows, outputs, _PENALTY).numpy()
    leverage = leverages(rows, _PENALTY).numpy()[:, None].clip(max=0.999)
    return coefficients, (points @ coefficients - leverage * targets) / (1 - leverage)


def left_out(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each of the targets, as predicted from the others."""
    mean = targets.mean(axis=0)
    centred = (targets - mean).reshape(len(targets), -1).astype(np.float32)
    return solve(points, centred, np.ones(len(points), np.float32))[1].reshape(targets.shape) + mean


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted regression of classes, which weighs them equally.

    Attributes:
        weights: from a point to logits, less ``log_shares``.
        left_out: each label's class probabilities, from the fit to all the other labels.
    """

    weights: np.ndarray
    log_shares: np.ndarray
    left_out: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, labels: np.ndarray, classes: int, trust: np.ndarray | float = 1) -> Self:
        """``points`` has a row for each label, and ``trust`` a weight."""
        counts = np.bincount(labels, minlength=classes)
        weight = (trust * len(labels) / np.count_nonzero(counts) / counts[labels]).astype(np.float32)
        targets = np.eye(classes, dtype=np.float32)[labels] - np.float32(1 / classes)
        weights, scores = solve(points, targets, weight)
        log_shares = np.log((counts + 0.01) / (counts + 0.01).sum()).astype(np.float32)
        factor = _likeliest_factor(scores, labels, log_shares)
        return cls(factor * weights, log_shares, softmax(factor * scores + log_shares, axis=1))

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(points @ self.weights + self.log_shares, axis=1)

    def chance_wrong(self, labels: np.ndarray) -> np.ndarray:
        """The posterior that each label was drawn at random rather than read off its node."""
        right, wrong = _ways_to_get(labels, self.left_out, self.log_shares)
        return wrong / (right + wrong)


def _ways_to_get(
    labels: np.ndarray, probabilities: np.ndarray, log_shares: np.ndarray
) -> tuple[np.ndarray, ...]:
    right = probabilities[np.arange(len(labels)), labels]
    return (1 - MISLABELLED) * right, MISLABELLED * np.exp(log_shares[labels]) * (1 - right)


def _likeliest_factor(scores: np.ndarray, labels: np.ndarray, log_shares: np.ndarray) -> float:
    """From scores to logits."""
    step = 1 + min(scores.size // _MOST_CELLS_FOR_SHARPNESS, len(labels) // 500)
    scores, labels, spread = scores[::step], labels[::step], max(float(scores.std()), 1e-9)

    def likelihood(sharpness: float) -> float:
        probabilities = softmax(sharpness / spread * scores + log_shares, axis=1)
        return np.log(sum(_ways_to_get(labels, probabilities, log_shares))).sum() - np.log(sharpness / 2) ** 2

    return max(_SHARPNESS.tolist(), key=likelihood) / spread
