"""Linked tables whose rows may have times, after their keys and types were read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.remote import RemoteDatabase, RemoteTable

if TYPE_CHECKING:
    import pandas as pd

NO_ROW = -1
"""Where a foreign key is null, or names a row that its table lacks."""
TIME = np.dtype("datetime64[us]")
"""Every time is in UTC, without a zone. Microseconds reach further back than pandas' nanoseconds."""


def spaced(count: int, most: int) -> np.ndarray:
    """At most so many of the numbers below ``count``, evenly spaced."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(np.int64)


def period_of(times: np.ndarray) -> np.ndarray:
    """The first and the last of the times; empty if all are NaT."""
    times = times[~np.isnat(times)]
    return np.array([times.min(), times.max()]) if len(times) else times


@dataclass(frozen=True, eq=False)
class Link:
    """A foreign key.

    Attributes:
        parent: the table that it refers to, which may be its own.
        rows: (rows,) the parent's row number for each row, or ``NO_ROW``.
    """

    parent: str
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class DatabaseTable:
    """The rows of one table, never merged: customers, say, or their purchases.

    Attributes:
        columns: all but the keys and the time. A column's dtype says how it is read: a float is a number,
            ``category`` a category, ``string`` free text, and ``TIME`` a date, such as a birthday.
        links: the foreign keys, by the name of their column.
        ids: (rows,) the primary key as text; None if the table has none. A reader also leaves it out
            of a table that is not labelled and that no other refers to.
        time: (rows,) when each row became known, as ``TIME``. NaT is never; None is always.
        remote: where all the rows lie, if these are only a sample. Links hold row numbers of whole tables.
    """

    name: str
    columns: "pd.DataFrame"
    links: Mapping[str, Link]
    ids: np.ndarray | None = None
    time: np.ndarray | None = None
    remote: RemoteTable | None = None

    def __post_init__(self) -> None:
        parts = {"ids": self.ids, "times": self.time} | {name: link.rows for name, link in self.links.items()}
        for name, values in parts.items():
            if values is not None and len(values) != self.size:
                raise InputError(f"The table {self.name!r} has {self.size} rows, but {len(values)} {name}.")
        if self.time is not None:
            object.__setattr__(self, "time", self.time.astype(TIME, copy=False))

    @property
    def size(self) -> int:
        """The rows at hand."""
        return len(self.columns)

    @property
    def whole_size(self) -> int:
        return self.remote.size if self.remote else self.size

    @property
    def period(self) -> np.ndarray:
        """The first time and the last; empty if no row has one."""
        if self.remote and self.time is not None:
            return self.remote.period
        return period_of(np.empty(0, TIME) if self.time is None else self.time)

    def known_at(self, time: np.datetime64) -> np.ndarray:
        """A (rows,) mask of the rows that were known at ``time``. A remote table's only counts them."""
        if self.remote:
            return np.broadcast_to(True, self.remote.count_known(time))
        return np.ones(self.size, bool) if self.time is None else self.time <= time

    def sample_known(self, time: np.datetime64, most: int) -> "DatabaseTable":
        """The ids and columns of at most so many of the rows known at ``time``, evenly spaced."""
        if self.remote:
            return self.remote.sample_known(time, most)
        known = np.flatnonzero(self.known_at(time))
        rows = known[spaced(len(known), most)]
        ids = None if self.ids is None else self.ids[rows]
        return DatabaseTable(self.name, self.columns.iloc[rows], {}, ids)


@dataclass(frozen=True, eq=False)
class Database:
    """Tables by name. Those with times may run past any time that is asked about.

    Attributes:
        remote: follows the paths that lead through remote tables. Only remote tables refer to those.
    """

    tables: Mapping[str, DatabaseTable]
    remote: RemoteDatabase | None = None

    def __post_init__(self) -> None:
        for table in self.tables.values():
            for column, link in table.links.items():
                if link.parent not in self.tables:
                    raise InputError(f"{table.name}.{column} refers to {link.parent!r}, which is no table.")

    def children(self, parent: str) -> Iterator[tuple[DatabaseTable, str]]:
        """Each table that refers to ``parent``, with the column by which it does."""
        for table in self.tables.values():
            for column, link in table.links.items():
                if link.parent == parent:
                    yield table, column

    @property
    def latest(self) -> np.datetime64 | None:
        """The time of the last row; None if no row has one."""
        return max((time for table in self.tables.values() for time in table.period), default=None)

    def remote_for(self, tables: Iterable[str]) -> RemoteDatabase | None:
        """Where to follow a path through these tables; None if they are all at hand."""
        return self.remote if any(self.tables[name].remote for name in tables) else None
