"""What the inputs of a fit with times looked like, and how later ones differ from them.

Many features grow with age alone, such as the number of orders so far. So only those are watched that stay
level while the data does, and a change must exceed what the fit itself saw between its periods.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import t

from pyro_gsnn.features.history.names import feature_name
from pyro_gsnn.features.history.specs import FeatureSpec
from pyro_gsnn.graph import Timeline
from pyro_gsnn.graph.periods import periods

_MOST_PERIODS, _EXAMPLES_A_PERIOD = 24, 20  # enough to measure the variation between periods to a seventh
_MOST_STEPS = 2  # further features repeat the news of nearer ones
_FADED = 3  # spans, after which a fading window's rows weigh next to nothing
_LEAST_SHIFT = 0.5  # standard deviations, conventionally a medium effect
_BY_CHANCE = 1e-4  # for one feature, as hundreds are watched
_WIDEST = 8.0  # of Student's t, so that a fit on few dates still notices a gross change
_STANDARD_ERRORS = 3.0  # allowed for the luck of the examples that are compared
_LEAST_SPREAD = 0.2  # of a scaled feature; a rare flag has less, and would count for too much
_USUAL_QUANTILE = 0.95  # so a twentieth of the fit's own rows count as far


class Shift(NamedTuple):
    """A feature that has moved.

    Attributes:
        column: what it reads, such as "orders.amount".
        change: such as "mean amount of orders in the last 28 days is 2.1 standard deviations higher".
    """

    column: str
    change: str


def _stays_level(spec: FeatureSpec, timeline: Timeline) -> bool:
    if spec.reads_labels or len(spec.path.steps) > _MOST_STEPS:
        return False
    if spec.value and spec.value.reading in ("date", "calendar", "id"):
        return False
    if spec.reduction == "mean":
        return True
    if spec.reduction not in ("count", "sum") or not spec.window.span:
        return False
    # A count keeps growing until its window lies wholly within the data.
    times = timeline.database.tables[spec.path.joins[0].child].period
    reach = np.timedelta64(spec.window.lag + spec.window.span * (_FADED if spec.window.fades else 1), "us")
    middle = np.sort(timeline.examples.time)[len(timeline.examples) // 2]
    return bool((times <= middle - reach).any())


def _column(spec: FeatureSpec) -> str:
    return f"{spec.path.end}.{spec.value.column}" if spec.value else f"the number of {spec.path.end}"


def _summary(values: np.ndarray) -> np.ndarray:
    """(2, columns) the means, and the shares of 0, which is what a missing value is scaled to."""
    return np.stack([values.mean(axis=0, dtype=np.float64), (values == 0).mean(axis=0)])


@dataclass(frozen=True, eq=False)
class InputProfile:
    """Of the labelled examples' watched features.

    Attributes:
        columns: (watched,) their positions among the features.
        centres, spreads: (2, watched) of each scaled value, and of whether it is 0.
        tolerances: (2, watched) how far a period's mean may lie from the centre.
        distances: (3,) the mean, standard deviation and high quantile of the examples' log distances.
    """

    columns: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    tolerances: np.ndarray
    distances: np.ndarray

    @classmethod
    def fit(cls, timeline: Timeline, features: np.ndarray, specs: list[FeatureSpec]) -> Self:
        """From the labelled examples and their (examples, specs) scaled features."""
        columns = np.flatnonzero([_stays_level(spec, timeline) for spec in specs])
        values = features[:, columns]
        centres = _summary(values)
        spreads = np.stack([values.std(axis=0), np.sqrt(centres[1] * (1 - centres[1]))]).clip(_LEAST_SPREAD)
        count = int(np.clip(len(values) // _EXAMPLES_A_PERIOD, 2, _MOST_PERIODS))
        by_period = np.stack([_summary(values[rows]) for rows in periods(timeline.examples.time, count)])
        freedom = max(len(by_period) - 1, 1)
        between = np.sqrt(np.square(by_period - centres).sum(axis=0) / freedom)
        tolerances = np.maximum(min(t.isf(_BY_CHANCE, freedom), _WIDEST) * between, _LEAST_SHIFT * spreads)
        found = _log_distances(values, centres[0], spreads[0])
        distances = [found.mean(), max(found.std(), 1e-6), np.quantile(found, _USUAL_QUANTILE)]
        return cls(columns, centres, spreads, tolerances, np.array(distances))

    def shifts(self, features: np.ndarray, specs: list[FeatureSpec]) -> list[Shift]:
        """The largest of each column in these (examples, specs) features, and the largest of all first."""
        moved = _summary(features[:, self.columns]) - self.centres
        moved[1] = moved[1].clip(0)  # gaps fill up with age
        allowed = self.tolerances + _STANDARD_ERRORS * self.spreads / np.sqrt(len(features))
        sizes = np.where(abs(moved) > allowed, abs(moved) / self.spreads, 0)
        found: dict[str, Shift] = {}
        for at in np.argsort(-sizes.max(axis=0), kind="stable")[: np.count_nonzero(sizes.any(axis=0))]:
            spec, (in_value, in_gaps) = specs[self.columns[at]], sizes[:, at]
            change = f"{in_value:.1f} standard deviations {'higher' if moved[0, at] > 0 else 'lower'}"
            if in_gaps > in_value:
                now, then = self.centres[1, at] + moved[1, at], self.centres[1, at]
                change = f"missing or at its median in {now:.0%} of them, against {then:.0%}"
            found.setdefault(_column(spec), Shift(_column(spec), f"{feature_name(spec)} is {change}"))
        return list(found.values())

    def novelty(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each example lies from the labelled ones, in their standard deviations of that distance.

        Returns:
            (examples,) the scores, and a mask of those further out than 95% of the labelled examples.
        """
        found = _log_distances(features[:, self.columns], self.centres[0], self.spreads[0])
        mean, spread, usual = self.distances
        return ((found - mean) / spread).astype(np.float32), found > usual


def _log_distances(values: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    scores = (values - centres.astype(np.float32)) / spreads.astype(np.float32)
    return np.log1p(np.square(scores).sum(axis=1, dtype=np.float64))
