"""Features from their specs. A window's sum is a difference of prefix sums, whatever its length."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from pyro_gsnn.features.history.joins import ALWAYS, Anchors, Joined, known_from, ratio
from pyro_gsnn.features.history.specs import DAY, FeatureSpec, Value, Window
from pyro_gsnn.features.history.values import calendar_part, read
from pyro_gsnn.graph.database import Database, DatabaseTable
from pyro_gsnn.graph.timeline import Timeline

# Sums are of integers, and so exact: not even a rounding error depends on other rows, such as later ones.
# 36 of an int64's 63 digits leave room for 134 million rows in one window.
_STEPS_TO_THE_BOUND = 2.0**36
# A fading window is a mixture of plain ones, as (size, weight): the weights fall about as exp(-age / size).
_FADING = ((0.25, 0.3), (0.5, 0.2), (1, 0.25), (2, 0.15), (4, 0.1))
TREND_BASE = 4
"""A count's trend is against its rate over this many times the span."""

Specs = dict[int, FeatureSpec]
"""Some specs, by their positions among all."""


def aggregate(timeline: Timeline, specs: Sequence[FeatureSpec]) -> Iterator[tuple[int, np.ndarray]]:
    """Each spec's position with its (examples,) values, NaN for none, in the order that shares most work."""
    database, examples = timeline.database, timeline.examples
    for alike in _grouped(dict(enumerate(specs)), lambda spec: spec.path._replace(joins=())):
        anchors = Anchors.of(database, examples, next(iter(alike.values())).path)
        for chosen in _grouped(alike, lambda spec: spec.path.joins[:1]):
            for at, values in _at_anchors(database, anchors, chosen):
                column = anchors.mean(values, len(examples))
                yield at, np.nan_to_num(column) if specs[at].reduction == "count" else column


def _grouped(specs: Specs, key: Callable[[FeatureSpec], Hashable]) -> list[Specs]:
    groups: dict[Hashable, Specs] = defaultdict(dict)
    for at, spec in specs.items():
        groups[key(spec)][at] = spec
    return list(groups.values())


def _at_anchors(database: Database, anchors: Anchors, specs: Specs) -> Iterator[tuple[int, np.ndarray]]:
    """The specs' paths have the same lookups, and the same first join or none."""
    joins = [step for spec in specs.values() for step in spec.path.joins]
    if not joins:
        return (
            (at, _of_anchors(database.tables[spec.path.end], spec, anchors)) for at, spec in specs.items()
        )
    remote = database.remote_for(step.end for step in joins)
    return (remote.reduce_joined if remote else reduce_joined)(database, anchors, specs)


def reduce_joined(database: Database, anchors: Anchors, specs: Specs) -> Iterator[tuple[int, np.ndarray]]:
    """Each spec's position with a value for each anchor, from the rows that its joins reach."""
    for along in _grouped(specs, lambda spec: spec.path):
        path = next(iter(along.values())).path
        joined = Joined.of(database, path.joins, anchors.rows, anchors.time.max(initial=ALWAYS))
        windows = _Windows(joined, anchors)
        for of_a_value in _grouped(along, lambda spec: spec.value):
            sums = _Sums(windows, database.tables[path.end], next(iter(of_a_value.values())).value)
            yield from ((at, sums.reduce(spec)) for at, spec in of_a_value.items())


def _readable(table: DatabaseTable, value: Value, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """In a table without times, a date that is still to come tells the future, so it reads as missing."""
    if table.time is not None or value.reading not in ("date", "missing"):
        return read(table, value, rows)
    if value.reading == "missing" and table.columns[value.column].dtype.kind != "M":
        return read(table, value, rows)
    dates = read(table, value._replace(reading="date"), rows)
    past = dates <= times / DAY
    return ~past if value.reading == "missing" else np.where(past, dates, np.nan)


def _of_anchors(table: DatabaseTable, spec: FeatureSpec, anchors: Anchors) -> np.ndarray:
    if spec.value is None:
        if spec.reduction == "count":
            return np.ones(len(anchors.rows))
        return (anchors.time - known_from(table, anchors.rows)) / DAY
    if spec.value.reading == "calendar":
        return calendar_part(spec.value.detail, anchors.time).astype(np.float64)
    values = _readable(table, spec.value, anchors.rows, anchors.time).astype(np.float64)
    return anchors.time / DAY - values if spec.value.reading == "date" else values


class _Windows:
    """Where each anchor's windows start and stop in the joined rows."""

    def __init__(self, joined: Joined, anchors: Anchors) -> None:
        self.joined, self.anchors = joined, anchors
        self.first = joined.first(anchors.rows)
        self.stop = joined.after(anchors.rows, anchors.time)
        self._starts: dict[Window, np.ndarray] = {}

    def start(self, window: Window) -> np.ndarray:
        """Of a window that doesn't fade."""
        if window not in self._starts:
            if window.span:
                start = self.joined.after(self.anchors.rows, self.anchors.time - window.span - window.lag)
            elif window.rows:
                start = self.joined.first_of_tie[np.maximum(self.stop - window.rows, self.first)]
            else:
                start = self.first
            self._starts[window] = start
        return self._starts[window]

    def total(self, prefix: np.ndarray | None, window: Window) -> np.ndarray:
        """The window's sum, from (joined + 1,) prefix sums; without them, its number of rows."""
        if window.fades:
            parts = (
                (Window(round(window.span * by), round(window.rows * by)), share) for by, share in _FADING
            )
            return np.sum([share * self.total(prefix, part) for part, share in parts], axis=0)
        start, stop = self.start(window), self.start(Window(window.lag)) if window.lag else self.stop
        return (stop - start if prefix is None else prefix[stop] - prefix[start]).astype(np.float64)

    def age(self, places: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Days since the joined row at each place, where one was ``found``."""
        ages = np.full(len(places), np.nan)
        ages[found] = (self.anchors.time[found] - self.joined.time[places[found]]) / DAY
        return ages


def _prefix_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, dtype=np.int64, out=sums[1:])
    return sums


class _Sums:
    """One value of the joined rows, or None for the rows themselves, reduced over any window."""

    def __init__(self, windows: _Windows, table: DatabaseTable, value: Value | None) -> None:
        self.windows, self.value = windows, value
        self.unit, self.sums, self.counts = 1.0, None, None
        if value is None:
            return
        values = _readable(table, value, windows.joined.rows, windows.joined.time)
        if not value.is_flag:
            missing = np.isnan(values)
            self.counts = _prefix_sums(~missing) if missing.any() else None
            self.unit = value.bound / _STEPS_TO_THE_BOUND
            values[missing] = 0
            values = np.rint(values.clip(-value.bound, value.bound) / self.unit).astype(np.int64)
        self.sums = _prefix_sums(values)

    def reduce(self, spec: FeatureSpec) -> np.ndarray:
        """A value for each anchor."""
        windows, window = self.windows, spec.window
        if spec.reduction in ("count", "sum"):
            return self._sum(window)
        if spec.reduction == "mean":
            is_date = self.value is not None and self.value.reading == "date"
            return windows.anchors.time / DAY - self._mean(window) if is_date else self._mean(window)
        if spec.reduction == "trend" and self.value:
            return self._mean(window) - self._overall_mean
        if spec.reduction == "trend":
            usual = self._sum(Window(TREND_BASE * window.span)) / TREND_BASE
            return np.log1p(self._sum(window)) - np.log1p(usual)
        if self.sums is None:
            return windows.age(windows.start(window), windows.stop > windows.first)
        so_far = self.sums[windows.stop]
        return windows.age(np.searchsorted(self.sums, so_far) - 1, so_far > self.sums[windows.first])

    def _sum(self, window: Window) -> np.ndarray:
        return self.windows.total(self.sums, window) * self.unit

    def _mean(self, window: Window) -> np.ndarray:
        return ratio(self._sum(window), self.windows.total(self.counts, window))

    @cached_property
    def _overall_mean(self) -> np.ndarray:
        return self._mean(Window())
