"""Which node each row of a table belongs to, along one link or several, and which nodes were active."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pyro_gsnn.data.database.times import NEVER
from pyro_gsnn.data.tables.cells import name_key
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database
from pyro_gsnn.graph.database import NO_ROW

LinkPath = tuple[str, ...]
"""The links to follow from a table, each by its name in the table that the one before leads to."""

_MOST_LINKS = 3  # as from a line to its order, its account and its customer


@dataclass(frozen=True, eq=False)
class NodeRows:
    """Rows that belong to a node and have a time, in order of time.

    Attributes:
        node: (rows,) the node of each row.
        time: (rows,) when the row and all the rows on its way to the node were known.
        values: (rows,) a column's numbers, NaN where one is missing; None if no column was asked for.
    """

    node: np.ndarray
    time: np.ndarray
    values: np.ndarray | None = None

    def within(self, start: np.datetime64, end: np.datetime64) -> slice:
        """The rows whose time is in (start, end]."""
        first, last = np.searchsorted(self.time, np.array([start, end], self.time.dtype), side="right")
        return slice(int(first), int(last))


def shortest_paths(database: Database, table: str, kind: str, via: Sequence[str] = ()) -> list[LinkPath]:
    """The ways with the fewest links from ``table`` to ``kind``, among those that begin with ``via``."""
    wanted = [name_key(name) for name in via]
    reached: list[tuple[LinkPath, str]] = [((), table)]
    for step in range(_MOST_LINKS):
        reached = [
            ((*path, name), link.parent)
            for path, end in reached
            for name, link in database.tables[end].links.items()
            if step >= len(wanted) or name_key(name) == wanted[step]
        ]
        if (found := [path for path, end in reached if end == kind]) and step + 1 >= len(wanted):
            return found
    return []


@dataclass(frozen=True)
class NumberColumn:
    """A column of the source, and how its cells are read as (rows,) numbers."""

    cells: Column
    read: Callable[[Column], np.ndarray]


def node_rows(
    database: Database, table: str, path: LinkPath, column: NumberColumn | None = None
) -> Sequence[NodeRows]:
    """The rows of ``table`` that reach a node along the path, in parts that each have all of a node's.

    There is no part if no table before the node has times, and only a remote table has several.
    """
    if remote := database.remote_for([table]):
        return remote.node_rows(database, table, path, column)
    current = database.tables[table]
    rows, time = np.arange(current.size), None
    for name in path:
        if current.time is not None:
            own = np.append(current.time, NEVER)[rows]
            time = own if time is None else np.maximum(time, own)
        link = current.links[name]
        rows = np.append(link.rows, NO_ROW)[rows]
        current = database.tables[link.parent]
    if time is None and (path or (time := current.time) is None):
        return []
    usable = np.flatnonzero((rows != NO_ROW) & ~np.isnat(time))
    order = usable[np.argsort(time[usable], kind="stable")]
    values = column.read(column.cells)[order] if column else None
    return [NodeRows(rows[order], time[order], values)]


def activity(database: Database, kind: str, table: str | None) -> list[Sequence[NodeRows]]:
    """The rows that make a node active: those of ``table``, or else its own and any that refer to it."""
    ways: list[tuple[str, LinkPath]]
    if table is None:
        ways = [(child.name, (column,)) for child, column in database.children(kind)] + [(kind, ())]
    else:
        paths = [()] if table == kind else shortest_paths(database, table, kind)
        ways = [(table, path) for path in paths]
    if found := [rows for name, path in ways if (rows := node_rows(database, name, path))]:
        return found
    which = "no table has any" if table is None else f"{table!r} has none"
    raise InputError(f"--active needs rows with a time that refer to {kind!r}, and {which}.")


@dataclass(frozen=True, eq=False)
class Population:
    """Which nodes are asked about at a time: all that are known then, or the active ones.

    Attributes:
        span: a node is active if it has one of the ``activity`` rows within this span; None for all nodes.
    """

    database: Database
    kind: str
    span: np.timedelta64 | None = None
    activity: Sequence[Sequence[NodeRows]] = ()

    def at(self, time: np.datetime64) -> np.ndarray:
        """The row numbers of those nodes, in order."""
        known = self.database.tables[self.kind].known_at(time)
        if self.span is None:
            return np.flatnonzero(known)
        active = np.zeros(len(known), bool)
        for rows in chain.from_iterable(self.activity):
            active[rows.node[rows.within(time - self.span, time)]] = True
        return np.flatnonzero(known & active)
