"""The features that a path offers, each with a rank that says how soon it gets a place. No label is read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from pyro_gsnn.features.history.paths import distance
from pyro_gsnn.features.history.specs import DAY, HOUR, LABELS, FeatureSpec, Path, Reduction, Value, Window
from pyro_gsnn.features.history.values import CALENDAR
from pyro_gsnn.graph.database import Database

_ROUND_SPANS = (HOUR // 3600, HOUR // 60, HOUR // 4, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY)
_UNITS_IN_THE_PAST = 100  # without a horizon; the longest window, of 64 units, then still fits
_SEASONS = (DAY, 7 * DAY, 364 * DAY)  # 52 whole weeks keep the weekday

Ranked = tuple[float, FeatureSpec]


class TimeScale(NamedTuple):
    """In microseconds: the ``unit`` of the windows, and the time that the fit's rows and examples cover."""

    unit: int
    of_rows: int
    of_examples: int

    @classmethod
    def of(cls, database: Database, times: np.ndarray, horizon: np.timedelta64) -> Self:
        """The unit is the horizon; if that is 0, a round span that suits the rows up to the last time."""
        last = times.max()
        known = [
            table.time[table.time <= last] for table in database.tables.values() if table.time is not None
        ]
        # A percentile, as a few rows may have a placeholder such as 1900-01-01.
        starts = [np.percentile(each.view(np.int64), 1) for each in (times, *known) if each.size]
        of_rows = int(last.view(np.int64) - min(starts))
        fitting = [span for span in _ROUND_SPANS if span * _UNITS_IN_THE_PAST <= of_rows] or _ROUND_SPANS[:1]
        return cls(
            int(horizon // np.timedelta64(1, "us")) or fitting[-1], of_rows, int(np.ptp(times.view(np.int64)))
        )

    @property
    def last_season(self) -> list[Window]:
        """The coming span as it was a day, a week or a year earlier."""
        seasons = [season for season in _SEASONS if 2 * self.unit <= season <= self.of_rows / 2]
        return [Window(self.unit, lag=season - self.unit) for season in seasons[:2]]


def candidates(
    database: Database, path: Path, values: dict[Value, int], scale: TimeScale
) -> Iterator[Ranked]:
    """Lower ranks come first: near paths, common values and the windows that most often matter.

    Args:
        values: those of the path's last table, with their ranks within their columns.
    """
    is_timed = any(database.tables[step.end].time is not None for step in path.joins)
    for value, rank in [(None, 0), *values.items()]:
        if value and value.reading == "id" and path.steps and path.steps[-1].way == "children":
            continue  # a child belongs to one node, so its id is no category
        if not path.joins:
            forms = _of_one_row(value, database.tables[path.end].time is not None)
        elif path.end == LABELS:
            forms = _of_labels(value)
        elif not is_timed:
            forms = [(0, "mean" if value else "count", Window())]
        else:
            forms = _of_values(value.reading, value.is_flag, scale) if value else _of_rows(scale)
        # A parent's columns change no faster than the choice of parent does.
        blurred = 0.5 if path.joins and path.joins[-1].way == "parent" else 0
        base = distance(path) + blurred + np.log2(1 + rank) / 3
        yield from ((base + more, FeatureSpec(path, value, how, window)) for more, how, window in forms)
    if not path.steps:
        for part, (period, _) in CALENDAR.items():
            if scale.of_examples >= 2 * period:  # within one cycle, a calendar part is a raw date
                yield 0, FeatureSpec(path, Value("", "calendar", part), "mean")


_Forms = list[tuple[float, Reduction, Window]]


def _of_one_row(value: Value | None, is_timed: bool) -> _Forms:
    if value:
        return [(0, "mean", Window())]
    return [(0, "count", Window()), (0, "age", Window())] if is_timed else [(0, "count", Window())]


def _of_labels(value: Value | None) -> _Forms:
    """No span and no age: those would tell how long ago labelling stopped, which no training label shows."""
    if value is None:
        return []
    return [(-0.5, "mean", Window()), (0, "mean", Window(rows=8, fades=True)), (0.5, "mean", Window(rows=1))]


def _of_rows(scale: TimeScale) -> _Forms:
    unit = scale.unit
    return [
        (-0.5, "count", Window(4 * unit)),
        (-0.5, "age", Window(rows=1)),
        (-0.5, "count", Window()),
        (-0.25, "count", Window(unit)),
        (0, "count", Window(16 * unit)),
        (0, "age", Window()),
        (0.25, "count", Window(unit, fades=True)),
        (0.25, "trend", Window(unit)),  # A trend raises no score, but lets a reason name a change of pace.
        (0.5, "age", Window(rows=2)),
        (0.5, "count", Window(unit // 4)),
        (0.75, "age", Window(rows=8)),
        (0.75, "trend", Window(4 * unit)),
        (1, "count", Window(64 * unit)),
        *((1, "count", window) for window in scale.last_season),
    ]


@lru_cache  # a database may have thousands of values
def _of_values(reading: str, is_flag: bool, scale: TimeScale) -> _Forms:
    unit = scale.unit
    forms: _Forms = [
        (0, "mean", Window(rows=8, fades=True)),
        (0.25, "mean", Window()),
        (0.5, "mean", Window(rows=1)),
        (0.5, "mean", Window(unit, fades=True)),
        (1, "mean", Window(4 * unit, fades=True)),
        (1.25, "mean", Window(rows=32, fades=True)),
    ]
    if reading == "date":
        return forms
    forms += [
        (0.5, "sum", Window(4 * unit)),
        (1, "sum", Window(unit)),
        (1.25, "sum", Window(16 * unit)),
        (1.5, "sum", Window()),
        *((1.5, "sum", window) for window in scale.last_season),
    ]
    return [*forms, (1, "age", Window())] if is_flag else forms
