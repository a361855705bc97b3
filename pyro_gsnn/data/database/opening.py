"""From any source to an ``OpenedDatabase``: read the tables, settle the schema, and order the rows."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.data.database import folders
from pyro_gsnn.data.database.checks import check_keys, missing_parents
from pyro_gsnn.data.database.schema import OpenedDatabase, SourceTables, Statement, TableSchema, Wanted
from pyro_gsnn.data.database.schema_file import SCHEMA_FILE, read_schema
from pyro_gsnn.data.database.statements import matched, overridden, require_table, stated_times
from pyro_gsnn.data.database.time_values import as_times
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.errors import InputError


def _read(source: Any, is_wanted: Wanted, form: Format, leave_out: Collection[Path]) -> SourceTables:
    if isinstance(source, Mapping):
        return folders.read_frames(source, is_wanted)
    path = Path(os.path.expanduser(source))
    if path.is_dir():
        return folders.read_folder(path, is_wanted, form, leave_out)
    if not path.exists():
        raise InputError(f"--database is {path}, which doesn't exist. Check the path.")
    return folders.read_sheets(path, is_wanted, form)


def _in_order(frame: pd.DataFrame, roles: TableSchema) -> pd.DataFrame:
    """SQL promises no order of rows, so they get one that depends on their values alone."""
    by = roles.key or tuple(sorted(frame.columns, key=lambda name: (name != roles.time, name)))
    return frame.sort_values(
        list(by), key=lambda values: values.map(str) if values.dtype == object else values, ignore_index=True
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
    form: Format = Format(),  # noqa: B008 (it is frozen)
) -> OpenedDatabase:
    """Read a database's tables, and settle their keys, links and times."""
    if schema is None and isinstance(source, str | os.PathLike):
        own = Path(os.path.expanduser(source), SCHEMA_FILE)
        schema = own if os.path.isfile(own) else None
    given = {} if schema is None else read_schema(schema)
    leave_out = [Path(labels).resolve()] if isinstance(labels, str | os.PathLike) else []
    found = _read(source, lambda name: given.get(name, not fitted) not in (None, False), form, leave_out)
    frames = dict(sorted(found.frames.items()))
    stated = dict.fromkeys(frames, Statement())
    for name, statement in given.items():
        if statement:
            table = require_table(name, frames, "The schema")
            stated[table] = matched(table, statement, frames, "The schema")
    for table, statement in stated_times(time_columns, frames).items():
        stated[table] = overridden(stated[table], statement)
    settled = {
        table: TableSchema(
            each.key or (),
            each.time[0] if each.time else None,
            {columns: to.table for columns, to in (each.links or {}).items()},
            {columns: to.columns for columns, to in (each.links or {}).items() if to.columns},
        )
        for table, each in stated.items()
    }
    for table, roles in settled.items():
        if roles.time:
            frames[table][roles.time] = as_times(table, frames[table][roles.time], "date")
    check_keys(frames, settled)
    frames = {table: _in_order(frame, settled[table]) for table, frame in frames.items()}
    opened = OpenedDatabase(found.name, frames, settled, found.notes)
    return replace(opened, warnings=tuple(missing_parents(opened)))
