"""A score of predictions: how it is worked out, how sure it is, and how it is written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import t

from pyro_gsnn.core.metrics import Interval, wilson_interval
from pyro_gsnn.evaluation.groupings import Grouping, at_random


def in_units(value: float) -> str:
    """About four significant digits, with an exponent only for extreme sizes."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


@dataclass(frozen=True)
class Measure:
    """``of(prediction, labels)`` is the score, and NaN where those labels can't give one.

    Attributes:
        trials: if the score is a share, of how many; it then gets Wilson's interval, not the jackknife's.
        is_error: whether it is in the user's units, and less is better.
        decides: whether failing to beat a rival in it is a reason for doubt.
        costly: whether it is too slow for an interval.
    """

    key: str
    title: str
    of: Callable[[Any, np.ndarray], float]
    trials: Callable[[np.ndarray], int] | None = None
    bounds: Interval = (0.0, 1.0)
    is_error: bool = False
    decides: bool = True
    costly: bool = False

    def show(self, value: float) -> str:
        return f"{value:.1%}" if self.trials else in_units(value) if self.is_error else f"{value:z.3f}"

    def lead(self, ours: Any, theirs: Any) -> Any:
        """By how much our score is the better."""
        return theirs - ours if self.is_error else ours - theirs


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A score with each of some groups of rows left out."""

    values: np.ndarray
    sampled_share: float

    @classmethod
    def of(cls, measure: Measure, prediction: Any, labels: np.ndarray, grouping: Grouping) -> Self:
        rows, groups, sampled_share = grouping
        kept = (rows[groups != group] for group in np.unique(groups) if len(rows) > 2)
        values = [measure.of(prediction.take(each), labels[each]) for each in kept]
        return cls(np.array(values), sampled_share)

    def margin(self, level: float) -> float:
        """The standard error times this quantile of Student's t; infinite if one row decides it all."""
        if not len(self.values) or not np.isfinite(self.values).all():
            return math.inf
        freedom = len(self.values) - 1
        return float(t.ppf(level, freedom) * math.sqrt(freedom * self.values.var() * self.sampled_share))


@dataclass(frozen=True, eq=False)
class Score:
    """A measure's value on some labels, and its 95% interval if it has one."""

    measure: Measure
    value: float
    interval: Interval | None
    jackknives: Sequence[Jackknife] = ()

    @classmethod
    def of(
        cls,
        measure: Measure,
        prediction: Any,
        labels: np.ndarray,
        groupings: Sequence[Grouping] = (),
        variance_factor: float = 1.0,
    ) -> Self:
        """``groupings`` say which rows are alike, and the one that gives the widest interval holds.

        ``variance_factor`` widens it for errors that are correlated in some other way.
        """
        value = measure.of(prediction, labels)
        if measure.costly or math.isnan(value):
            return cls(measure, value, None)
        groupings = groupings or ([] if measure.trials else [at_random(labels)])
        jackknives = [Jackknife.of(measure, prediction, labels, grouping) for grouping in groupings]
        margin = max((each.margin(0.975) for each in jackknives), default=0.0)
        lowest, highest = measure.bounds
        low, high = value - margin, value + margin
        if measure.trials:
            trials = measure.trials(labels)
            independent = wilson_interval(round(value * trials), trials)
            low, high = min(low, independent[0]), max(high, independent[1])
        elif highest - value < 1e-9:  # A flawless score never varies, though few labels may earn it by luck.
            low = value - 1 + wilson_interval(len(labels), len(labels))[0]
        low, high = (value + math.sqrt(variance_factor) * (end - value) for end in (low, high))
        return cls(measure, value, (max(low, lowest), min(high, highest)), jackknives)

    def clearly_beats(self, other: Self) -> bool:
        """By a one-sided paired test at 5%. Both must be of the same labels."""
        margins = [
            Jackknife(ours.values - theirs.values, ours.sampled_share).margin(0.95)
            for ours, theirs in zip(self.jackknives, other.jackknives, strict=False)
        ]
        return bool(self.measure.lead(self.value, other.value) > max(margins, default=math.inf))

    def __str__(self) -> str:
        """Such as "81.5% (79.0 to 83.8)"."""
        if math.isnan(self.value):
            return "-"
        ends = " to ".join(self.measure.show(end).removesuffix("%") for end in self.interval or ())
        return self.measure.show(self.value) + (f" ({ends})" if ends else "")
