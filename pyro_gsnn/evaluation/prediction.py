"""What a model says of each node, in each task."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import entr, ndtr

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.calibration import Calibration

# Gauss-Legendre points for a number's moments, between its limits or this many spreads from the centre.
# They are exact to 0.1% up to a log spread of 2.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_REACH = 8.0
_TAIL_BEYOND_VALUE = 3.0  # times the value, so that nodes as large as the largest label keep a tail
_WIDENING = 2.0  # times the distance beyond the labels, so that an interval reaches well back among them
_FAR = 0.15  # of the labels' range; a new node's true value is seldom that far beyond a few hundred labels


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
    """A Normal for each node on the scale of the ``warp``, cut off at the number's limits.

    Whatever lies beyond a limit is the chance of being at it, such as of spending nothing.

    Attributes:
        centre: (nodes,), the model's estimate on that scale.
        spread: (nodes,), the Normal's.
        offset: (nodes,), how far the Normal's middle lies from the centre, where labels pile up at a limit.
        mean_shift: (nodes,), what a calibration adds to the Normal's mean, in the user's units.
        sd_factor: (nodes,), by which it multiplies the standard deviation in those units.
    """

    centre: np.ndarray
    spread: np.ndarray
    mutual_information: np.ndarray
    warp: TargetTransform
    offset: np.ndarray | float = 0.0
    mean_shift: np.ndarray | float = 0.0
    sd_factor: np.ndarray | float = 1.0

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Refits each have a transform of their own, so all are moved to the first's."""
        return super().concatenate([part._on_scale_of(parts[0].warp) for part in parts])

    def _on_scale_of(self, warp: TargetTransform) -> Self:
        by_node: dict[str, Any] = {
            name: np.broadcast_to(getattr(self, name), self.centre.shape)
            for name in ("offset", "mean_shift", "sd_factor")
        }
        full = dataclasses.replace(self, **by_node)
        if warp == self.warp:
            return full
        points = self.centre, self._middle, self._middle - self.spread, self._middle + self.spread
        centre, middle, low, high = (warp(self.warp.unlimited_inverse(point)) for point in points)
        spread = (high - low) / 2
        return dataclasses.replace(full, centre=centre, spread=spread, warp=warp, offset=middle - centre)

    @property
    def _middle(self) -> np.ndarray:
        return self.centre.astype(np.float64) + self.offset

    @property
    def value(self) -> np.ndarray:
        """The typical value, in the user's units: the median, unless labels pile up at a limit.

        Then it lies between the median, which is that limit for most nodes, and about the mean.
        """
        return self.warp.inverse(self.centre)

    @property
    def median(self) -> np.ndarray:
        """In the user's units. Of all guesses, it has the smallest mean absolute error."""
        return self.warp.inverse(self._middle)

    @property
    def mean(self) -> np.ndarray:
        """The expected value, in the user's units. Unlike typical values, means can be added up."""
        return (self.moments(self.spread)[0] + self.mean_shift).clip(*self.warp.limits)

    @property
    def sd(self) -> np.ndarray:
        """The standard deviation, in the user's units."""
        return self.moments(self.widened_spread)[1] * self.sd_factor

    def moments(self, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation, in the user's units, of Normals with this ``spread`` (nodes,)."""
        middle, value, ends = self._middle, self.value, self._ends_of_tails()
        start, stop = (((self.warp(end) - middle) / spread).clip(-_REACH, _REACH) for end in ends)

        def quadrature() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            yield start, ndtr(start)
            yield stop, ndtr(-stop)
            for point, weight in zip(_POINTS, _WEIGHTS, strict=True):  # one at a time, to spare memory
                score = (start + stop) / 2 + point * (stop - start) / 2
                yield score, weight * (stop - start) / 2 * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)

        first, second = np.zeros((2, len(value)))
        for score, chance in quadrature():
            deviation = self.warp.inverse(middle + score * spread).clip(*ends) - value
            first += chance * deviation
            second += chance * deviation**2
        return value + first, np.sqrt(np.maximum(second - first**2, 0))

    def _ends_of_tails(self) -> tuple[np.ndarray, np.ndarray]:
        """On a log scale, a tail far beyond every label would decide the moments, so it is cut short."""
        warp, furthest = self.warp, np.array(np.inf)
        if warp.knee and warp.smallest is not None and warp.largest is not None:
            furthest = np.maximum(max(-warp.smallest, warp.largest), _TAIL_BEYOND_VALUE * abs(self.value))
        return (-furthest).clip(*warp.limits), furthest.clip(*warp.limits)

    @property
    def widened_spread(self) -> np.ndarray:
        """The spread, which grows where the centre lies beyond the labels, as none vouches for it there."""
        warp = self.warp
        if warp.smallest is None or warp.largest is None:
            return self.spread
        # A centre beyond a limit that labels reach only says that the node is likely to be at it.
        lowest = -np.inf if warp.smallest == warp.floor else warp.smallest
        highest = np.inf if warp.largest == warp.ceiling else warp.largest
        beyond = self.centre - self.centre.clip(*warp(np.array([lowest, highest])))
        return np.hypot(self.spread, _WIDENING * beyond).astype(self.spread.dtype)

    @property
    def far_outside(self) -> np.ndarray:
        """A mask of the nodes whose value lies far outside the range of the fit's labels."""
        if self.warp.smallest is None or self.warp.largest is None:
            return np.zeros(len(self.centre), bool)
        low, high = self.warp(np.array([self.warp.smallest, self.warp.largest]))
        value, margin = self.warp(self.value), _FAR * (high - low)
        return (value < low - margin) | (value > high + margin)

    @property
    def entropy(self) -> np.ndarray:
        """In nats, of the Normal."""
        return np.log(self.widened_spread * np.sqrt(2 * np.pi * np.e))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """How many spreads each of the ``values`` (nodes,) lies from its node's middle.

        A value at a limit stands for everything beyond it, so it is no distance from a middle there.
        """
        floor, ceiling = self.warp.limits
        targets = self.warp(values)
        above = np.where(values <= floor, 0, targets - self._middle)
        below = np.where(values >= ceiling, 0, self._middle - targets)
        return np.maximum(above, below) / self.widened_spread

    def interval(self, score: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values (nodes,) that have at most this score. They enclose ``value``."""
        reach = score * self.widened_spread
        low, high = (
            np.minimum(self._middle - reach, self.centre),
            np.maximum(self._middle + reach, self.centre),
        )
        return self.warp.inverse(low), self.warp.inverse(high)


AnyPrediction: TypeAlias = Prediction | MultiLabelPrediction | NumberPrediction
