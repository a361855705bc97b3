"""The geometry of the report's charts, which the templates draw as SVG."""

import math
from dataclasses import dataclass

import numpy as np

_PALETTE = (
    "#2f6fba",
    "#ec8324",
    "#3d9a50",
    "#d43f4a",
    "#8d62c1",
    "#1aa6b0",
    "#d967b0",
    "#8c5f48",
    "#b3a712",
    "#667080",
)
_MOST_POINTS = 400


def class_colour(position: int) -> str:
    """Ten chosen colours, then hues a golden angle apart."""
    return _PALETTE[position] if position < len(_PALETTE) else f"hsl({position * 137.5 % 360:.0f}, 55%, 48%)"


@dataclass(frozen=True)
class Axis:
    """Maps values from ``low`` to ``high`` onto 0 to 1."""

    low: float
    high: float
    whole: bool = False

    @classmethod
    def around(cls, values: np.ndarray, *, whole: bool = False) -> "Axis":
        low, high = float(values.min()), float(values.max())
        flat = high - low <= 1e-6 * max(abs(high), 1e-6)
        margin = max(abs(high) / 10, 0.5) if flat else 0 if whole else (high - low) / 20
        return cls(low - margin, high + margin, whole)

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Up to six round values, as (place, text)."""
        rough = max((self.high - self.low) / 5, 1 if self.whole else 0)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [(self.place(count * step), f"{count * step:g}") for count in counts]


@dataclass(frozen=True)
class Curve:
    """One metric by epoch. ``points`` and ``kept`` are places on the axes."""

    name: str
    x: Axis
    y: Axis
    points: list[tuple[float, float]]
    kept: float


def learning_curves(records: list[dict[str, float]], kept_epoch: int) -> list[Curve]:
    """A curve for each recorded metric: the loss, then validation scores, then the loss's terms."""
    names = dict.fromkeys(name for record in records for name in record)
    x, curves = Axis.around(np.array([0, len(records)]), whole=True), []
    for name in sorted(names, key=lambda name: (name != "loss", not name.startswith("val_"))):
        values = np.array([record.get(name, np.nan) for record in records])
        if len(known := np.flatnonzero(np.isfinite(values))):
            shown = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS)).astype(int)]
            y = Axis.around(values[shown])
            points = [(x.place(index + 1), y.place(values[index])) for index in shown]
            curves.append(Curve(name, x, y, points, x.place(kept_epoch)))
    return curves
