"""Reads a database, or tables with times, as a graph. docs/time.md and docs/databases.md state the rules.

With a horizon the steps are:

1. ``opening`` or ``edge_tables``: the tables, with their keys and times.
2. ``linking``: keys as row numbers.
3. ``forecast`` or ``given_labels``: the examples; ``asking`` adds those of the time to predict from.
4. ``columns``: the other columns, typed by the rows that the labels may know.
5. ``account`` and ``remembered``: what the summary says, and what a model keeps.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.database import TIME_OPTIONS, DatabaseOptions
from pyro_gsnn.data.database.edge_tables import open_edge_tables
from pyro_gsnn.data.database.opening import Reader, open_database
from pyro_gsnn.data.database.readers import read_source
from pyro_gsnn.data.database.remembered import has_times, remembered_in
from pyro_gsnn.data.database.schema import OpenedDatabase
from pyro_gsnn.data.database.statements import require_table
from pyro_gsnn.data.database.static import load_static
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.database.timed import load_timed
from pyro_gsnn.data.reading import LoadedGraph, Reading, passed_on
from pyro_gsnn.data.tables import load_tables
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.files.formats import format_of
from pyro_gsnn.data.tables.sources import open_sources
from pyro_gsnn.data.tables.specs import Specs
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.parts import NODE
from pyro_gsnn.graph.timeline import Snapshot, iso_time


def _open(
    options: DatabaseOptions, encoding: Mapping[str, Any] | None, read: Reader = read_source
) -> OpenedDatabase:
    """A model's own schema holds for a prediction, whatever the later database declares."""
    if encoding is not None and "database" not in encoding:
        raise InputError(
            "The model wasn't fitted on a database. Give it the kind of source that the fit had."
        )
    stated_times = [item for item in options.time_column if not item.startswith("labels=")]
    orders = remembered_in(encoding).date_orders if encoding and has_times(encoding) else []
    return open_database(
        options.database,
        encoding["database"]["schema"] if encoding else options.schema,
        () if encoding else stated_times,
        label_kind=options.label_kind,
        timed=options.horizon is not None,
        fitted=encoding is not None,
        labels=options.labels,
        column_types=(*options.column_types, *orders),
        form=format_of("nodes", options),
        read=read,
    )


def _label_table(opened: OpenedDatabase, options: DatabaseOptions) -> str:
    names = list(opened.frames)
    if options.label_kind is None and len(names) > 1:
        raise InputError(f"Say which table to label with --label-kind. The tables are {listed(names)}.")
    return require_table(options.label_kind or names[0], opened.frames, "--label-kind")


def _open_labels(options: DatabaseOptions) -> Table | None:
    sources, _ = open_sources(Specs({NODE: None}, []), options, None, None)
    return sources[NODE].labels


def _load_without_times(options: DatabaseOptions, encoding: Mapping[str, Any] | None) -> LoadedGraph:
    if options.database is None:
        if encoding is not None and "database" in encoding:
            raise InputError("The model was fitted on a database. Give --database.")
        return load_tables(options.for_tables(), encoding)
    if encoding is None and (labels := _open_labels(options)) and labels.named("time"):
        raise InputError(
            f"{labels.source} has times, but without --horizon the fit would read rows that came after them. "
            "Give --horizon the span that a label is about, such as 28d, or delete the column."
        )
    if encoding is not None and options.label_kind is None:
        options = replace(options, label_kind=encoding.get("kind"))
    opened = _open(options, encoding)
    return load_static(opened, _label_table(opened, options), options.for_tables(), encoding)


def database_source(
    options: DatabaseOptions, encoding: Mapping[str, Any] | None, read: Reader = read_source
) -> DatabaseSource:
    """What ``--database`` names, for a question with times."""
    opened = _open(options, encoding, read)
    kind = _label_table(opened, options)
    return DatabaseSource(opened, kind, _open_labels(options))


def _check_times(options: DatabaseOptions, encoding: Mapping[str, Any] | None) -> None:
    given = next(flag(name) for name in TIME_OPTIONS if getattr(options, name) not in (None, ()))
    if encoding is not None and not has_times(encoding):
        raise InputError(
            f"{given} needs a model that was fitted with times. Leave it out, or fit with --horizon."
        )
    if options.horizon is None:
        raise InputError(
            f"{given} needs --horizon: the span after its time that a label is about, such as 28d. "
            "Give 0 for labels that are known at once."
        )
    if options.unknown_nodes == "add":
        raise InputError("--unknown-nodes add can't be used with times. Give those nodes rows of their own.")
    if options.database is not None and options.link_columns:
        raise InputError(
            "--link-columns can't be used on a database with times. State the links in --schema."
        )


def completed(options: DatabaseOptions, encoding: Mapping[str, Any] | None) -> DatabaseOptions:
    """The options, checked, with those of the fit for what they leave open."""
    if all(table is None for table in (options.database, options.nodes, options.edges)):
        raise InputError("No tables were named. Give --database, or --edges and --nodes.")
    if encoding is not None and has_times(encoding):
        fitted = remembered_in(encoding)
        if fitted.files is None and options.database is None:
            raise InputError("The model was fitted on a database. Give --database.")
        if fitted.files is not None and options.database is not None:
            raise InputError("The model was fitted on --nodes and --edges, not on a database. Give those.")
        options = fitted.completed(options)
    if options.has_times:
        _check_times(options, encoding)
    return options


def load_database(options: DatabaseOptions, encoding: Mapping[str, Any] | None = None) -> LoadedGraph:
    """The graph that the options name, with an account of how it was read and the columns to keep.

    Args:
        encoding: a fitted model's. What the options leave open is then as in the fit, and needs no labels.
    """
    options = completed(options, encoding)
    if not options.has_times:
        return _load_without_times(options, encoding)
    reading = Reading()
    if options.database is not None:
        return load_timed(database_source(options, encoding), options, encoding, None, reading)
    source, files = open_edge_tables(options, encoding, reading)
    return load_timed(source, options, encoding, files, reading)


def load_frames(snapshot: Snapshot, encoding: Mapping[str, Any], at: np.datetime64 | None) -> LoadedGraph:
    """The examples at a time, as a model with this encoding reads them from these tables. No file is read."""
    fitted, frames = remembered_in(encoding), dict(snapshot.frames)
    options = fitted.completed(DatabaseOptions(database=frames, at=None if at is None else iso_time(at)))
    implied = fitted.files["implied"] if fitted.files else ()
    source = DatabaseSource(
        _open(options, encoding), str(options.label_kind), None, implied, snapshot.aliases
    )
    return load_timed(source, options, encoding, fitted.files, Reading())


def read_database(source: Any = None, *, encoding: Mapping[str, Any] | None = None, **options: Any) -> Graph:
    """Read a database as a graph. With ``horizon``, each of the graph's rows is a node at a time.

    What may spoil the result is issued as a ``ReadingWarning``.

    Args:
        source: a SQLite or DuckDB file, an SQLAlchemy URL, a workbook, a folder of tables, or a dict of
            frames by name. Leave it out to read ``nodes`` and ``edges`` with a ``time_column``.
        encoding: a fitted model's ``encoding_``. The tables are then read as in its fit, and need no labels.
        options: the flags, such as ``label_kind``, ``labels``, ``forecast``, ``horizon`` and ``at``.
    """
    return passed_on(load_database(DatabaseOptions.resolve(**{"database": source} | options), encoding))
