"""The rows that a path reaches as of a time. No step passes through a row that is not yet known."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pyro_gsnn.features.history.specs import Path, Step
from pyro_gsnn.graph.database import NO_ROW, Database, DatabaseTable
from pyro_gsnn.graph.timeline import Examples

ALWAYS = -(2**62)
"""The time of a row in a table without times. It leaves room to subtract any span."""
_NEVER = 2**62


def known_from(table: DatabaseTable, rows: np.ndarray) -> np.ndarray:
    """When each of these rows became known, in microseconds. ``NO_ROW`` never does."""
    times = np.full(len(rows), _NEVER)
    found = rows != NO_ROW
    if table.time is None:
        times[found] = ALWAYS
    else:
        given = table.time[rows[found]]
        times[found] = np.where(np.isnat(given), _NEVER, given.view(np.int64))
    return times


@dataclass(frozen=True, eq=False)
class Joined:
    """The rows at the end of some joins, sorted by their anchor and then by time.

    Attributes:
        rows: (n,) row numbers in the last table. A parent repeats for each child that leads to it.
        time: (n,) the latest time of any row on the way, from which on this one can be reached.
        keys: (n,) ``anchor * n + the rank of the time``, in rising order.
        sorted_times: (n,) turns a time into such a rank.
    """

    rows: np.ndarray
    time: np.ndarray
    keys: np.ndarray
    sorted_times: np.ndarray

    @classmethod
    def of(cls, database: Database, steps: tuple[Step, ...], anchors: np.ndarray, until: int) -> Self:
        """Follow ``steps`` from the rows ``anchors``, leaving out what is later than ``until``."""
        rows = anchor = np.flatnonzero(np.bincount(anchors))
        time = np.full(len(rows), ALWAYS)
        for step in steps:
            link = database.tables[step.child].links[step.link].rows
            if step.way == "parent":
                rows = link[rows]
            else:
                places = np.full(database.tables[step.parent].size + 1, -1)  # the last is NO_ROW's
                places[rows] = np.arange(len(rows))
                rows = np.flatnonzero((places >= 0)[link])
                parents = places[link[rows]]
                anchor, time = anchor[parents], time[parents]
            time = np.maximum(time, known_from(database.tables[step.end], rows))
            known = time <= until
            rows, anchor, time = rows[known], anchor[known], time[known]
        by_time = np.argsort(time, kind="stable")
        keys = np.sort(anchor[by_time] * len(rows) + np.arange(len(rows)))
        order = by_time[keys % max(len(rows), 1)]
        return cls(rows[order], time[order], keys, time[by_time])

    def first(self, anchors: np.ndarray) -> np.ndarray:
        """Where each anchor's rows start."""
        return np.searchsorted(self.keys, anchors * len(self.keys))

    def after(self, anchors: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where each anchor's rows that are later than its entry of ``times`` start."""
        ranks = np.searchsorted(self.sorted_times, times, side="right")
        return np.searchsorted(self.keys, anchors * len(self.keys) + ranks)

    @cached_property
    def first_of_tie(self) -> np.ndarray:
        """(n + 1,) for each place, the first with the same anchor and time."""
        size = len(self.keys)
        is_first = np.ones(size + 1, bool)
        is_first[1:-1] = (np.diff(self.time) != 0) | (np.diff(self.keys // max(size, 1)) != 0)
        return np.maximum.accumulate(np.where(is_first, np.arange(size + 1), 0))


class Anchors(NamedTuple):
    """Where a path's lookups end. Examples that reach one row at one time share the work.

    Attributes:
        rows, time: (distinct,) the row and the example's time, sorted by both.
        example, place: (pairs,) an example, and the place in ``rows`` of one of its anchors.
    """

    rows: np.ndarray
    time: np.ndarray
    example: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, database: Database, examples: Examples, path: Path) -> Self:
        times = examples.time.view(np.int64)
        example = np.flatnonzero(known_from(database.tables[path.start], examples.node) <= times)
        rows = examples.node[example].astype(np.int64)
        steps = iter(path.lookups)
        for step in steps:
            if step.way == "parent":
                source, rows = _to_parents(database, step, rows, times[example])
            else:
                down, step = step, next(steps)  # the latest children always lead on to a parent
                remote = database.remote_for([step.child])
                follow = remote.across_latest if remote else across_latest
                source, rows = follow(database, (down, step), rows, times[example])
            example = example[source]
            if step.parent == path.start:  # a way back to the node itself tells nothing new
                kept = rows != examples.node[example]
                example, rows = example[kept], rows[kept]
        moments, moment = np.unique(times, return_inverse=True)
        distinct, place = np.unique(rows * len(moments) + moment[example], return_inverse=True)
        return cls(distinct // len(moments), moments[distinct % len(moments)], example, place)

    def mean(self, values: np.ndarray, examples: int) -> np.ndarray:
        """(examples,) the mean of (distinct,) values over each example's anchors; NaN where none has one."""
        values = values[self.place]
        present = ~np.isnan(values)
        sums = np.bincount(self.example, np.where(present, values, 0), examples)
        return ratio(sums, np.bincount(self.example, present, examples))


def ratio(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """NaN where the count is 0."""
    return np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)


def _to_parents(
    database: Database, step: Step, children: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The position in ``children`` and the row of each parent that is known by its entry of ``times``."""
    rows = database.tables[step.child].links[step.link].rows[children].astype(np.int64)
    known = np.flatnonzero(known_from(database.tables[step.parent], rows) <= times)
    return known, rows[known]


def across_latest(
    database: Database, steps: tuple[Step, Step], rows: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Down to the latest children of ``rows`` and up again: the position in ``rows`` and each row reached.

    Of children with one time, the last ones count.
    """
    down, up = steps
    joined = Joined.of(database, (down,), rows, times.max(initial=ALWAYS))
    places = joined.after(rows, times)[:, None] - np.arange(1, down.latest + 1)
    found = places >= joined.first(rows)[:, None]
    source = np.nonzero(found)[0]
    known, parents = _to_parents(database, up, joined.rows[places[found]], times[source])
    return source[known], parents
