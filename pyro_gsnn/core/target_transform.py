"""The scale on which a number is modelled, and the range that it can't leave."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

# Moderately skewed targets, such as incomes, are better predicted in their own units.
_SKEWED_ABOVE = 2.0
_KNEE_QUANTILE = 0.1  # the scale is then logarithmic for nine labels in ten
# An outermost value that this many labels share is a limit; a tail that thins out ends in one or two.
_PILE, _PILE_SHARE = 5, 0.01
_NEARLY_ALL_PERCENT = 90  # amounts under 100 are common, so percentages must come close to it


@dataclass(frozen=True)
class TargetTransform:
    """Standardises a number: t(y) = (bend(y) - centre) / scale.

    Attributes:
        knee: the bend is arcsinh(y / knee), which is logarithmic beyond that size. With 0 there is none.
        floor, ceiling: the limits of the number, in its own units; None where it has none.
        smallest, largest: the ends of the labels; None if they are not known.
    """

    centre: float = 0.0
    scale: float = 1.0
    knee: float = 0.0
    floor: float | None = None
    ceiling: float | None = None
    smallest: float | None = None
    largest: float | None = None

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """From the labels (count,)."""
        knee = _knee(values)
        bent = cls(knee=knee)(values)
        ends = float(values.min()), float(values.max())
        return cls(float(bent.mean()), float(bent.std()) or 1.0, knee, *_limits(values, knee), *ends)

    @property
    def limits(self) -> tuple[float, float]:
        """The floor and the ceiling, which may be infinite."""
        return (
            -math.inf if self.floor is None else self.floor,
            math.inf if self.ceiling is None else self.ceiling,
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From the user's units to the modelled scale, for any shape."""
        return ((np.arcsinh(values / self.knee) if self.knee else values) - self.centre) / self.scale

    def inverse(self, transformed: np.ndarray) -> np.ndarray:
        """Back to the user's units. What lies beyond a limit is at that limit."""
        return self.unlimited_inverse(transformed).clip(*self.limits)

    def unlimited_inverse(self, transformed: np.ndarray) -> np.ndarray:
        """The exact inverse, which may leave the limits."""
        bent = np.asarray(transformed, np.float64) * self.scale + self.centre
        return np.sinh(bent) * self.knee if self.knee else bent


def _knee(values: np.ndarray) -> float:
    """Takes the logarithm if the values are very skewed, and it halves that."""
    skewness = _skewness(values)
    if skewness <= _SKEWED_ABOVE:
        return 0.0
    sizes = np.abs(values[values != 0])
    knees = [float(np.quantile(sizes, _KNEE_QUANTILE))]
    if np.ptp(np.sign(values)) == 0:  # Far below the smallest value, the bend is a plain logarithm.
        knees.insert(0, float(sizes.min()) / 100)
    return next((knee for knee in knees if _skewness(np.arcsinh(values / knee)) < skewness / 2), 0.0)


def _limits(values: np.ndarray, knee: float) -> tuple[float | None, float | None]:
    """An end on which the labels pile up; else 0 for amounts of one sign, and 1 or 100 for shares."""
    smallest, largest = float(values.min()), float(values.max())
    floor = 0.0 if smallest >= 0 else None
    ceiling = 0.0 if largest <= 0 else None
    if smallest >= 0 and largest <= 1:
        ceiling = 1.0
    elif smallest >= 0 and _NEARLY_ALL_PERCENT <= largest <= 100 and not knee:
        ceiling = 100.0
    pile = max(_PILE, _PILE_SHARE * len(values))
    return (
        smallest if (values == smallest).sum() >= pile else floor,
        largest if (values == largest).sum() >= pile else ceiling,
    )


def _skewness(values: np.ndarray) -> float:
    """Its size, whichever side the long tail is on."""
    spread = float(values.std())
    return abs(float(np.mean(((values - values.mean()) / spread) ** 3))) if spread else 0.0
