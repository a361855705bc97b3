"""What a model says of each node, in each task."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import entr

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.calibration import Calibration

# Gauss-Hermite points for the moments of a warped Normal; 16 are exact to 0.1% up to a log spread of 2.
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)


@dataclass(frozen=True, eq=False)
class _ByNode:
    """Every array has a row for each node."""

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, rows: Any) -> Self:
        return dataclasses.replace(self, **{name: value[rows] for name, value in self._arrays().items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        joined = {name: np.concatenate([getattr(p, name) for p in parts]) for name in parts[0]._arrays()}
        return dataclasses.replace(parts[0], **joined)


@dataclass(frozen=True, eq=False)
class Prediction(_ByNode):
    """Class probabilities (nodes, classes), and the part of each entropy that lies between draws."""

    probabilities: np.ndarray
    mutual_information: np.ndarray

    @classmethod
    def point(cls, probabilities: Any) -> Self:
        """From the tensor of a model that makes one draw."""
        return cls(probabilities.cpu().contiguous().numpy(), np.zeros(len(probabilities), np.float32))

    @property
    def entropy(self) -> np.ndarray:
        """In nats."""
        return entr(self.probabilities).sum(axis=1)

    def calibrated(self, calibration: Calibration) -> Self:
        """The mutual information keeps its share of each entropy."""
        scaled = dataclasses.replace(self, probabilities=calibration(self.probabilities))
        share = np.minimum(self.mutual_information / np.maximum(self.entropy, 1e-12), 1)
        return dataclasses.replace(scaled, mutual_information=share * scaled.entropy)


@dataclass(frozen=True, eq=False)
class MultiLabelPrediction(_ByNode):
    """The probability (nodes, classes) that a node has each class."""

    probabilities: np.ndarray
    mutual_information: np.ndarray

    @property
    def entropy(self) -> np.ndarray:
        """In nats, summed over the classes."""
        return (entr(self.probabilities) + entr(1 - self.probabilities)).sum(axis=1)

    @property
    def chosen(self) -> np.ndarray:
        """The predicted sets as a (nodes, classes) mask: the likeliest k classes with the best expected F1.

        That is taken as a ratio of expectations. The set is empty where having no class is more likely.
        """
        ordered = -np.sort(-self.probabilities, axis=1)
        sizes = np.arange(1, ordered.shape[1] + 1)
        expected_f1 = 2 * ordered.cumsum(axis=1) / (sizes + ordered.sum(axis=1, keepdims=True))
        least = np.take_along_axis(ordered, expected_f1.argmax(axis=1)[:, None], axis=1)
        return (self.probabilities >= least) & ((1 - ordered).prod(axis=1) <= 0.5)[:, None]


@dataclass(frozen=True, eq=False)
class NumberPrediction(_ByNode):
    """A Normal for each node, with the ``centre`` and ``spread`` of the number after the ``warp``."""

    centre: np.ndarray
    spread: np.ndarray
    mutual_information: np.ndarray
    warp: TargetTransform

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Refits each have a warp of their own, so all are moved to the first's."""
        warp = parts[0].warp
        ends = [[warp(end) for end in part.interval(1.0)] for part in parts]
        spread = np.concatenate([(high - low) / 2 for low, high in ends])
        centre = np.concatenate([warp(part.value) for part in parts])
        return cls(centre, spread, np.concatenate([part.mutual_information for part in parts]), warp)

    @property
    def value(self) -> np.ndarray:
        """The median, in the user's units. It is the mean too, unless the target is skewed."""
        return self.warp.inverse(self.centre)

    @property
    def sd(self) -> np.ndarray:
        """The standard deviation, in the user's units."""
        values = self.warp.inverse(self.centre[:, None] + self.spread[:, None] * _POINTS)
        weights = _WEIGHTS / _WEIGHTS.sum()
        return np.sqrt((values - (values @ weights)[:, None]) ** 2 @ weights)

    @property
    def entropy(self) -> np.ndarray:
        """In nats, of the warped number."""
        return np.log(self.spread * np.sqrt(2 * np.pi * np.e))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """How many spreads each value lies from its node's centre."""
        return np.abs(self.warp(values) - self.centre) / self.spread

    def interval(self, score: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values that have at most this score."""
        low, high = (self.warp.inverse(self.centre + side * score * self.spread) for side in (-1, 1))
        return low, high


AnyPrediction: TypeAlias = Prediction | MultiLabelPrediction | NumberPrediction
