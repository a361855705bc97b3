"""Labels that the user gives: a table of ids, times and labels, or a column of nodes that have times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.column_values import from_cells
from pyro_gsnn.data.database.inference_names import names_table
from pyro_gsnn.data.database.key_values import matching_rows
from pyro_gsnn.data.database.labelled import LabelledExamples
from pyro_gsnn.data.database.tables import ColumnFlags, DatabaseSource
from pyro_gsnn.data.database.times import Times, read_times
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, composed, listed, positions, shown, to_numpy
from pyro_gsnn.data.tables.ids import id_cells, one_for_each_node, row_numbers, too_many_unknown
from pyro_gsnn.data.tables.labels.class_checks import spelling_warnings, task_warnings
from pyro_gsnn.data.tables.labels.readers import LABEL_READERS, LabelCells, find_label_columns, with_classes
from pyro_gsnn.data.tables.labels.splits import (
    find_split_columns,
    possible_split_columns,
    role_codes,
    split_columns,
)
from pyro_gsnn.data.tables.roles import matching
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Database, Examples
from pyro_gsnn.graph.database import NO_ROW
from pyro_gsnn.graph.labels import checked_labels, known_mask
from pyro_gsnn.graph.timeline import iso_time

_TIME_NAMES = (
    "time",
    "timestamp",
    "date",
    "datetime",
    "asof",
    "asofdate",
    "cutoff",
    "cutofftime",
    "ts",
    "at",
)


@dataclass(frozen=True)
class LabelColumns:
    """What the columns of the table with the labels are for.

    Attributes:
        ids: those that name a node; none where the table is that of the nodes.
        time: None if each node is asked about at its own time.
    """

    table: Table
    ids: list[Column]
    time: Column | None
    labels: list[Column]
    split: list[Column]

    @property
    def uses(self) -> dict[Column, str]:
        uses = dict.fromkeys(self.ids, "node id") | dict.fromkeys(filter(None, [self.time]), "time")
        return uses | dict.fromkeys(self.labels, "label") | dict.fromkeys(self.split, "split")


def _id_columns(table: Table, source: DatabaseSource, named: Sequence[str]) -> list[Column]:
    if not (key := source.opened.schema[source.kind].key):
        raise InputError(f"--labels names nodes by their ids, but {source.kind!r} has no key. See --schema.")
    for names in (key, *([name] for name in (*named, *words.ID, source.kind))):
        if len(columns := list(filter(None, map(table.named, names)))) == len(names):
            return columns
    if not table.header:
        return table.columns[:1]
    if len(columns := [each for each in table.columns if names_table(each.name, source.kind)]) == 1:
        return columns
    own = "" if key == ("id",) else f", or in {listed(list(key))}"
    raise InputError(
        f"{table.source} needs the ids of {source.kind!r} in a column named 'id'{own}. "
        f"Rename one, or give --id-column. {table.choices()}"
    )


def _time_column(table: Table, items: Sequence[str], taken: Sequence[Column]) -> Column | None:
    for item in items:
        if item.startswith("labels="):
            return table.require(item.removeprefix("labels="), "--time-column")
    if not table.header and len(table.columns) > 2:
        return table.columns[1]
    found = map(table.named, (*_TIME_NAMES, *items))
    return next((column for column in found if column and column not in taken), None)


def _split_columns(table: Table, spec: str | None, required: bool) -> list[Column]:
    if spec is None:
        # A saved model may be given test labels alone, which it must score and not read.
        named = [column for column in possible_split_columns(table) if column.key == "split"]
        return find_split_columns([table]) or named
    if spec.lower() == "none" or not (required or table.find(spec)):
        return []
    return split_columns(table.require(spec, "--split-column"))


def _named_labels(table: Table, options: DatabaseOptions, required: bool) -> list[Column]:
    spec = str(options.label_column)
    try:
        names = [spec] if table.named(spec) else spec.split("|")
        columns = [column for name in names for column in matching([table], name, "--label-column")]
    except InputError:
        if required:
            raise
        return []
    if len(columns) > 1 and options.task != "multi-label":
        raise InputError(
            f"--label-column names {listed([column.name for column in columns])}. "
            "Name one column, or give --task multi-label."
        )
    return columns


def find_label_roles(
    source: DatabaseSource, options: DatabaseOptions, flags: ColumnFlags, required: bool
) -> LabelColumns:
    """The columns of ``--labels``, or else of the nodes' table. Unless ``required``, labels may lack."""
    table = source.labels or source.tables[source.kind]
    ids = _id_columns(table, source, options.id_column) if source.labels else []
    time = _time_column(table, options.time_column, ids) if source.labels else None
    split = _split_columns(table, options.split_column, required)
    free = [each for each in table.columns if each not in (*ids, time, *split, *flags.ignored, *flags.kept)]
    if options.label_column:
        labels = _named_labels(table, options, required)
    else:
        labels = find_label_columns(table, free, options.task or "class", required and bool(source.labels))
    if source.labels and time is None and (rest := [each for each in free if each not in labels]):
        raise InputError(
            f"It isn't clear whether {rest[0].name!r} in {table.source} holds the labels' times. If so, give "
            f"--time-column labels={rest[0].spelling}; if not, --ignore-columns labels.{rest[0].spelling}."
        )
    return LabelColumns(table, ids, time, labels, split)


def _nodes_of(columns: Sequence[Column], source: DatabaseSource, ids: np.ndarray) -> np.ndarray:
    """(rows,) the node of each row, or ``NO_ROW``: by its id's spelling, or else its value, as 1.0 for 1."""
    cells = [id_cells(column) for column in columns]
    nodes = np.full(len(cells[0]), NO_ROW)
    if len(columns) == 1:
        nodes = positions(composed(cells[0]), composed(pa.array(ids, TEXT)))
    key = source.opened.schema[source.kind].key
    if len(columns) == len(key) and (nodes == NO_ROW).any():
        values = pd.DataFrame({name: from_cells(column) for name, column in zip(key, columns, strict=True)})
        nodes = np.where(
            nodes == NO_ROW, matching_rows(values, key, source.opened.frames[source.kind], key), nodes
        )
    return nodes


def _drop_unknown(
    columns: LabelColumns, unknown: np.ndarray, counted: np.ndarray, kind: str, strict: bool, reading: Reading
) -> None:
    """Only the ``counted`` rows show that the ids are wrong: a node may just be later than the tables."""
    if strict and too_many_unknown(int((unknown & counted).sum()), len(unknown)):
        columns.ids[0].refuse(
            unknown & counted,
            f"is no id of {kind!r}, like {unknown.sum():,} of the {len(unknown):,} rows' ids. Check "
            "--label-kind and how the ids are written, or give --unknown-nodes drop.",
        )
    if unknown.any():
        reading.warnings.append(
            f"Dropped {unknown.sum():,} of {len(unknown):,} rows of {columns.table.source} whose id, such as "
            f"{shown(columns.ids[0].cell(int(np.argmax(unknown))))}, is not in {kind!r}."
        )


def _drop_early(
    columns: LabelColumns, early: np.ndarray, since: np.ndarray, strict: bool, reading: Reading
) -> None:
    """``since`` is when each row's node became known."""
    if not early.any():
        return
    row = int(np.argmax(early))
    assert columns.time is not None
    known = "has no time" if np.isnat(since[row]) else f"is known from {iso_time(since[row])}"
    problem = (
        f"{early.sum():,} of {len(early):,} rows of {columns.table.source} ask about a node before it "
        f"exists: {columns.table.place(row)} has {shown(columns.ids[0].cell(row))} at "
        f"{columns.time.cell(row)}, but it {known}."
    )
    if strict and early.mean() > 0.5:
        raise InputError(
            f"{problem} Check both times and their zones (a date alone is its midnight), or give "
            "--unknown-nodes drop."
        )
    reading.warnings.append(f"{problem} They are left out.")


def _times_of(column: Column, flags: ColumnFlags, before: str | None) -> Times:
    times = read_times(column, flags.types.get(column), before)
    if np.isnat(times.values).any():
        column.refuse(np.isnat(times.values), "is no time. Give every row the time that it is about.")
    return times


@dataclass(frozen=True, eq=False)
class Placed:
    """The examples that a table of labels speaks of.

    Attributes:
        rows: (table rows,) the example of each row, or -1 for one that was dropped.
        time_type: how the table writes its times; None if it has none.
    """

    examples: Examples
    rows: np.ndarray
    time_type: str | None = None


def place_labels(
    columns: LabelColumns,
    source: DatabaseSource,
    database: Database,
    options: DatabaseOptions,
    flags: ColumnFlags,
    horizon: np.timedelta64,
    time_type: str | None,
    reading: Reading,
) -> Placed:
    """An example for each id and time; without times, for each node at its own. ``time_type`` is a fit's."""
    own, strict = database.tables[source.kind], options.unknown_nodes == "auto"
    nodes = (
        np.arange(own.size) if own.ids is None or not columns.ids else _nodes_of(columns.ids, source, own.ids)
    )
    if columns.time is None:
        if own.time is None:
            raise InputError(
                f"With --horizon each label needs a time, but {columns.table.source} has no column 'time' "
                f"and {source.kind!r} has no time of its own. Give --labels the columns id, time and label, "
                "or name the column with --time-column labels=COLUMN."
            )
        _drop_unknown(columns, nodes == NO_ROW, np.ones(len(nodes), bool), source.kind, strict, reading)
        timed = np.flatnonzero(~np.isnat(own.time))
        places = np.full(own.size + 1, -1)
        places[timed] = np.arange(len(timed))
        return Placed(Examples(source.kind, timed, own.time[timed], horizon), places[nodes])

    times, usable = _times_of(columns.time, flags, time_type), nodes != NO_ROW
    _drop_unknown(columns, ~usable, times.values <= database.latest, source.kind, strict, reading)
    if own.time is not None:
        since = own.time[nodes]
        early = usable & ~(since <= times.values)
        _drop_early(columns, early, since, strict, reading)
        usable &= ~early
    rows = np.full(len(nodes), -1)
    pairs = pd.DataFrame({"node": nodes, "time": times.values})[usable]
    rows[usable] = pairs.groupby(["node", "time"], sort=False).ngroup()
    first = pairs.drop_duplicates()
    if (repeats := len(pairs) - len(first)) and options.task != "multi-label":
        reading.notes.append(
            f"{repeats:,} row(s) of {columns.table.source} repeat an id and time, and count once."
        )
    examples = Examples(source.kind, first["node"].to_numpy(), first["time"].to_numpy(), horizon)
    return Placed(examples, rows, times.type)


def read_labels(
    columns: LabelColumns,
    placed: Placed,
    options: DatabaseOptions,
    flags: ColumnFlags,
    fitted_classes: Sequence[str],
    reading: Reading,
) -> LabelledExamples:
    """The labels, roles and kept columns of the examples. Rows of one example must agree."""
    task, count = options.task or "class", len(placed.examples)
    ids = columns.ids[0] if columns.ids else row_numbers(columns.table)
    labels, classes = checked_labels(None, task, count, len(fitted_classes)), list(fitted_classes)  # type: ignore[arg-type]
    if columns.labels:
        cells = LabelCells(columns.labels, ids, placed.rows, count, options.blank_labels)
        labels, classes = LABEL_READERS[task](cells)
        if task == "multi-label":
            labels, classes = with_classes(labels, classes, fitted_classes)
        reading.warnings += spelling_warnings(classes)
        if task == "class":
            labelled = int(known_mask(labels).sum())
            reading.warnings += task_warnings(f"Column {columns.labels[0].name!r}", classes, labelled)
    roles = None
    if columns.split:
        roles = one_for_each_node(
            columns.split[0], ids, role_codes(columns.split), placed.rows, count, "role"
        )
        if unused := ((roles == UNKNOWN) & known_mask(labels)).sum():
            reading.notes.append(f"{unused:,} label(s) have no role in {columns.split[0].name!r}, so no use.")
    given = LabelledExamples(placed.examples, labels, task, classes, roles)  # type: ignore[arg-type]
    kept = [column for column in flags.kept if column.table.role == "labels"]
    return replace(given, kept={column.name: _kept_cells(column, placed) for column in kept})


def _kept_cells(column: Column, placed: Placed) -> np.ndarray:
    cells = np.full(len(placed.examples), "", dtype=object)
    cells[placed.rows[placed.rows >= 0]] = to_numpy(column.text)[placed.rows >= 0]
    return cells
