"""A database's keys and times, read from its tables. The other columns come later."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.schema import Columns
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.database.times import NEVER
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database, DatabaseTable, Link
from pyro_gsnn.graph.database import NO_ROW, TIME

_CHOICE = 1.1  # rows for each that they refer to; with fewer, two tables are one to one


def check_times(table: str, column: str, missing: int, rows: int, reading: Reading) -> None:
    """``missing`` of the table's ``rows`` have no time."""
    if rows and missing == rows:
        raise InputError(f"{table}.{column} has no times. Fill it in, or give another --time-column.")
    if missing:
        reading.warnings.append(
            f"{missing:,} of {rows:,} rows of {table!r} have no {column!r}, so they are never "
            "known and count for nothing. Fill in their times to use them."
        )


def _times(source: DatabaseSource, name: str, reading: Reading) -> np.ndarray | None:
    if (column := source.opened.schema[name].time) is None:
        return None
    times = source.opened.frames[name][column].to_numpy(dtype=TIME)
    check_times(name, column, int(np.isnat(times).sum()), len(times), reading)
    return times


def link_name(columns: Columns) -> str:
    """What a ``DatabaseTable`` calls the foreign key with these columns."""
    return ", ".join(columns)


def _bare_table(source: DatabaseSource, name: str, reading: Reading) -> DatabaseTable:
    opened = source.opened
    links = {
        link_name(columns): Link(parent, opened.parent_rows(name, columns))
        for columns, parent in sorted(opened.schema[name].links.items())
    }
    # The ids of millions of events would be large, and nothing asks for them.
    is_named = name == source.kind or any(name in each.links.values() for each in opened.schema.values())
    no_columns = pd.DataFrame(index=range(len(opened.frames[name])))
    ids = opened.ids(name) if is_named else None
    return DatabaseTable(name, no_columns, links, ids, _times(source, name, reading))


def first_mention(
    name: str, database: Database, parts_of: Callable[[DatabaseTable], Iterable[DatabaseTable]] | None = None
) -> np.ndarray | None:
    """A node that only edges name is known from the first of them. Any earlier, it would foretell them.

    Args:
        parts_of: gives all the rows of a table that may be remote, some at a time.
    """
    first = np.full(database.tables[name].size, NEVER)
    children = list(database.children(name))
    if not (starts := [time for child, _ in children for time in child.period[:1]]):
        return None
    for child, column in children:
        for part in parts_of(child) if parts_of else [child]:
            rows = part.links[column].rows
            times = np.full(part.size, min(starts)) if part.time is None else part.time
            np.fmin.at(first, rows[rows != NO_ROW], times[rows != NO_ROW])
    return first


def links_that_date(table: DatabaseTable, database: Database, kind: str) -> list[Link]:
    """The links to the rows whose time stands in for that of a table without one."""
    children = {child.name for child, _ in database.children(table.name)}
    joins_rows = len(table.links) > 1
    if table.time is not None or (children and not joins_rows):
        return []
    timed = [
        link
        for link in table.links.values()
        if database.tables[link.parent].time is not None and link.parent not in children
    ]
    events = [link for link in timed if database.tables[link.parent].links]
    if any(link.parent != kind for link in events):
        return events
    if children:  # things, such as products, and no record of what happened
        return []
    # Who attended which lesson: the lessons need refer to nothing.
    return timed if joins_rows and any(link.parent != kind for link in timed) else events


def _with_events_time(table: DatabaseTable, database: Database, kind: str, reading: Reading) -> DatabaseTable:
    """The lines of an order can't be known before the order, though they have no time of their own."""
    if not (links := links_that_date(table, database, kind)):
        return table
    times = [
        np.append(time, NEVER)[link.rows]
        for link in links
        if (time := database.tables[link.parent].time) is not None
    ]
    parents = list(dict.fromkeys(link.parent for link in links))
    reading.notes.append(
        f"The table {table.name!r} has no time, so each of its rows counts from the time of the "
        f"{'latest ' if len(links) > 1 else ''}row of {listed(parents)} that it refers to. A row that was "
        "added later, or a column that was updated later, holds the future."
    )
    return replace(table, time=np.fmax.reduce(times))


def _picks_own_event(table: DatabaseTable, link: Link, database: Database) -> bool:
    """Whether a link chooses one among the rows that refer to its own, as ``last_order_id`` does."""
    parent, filled = database.tables[link.parent], np.flatnonzero(link.rows != NO_ROW)
    if parent.time is None or not len(filled):
        return False
    return any(
        (back.rows[link.rows[filled]] == filled).mean() > 0.5
        and (back.rows != NO_ROW).sum() > _CHOICE * len(np.unique(back.rows[back.rows != NO_ROW]))
        for back in parent.links.values()
        if back.parent == table.name and back is not link
    )


def _without_updated_links(table: DatabaseTable, database: Database, reading: Reading) -> DatabaseTable:
    """That a customer's last order is already known at some time tells that no other will follow."""
    links = dict(table.links)
    for name, link in table.links.items():
        if _picks_own_event(table, link, database):
            del links[name]
            reading.warnings.append(
                f"{table.name}.{name} picks one of the rows of {link.parent!r} that refer to its own, so it "
                "was set after them and may hold the future. It is not followed."
            )
    return replace(table, links=links)


def link_tables(source: DatabaseSource, reading: Reading) -> Database:
    """The database with its ids, links and times, and as yet no other columns."""
    stated = Database({name: _bare_table(source, name, reading) for name in source.tables})
    tables = {name: _without_updated_links(each, stated, reading) for name, each in stated.tables.items()}
    database = Database(dict(tables))
    for name, each in database.tables.items():
        if name in source.implied:
            tables[name] = replace(each, time=first_mention(name, database))
        elif name != source.kind:
            tables[name] = _with_events_time(each, database, source.kind, reading)
    return Database(tables)
