"""The scale on which a number is modelled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Moderately skewed targets, such as incomes, are better predicted in their own units.
_SKEWED_ABOVE = 2.0
_KNEE_QUANTILE = 0.1


@dataclass(frozen=True)
class TargetTransform:
    """Standardises a number. With a ``knee``, it is first made logarithmic beyond that size, by arcsinh."""

    centre: float = 0.0
    scale: float = 1.0
    knee: float = 0.0

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Takes the logarithm if the values are very skewed, and it halves that."""
        knee = 0.0
        if _skewness(values) > _SKEWED_ABOVE:
            sizes = np.abs(values[values != 0])
            # Far below the smallest value it is a plain logarithm, which keeps the sign; else it is gentler.
            knees = [float(sizes.min()) / 100] * bool(np.ptp(np.sign(values)) == 0)
            knees.append(float(np.quantile(sizes, _KNEE_QUANTILE)))
            knee = next((k for k in knees if _skewness(np.arcsinh(values / k)) < _skewness(values) / 2), 0.0)
        bent = cls(knee=knee)(values)
        return cls(float(bent.mean()), float(bent.std()) or 1.0, knee)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return ((np.arcsinh(values / self.knee) if self.knee else values) - self.centre) / self.scale

    def inverse(self, warped: np.ndarray) -> np.ndarray:
        bent = np.asarray(warped, np.float64) * self.scale + self.centre
        return np.sinh(bent) * self.knee if self.knee else bent


def _skewness(values: np.ndarray) -> float:
    """Its size, whichever side the long tail is on."""
    spread = float(values.std())
    return abs(float(np.mean(((values - values.mean()) / spread) ** 3))) if spread else 0.0
