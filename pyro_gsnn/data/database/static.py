"""A database with plain labels as a linked graph, through the reader of tables.

A table with two links that nothing refers to is a relation, whose other columns describe its edges. Any other
table is a kind of node, and each of its links is a relation.
"""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.database.checks import title
from pyro_gsnn.data.database.inference import linked_tables
from pyro_gsnn.data.database.inference_times import holds_times
from pyro_gsnn.data.database.schema import Columns, OpenedDatabase
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.data.tables import load_tables, typed, words
from pyro_gsnn.data.tables.cells import TEXT, listed, name_key
from pyro_gsnn.data.tables.keys import JOINER
from pyro_gsnn.data.tables.specs import unused_name
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import NO_ROW

_SOURCE, _TARGET = "source of the edge", "target of the edge"  # no database has these names
_SET_BY_THE_SCHEMA = ("id_column", "source_column", "target_column")


def _named(columns: Collection[str], specs: Sequence[str]) -> list[str]:
    """The columns that a flag's items name, where * stands for any text."""
    patterns = [name_key(spec).replace("[", "[[]") for spec in specs]
    return [name for name in columns if any(fnmatch.fnmatchcase(name_key(name), each) for each in patterns)]


def _without_label_links(opened: OpenedDatabase, kind: str, label_column: str | None) -> OpenedDatabase:
    """A label may be a foreign key, such as a product's category. As a link it would give itself away."""
    roles = opened.schema[kind]
    labels = _named(list(opened.frames[kind]), label_column.split("|") if label_column else [])
    if set(labels) & set(roles.key):
        raise InputError(f"--label-column names {title(kind, roles.key)}, the table's key. Name another.")
    links = {columns: parent for columns, parent in roles.links.items() if not set(columns) & set(labels)}
    if len(links) == len(roles.links):
        return opened
    schema = {**opened.schema, kind: replace(roles, links=links)}
    used = linked_tables(schema, kind)
    return replace(
        opened,
        frames={table: frame for table, frame in opened.frames.items() if table in used},
        schema={table: each for table, each in schema.items() if table in used},
        notes=(*opened.notes, f"{kind}.{labels[0]} holds the labels, so it is not used as a link."),
    )


def _is_relation(opened: OpenedDatabase, table: str, kind: str) -> bool:
    is_referred_to = any(table in roles.links.values() for roles in opened.schema.values())
    return table != kind and len(opened.schema[table].links) == 2 and not is_referred_to


class _Tables:
    """The tables of nodes and of edges that a database makes, keyed as ``load_tables`` takes them."""

    def __init__(self, opened: OpenedDatabase, kind: str, kept: Sequence[str]) -> None:
        self.opened = opened
        self.nodes: dict[tuple[str], Table] = {}
        self.edges: dict[tuple[str, str, str], Table] = {}
        self.id_columns: list[str] = []
        self.column_types: list[str] = []
        kinds = [table for table in opened.frames if not _is_relation(opened, table, kind)]
        self.ids = {table: self._ids(table) for table in kinds}
        for table in sorted(opened.frames, key=lambda table: table != kind):
            if table in kinds:
                self._add_kind(table, _named(list(opened.frames[table]), kept) if table == kind else [])
            else:
                self._add_relation(table)

    def spelt(self, spec: str) -> str:
        """A flag's TABLE.COLUMN as the reader of tables spells it, where a sole kind has no name."""
        table = next((table for table in self.opened.frames if spec.startswith(f"{table}.")), None)
        if table is None:
            return spec
        prefix = "nodes" if list(self.ids) == [table] else table
        return f"{prefix}:{spec.removeprefix(f'{table}.')}"

    def _ids(self, table: str) -> pa.Array:
        ids = self.opened.ids(table)
        return pa.array(np.arange(len(self.opened.frames[table])) if ids is None else ids).cast(TEXT)

    def _parent_ids(self, table: str, link: Columns) -> pa.Array:
        rows = self.opened.parent_rows(table, link)
        return self.ids[self.opened.schema[table].links[link]].take(pa.array(rows, mask=rows == NO_ROW))

    def _other_columns(self, table: str, kept: Collection[str] = ()) -> dict[str, pa.Array]:
        roles, frame = self.opened.schema[table], self.opened.frames[table]
        others = [name for name in frame if name not in (*roles.key, *roles.linking) or name in kept]
        self.column_types += [f"{table}.{name}=category" for name in others if _is_digits(frame[name])]
        return {name: typed.as_arrow(frame[name]) for name in others}

    def _table(self, table: str, role: str, columns: Mapping[str, pa.Array]) -> Table:
        """The rows were sorted, so a message names one by its key."""
        ids = self.opened.ids(table)
        is_sole_kind = role == "nodes" and len(self.ids) == 1  # the reader adds the names of the others
        made = typed.from_arrow(
            pa.table(columns), role, f"The table {table!r}" if is_sole_kind else "The table"
        )
        made.locate = lambda row: "one of its rows" if ids is None else f"the row {ids[row]!r}"
        return made

    def _add_kind(self, table: str, kept: Collection[str]) -> None:
        roles, columns = self.opened.schema[table], self._other_columns(table, kept)
        id_column = unused_name(JOINER.join(roles.key) or "row", list(columns))
        self.nodes[table,] = self._table(table, "nodes", {id_column: self.ids[table], **columns})
        self.id_columns.append(f"{table}={id_column}")
        for link, parent in roles.links.items():
            ends = {_SOURCE: self.ids[table], _TARGET: self._parent_ids(table, link)}
            self.edges[table, title(table, link), parent] = self._table(table, "edges", ends)

    def _add_relation(self, table: str) -> None:
        """Its edges start at the link whose column comes first, as a sender's does before a receiver's."""
        links, order = self.opened.schema[table].links, list(self.opened.frames[table])
        first, second = sorted(links, key=lambda link: [order.index(column) for column in link])
        ends = {_SOURCE: self._parent_ids(table, first), _TARGET: self._parent_ids(table, second)}
        columns = ends | self._other_columns(table)
        # A parcel's weight is a number like any other, unless --weight-column says that it weighs the edge.
        weights = [name for name in columns if "weight" in name.lower() and typed.is_number(columns[name])]
        self.column_types += [f"{table}.{name}=number" for name in weights]
        self.edges[links[first], table, links[second]] = self._table(table, "edges", columns)


def _is_digits(values: pd.Series) -> bool:
    """Digits that a database holds as text are codes, not amounts."""
    if not isinstance(values.dtype, pd.StringDtype) or name_key(str(values.name)) in words.LABEL:
        return False
    return bool(values.dropna().str.isdecimal().all())


def _key_uses(opened: OpenedDatabase) -> list[tuple[str, str]]:
    return [
        (f"{', '.join(columns)} ({table})", f"links to {parent!r}")
        for table, roles in opened.schema.items()
        for columns, parent in roles.links.items()
    ]


def _times_left(opened: OpenedDatabase) -> list[str]:
    """The tables that have a time, or may have one."""
    return [
        table
        for table, frame in opened.frames.items()
        if opened.schema[table].time or any(holds_times(frame[column]) for column in frame)
    ]


def _saved_schema(opened: OpenedDatabase, dated: Collection[str]) -> dict[str, Any]:
    """No time was inferred, so null would wrongly tell a later fit with times that a table has none."""
    schema = schema_as_json(opened.schema)
    for table in dated:
        if schema[table]["time"] is None:
            del schema[table]["time"]
    return schema


def _check(opened: OpenedDatabase, kind: str, options: TableOptions) -> None:
    for name in _SET_BY_THE_SCHEMA:
        if getattr(options, name):
            raise InputError(f"{flag(name)} can't be used on a database. State keys and links in --schema.")
    if not opened.schema[kind].key:
        raise InputError(
            f"The table {kind!r} has no key, so its predictions could not be told apart. "
            f'Give --schema a file with {{"{kind}": {{"key": "COLUMN"}}}}.'
        )
    if not (any(roles.links for roles in opened.schema.values()) or options.link_columns or options.knn):
        raise InputError(
            f"No link joins {kind!r} to a table. State its links in --schema, give --link-columns to link "
            "rows that share a value, or give --knn 10." + "".join(f"\n{each}" for each in opened.warnings)
        )


def load_static(
    opened: OpenedDatabase, kind: str, options: TableOptions, encoding: Mapping[str, Any] | None = None
) -> LoadedGraph:
    """The linked graph of a database, whose times, if it has any, are not used.

    Args:
        kind: the table to label.
        options: say where the labels are, and how columns are read.
        encoding: a fitted model's. The tables then give that model's features, and need no labels.
    """
    label_column = options.label_column and options.label_column.removeprefix(f"{kind}.")
    kept = [spec.removeprefix(f"{kind}.") for spec in options.keep_columns]
    if encoding is None:
        opened = _without_label_links(opened, kind, label_column)
        _check(opened, kind, options)
    tables = _Tables(opened, kind, kept or [place["name"] for place in (encoding or {}).get("kept", ())])
    known_types = [] if encoding else tables.column_types
    options = replace(
        options,
        nodes=tables.nodes,
        edges=tables.edges,
        label_kind=kind,
        label_column=label_column,
        keep_columns=tuple(kept),
        id_column=tuple(tables.id_columns),
        column_types=tuple(map(tables.spelt, (*known_types, *options.column_types))),
        ignore_columns=tuple(map(tables.spelt, options.ignore_columns)),
        link_columns=tuple(map(tables.spelt, options.link_columns)),
    )
    if tables.edges:
        weights = options.weight_column or (None if encoding else "none")
        options = replace(options, source_column=_SOURCE, target_column=_TARGET, weight_column=weights)
    loaded = load_tables(options, encoding)

    notes, dated = list(opened.notes), _times_left(opened)
    if dated:
        notes.append(
            f"The times in {listed(dated)} were ignored in linking, so every row counts, even one that came "
            "after a label. To predict from what was known at each time, give --horizon with --forecast or "
            "--labels (see docs/time.md)."
        )
    columns = [pair for pair in loaded.reading.columns if not pair[0].startswith((_SOURCE, _TARGET))]
    reading = replace(
        loaded.reading,
        columns=columns + _key_uses(opened),
        notes=notes + loaded.reading.notes,
        warnings=[*opened.warnings, *loaded.reading.warnings],
    )
    saved = encoding or {
        **(loaded.graph.encoding or {}),
        "database": {"schema": _saved_schema(opened, dated)},
    }
    graph = loaded.graph.replace(name=opened.name, encoding=saved)
    return replace(
        loaded, graph=graph, reading=reading, reader_warnings=(*opened.warnings, *loaded.reader_warnings)
    )
