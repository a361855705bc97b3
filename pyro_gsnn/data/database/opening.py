"""From any source to an ``OpenedDatabase``: read the tables, settle the schema, and order the rows."""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.data.database.checks import check_keys, missing_parents
from pyro_gsnn.data.database.inference import KeyInference, ask, linked_tables
from pyro_gsnn.data.database.readers import read_source
from pyro_gsnn.data.database.schema import OpenedDatabase, Selection, SourceTables, Statement, TableSchema
from pyro_gsnn.data.database.schema_file import SCHEMA_FILE, read_schema, schema_as_json
from pyro_gsnn.data.database.statements import gather_statements, require_table
from pyro_gsnn.data.database.table_times import with_times
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.errors import InputError

Reader = Callable[[Any, Selection, Format, Collection[Path]], SourceTables]
"""With the arguments of ``read_source``."""


def _own_schema(source: Any) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(os.path.expanduser(source), SCHEMA_FILE)
    return path if os.path.isfile(path) else None


def sort_columns(frame: pd.DataFrame, roles: TableSchema) -> list[str]:
    """SQL promises no order of rows, so they get one that depends on their values alone."""
    return list(roles.key) or sorted(frame.columns, key=lambda name: (name != roles.time, name))


def sortable(values: pd.Series) -> pd.Series:
    return values.map(str) if values.dtype == object else values


def in_order(frame: pd.DataFrame, roles: TableSchema) -> pd.DataFrame:
    """The rows keep their index."""
    return frame.sort_values(sort_columns(frame, roles), key=sortable)


def _require_stated(
    opened: OpenedDatabase, stated: Mapping[str, Statement], sampled: Collection[str]
) -> None:
    """A sample shows neither that a column is unique, nor that another table's values are all in it."""
    large = [table for table in opened.frames if table in sampled]
    is_open = any(stated[table].key is None or stated[table].time is None for table in large)
    if sampled and (is_open or any(stated[table].links is None for table in stated)):
        raise InputError(
            f"--scheduler can't infer keys, links and times, as it sees only a sample of "
            f"{listed(sorted(sampled))}. Check what the sample suggests, and save it as {SCHEMA_FILE} in the "
            f"folder or give it to --schema:\n"
            + json.dumps(dict.fromkeys(opened.unlinked) | schema_as_json(opened.schema), ensure_ascii=False)
        )


def open_database(
    source: Any,
    schema: PathLike | Mapping[str, Any] | None = None,
    time_columns: Sequence[str] = (),
    *,
    label_kind: str | None = None,
    timed: bool = True,
    fitted: bool = False,
    labels: Any = None,
    column_types: Sequence[str] = (),
    form: Format | None = None,
    read: Reader = read_source,
) -> OpenedDatabase:
    """Read a database's tables, and settle their keys, links and times.

    ``time_columns`` override ``schema``, which overrides what the database declares. The rest is inferred,
    and a doubt is an ``InputError`` that asks about it.

    Args:
        source: a SQLite, DuckDB or xlsx file, a folder of tables, an SQLAlchemy URL, or frames by name.
        schema: a schema file or its JSON data. By default a folder's own schema.json.
        time_columns: items ``COLUMN``, ``TABLE=COLUMN`` or ``TABLE=none``.
        label_kind: the table to label. Tables that no links join to it are left out.
        timed: whether times will be used. If not, none is inferred or asked about.
        fitted: whether ``schema`` is a fitted model's, so that no other table is read.
        labels: what was given as labels. If that is a file in the folder, it is not a table.
        column_types: items such as ``COLUMN=date-dmy``, for dates that are text.
        form: how the text files of a folder were saved.
        read: what reads the source's tables.
    """
    schema = _own_schema(source) if schema is None else schema
    given = {} if schema is None else read_schema(schema)
    label_files = (
        [Path(os.path.expanduser(labels)).resolve()] if isinstance(labels, str | os.PathLike) else []
    )
    found = read(source, Selection.of(given, fitted), form or Format(), label_files)
    frames = dict(sorted(found.frames.items()))
    stated, declaring, notes = gather_statements(found, given, time_columns, fitted)
    label_kind = label_kind and require_table(label_kind, frames, "--label-kind")

    keys = KeyInference(frames, stated, declaring, label_kind)
    used = linked_tables(keys.schema, label_kind) if label_kind else set(frames)
    if unlinked := [table for table in frames if table not in used]:
        notes.append(f"No links lead from {label_kind!r} to {listed(unlinked)}, so those are left out.")
    relevant = [each for table, each in keys.remarks.items() if used & {table, *each.concerning}]
    opened = OpenedDatabase(
        found.name,
        {table: frame for table, frame in frames.items() if table in used},
        {table: roles for table, roles in keys.schema.items() if table in used},
        notes=(*found.notes, *notes, *(note for each in relevant for note in each.notes)),
        warnings=tuple(warning for each in relevant for warning in each.warnings),
        unlinked=tuple(unlinked),
    )
    check_keys(opened.frames, opened.schema)
    opened, time_questions = with_times(opened, stated, column_types, infer=timed)
    ask([*(question for each in relevant for question in each.questions), *time_questions], found.name)
    _require_stated(opened, stated, found.sampled)

    ordered = {
        table: in_order(frame, opened.schema[table]).reset_index(drop=True)
        for table, frame in opened.frames.items()
    }
    opened = replace(opened, frames=ordered)
    return replace(opened, warnings=(*opened.warnings, *missing_parents(opened, found.sampled)))
