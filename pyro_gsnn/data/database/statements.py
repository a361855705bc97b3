"""Matches the names in a schema, a flag or a declaration to the tables and columns that are there."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from pyro_gsnn.data.database.schema import Columns, Reference, SourceTables, Statement
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.errors import InputError

Frames = Mapping[str, pd.DataFrame]
_WITH_COLUMNS = re.compile(r"(.+?)\s*\((.+)\)\s*", re.DOTALL)


def find_name(name: str, names: Collection[str]) -> str | None:
    """The name as it is spelt in ``names``. As in SQL, case matters only between two that are alike."""
    if name in names:
        return name
    alike = [each for each in names if each.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def require_table(name: str, frames: Frames, asker: str) -> str:
    """The table's own spelling of ``name``. ``asker`` is the flag or the file that gave it."""
    if (found := find_name(name, frames)) is None:
        raise InputError(f"{asker} names the table {name!r}, but the tables are {listed(list(frames))}.")
    return found


def _require_columns(names: Iterable[str], table: str, frames: Frames, asker: str) -> Columns:
    """A name that is no column may be several, joined by commas."""
    present, found = list(frames[table].columns), []
    for name in names:
        for part in [name] if find_name(name, present) else name.split(","):
            if (column := find_name(part, present)) is None:
                raise InputError(
                    f"{asker} names the column {part.strip()!r} of {table!r}, which has {listed(present)}."
                )
            found.append(column)
    if len(set(found)) < len(found):
        raise InputError(f"{asker} has a key of {table!r} that repeats a column: {listed(found)}.")
    return tuple(found)


def _reference(given: Reference, frames: Frames, asker: str) -> Reference:
    if not find_name(given.table, frames) and (parts := _WITH_COLUMNS.fullmatch(given.table)):
        given = Reference(parts[1], (parts[2],))
    table = require_table(given.table, frames, asker)
    return Reference(table, _require_columns(given.columns, table, frames, asker))


def _matched(table: str, statement: Statement, frames: Frames, asker: str) -> Statement:
    """The statement on ``table`` with every name as the tables spell it."""
    key, time, links = statement.key, statement.time, statement.links
    if links:
        links = {
            _require_columns(columns, table, frames, asker): _reference(reference, frames, asker)
            for columns, reference in links.items()
        }
    return Statement(
        key=key and _require_columns(key, table, frames, asker),
        time=time and _require_columns(time, table, frames, asker)[:1],
        links=links,
    )


def _overridden(below: Statement, above: Statement) -> Statement:
    """Each part of ``above`` that isn't open replaces that of ``below``."""
    return replace(below, **{part: value for part, value in vars(above).items() if value is not None})


def _stated_times(items: Sequence[str], frames: Frames) -> dict[str, Statement]:
    """What ``--time-column`` says. A bare column is the time of each table that has it."""
    general: dict[str, Statement] = {}
    specific: dict[str, Statement] = {}
    for item in items:
        having = {table: find_name(item, list(frame.columns)) for table, frame in frames.items()}
        if any(having.values()):
            found = {table: Statement(time=(column,)) for table, column in having.items() if column}
            general = found | general
            continue
        name, equals, column = item.partition("=")
        if not equals:
            raise InputError(
                f"--time-column is {item!r}, but no table has such a column. Write TABLE=COLUMN."
            )
        table = require_table(name, frames, "--time-column")
        is_none = column.strip().lower() == "none" and column not in frames[table]
        specific[table] = _matched(
            table, Statement(time=() if is_none else (column,)), frames, "--time-column"
        )
    return general | specific


def _declared(table: str, found: SourceTables, notes: list[str]) -> Statement:
    """Without links to tables that weren't read, or that SQLite lets a declaration name in vain."""
    statement = found.declared.get(table, Statement())
    links: dict[Columns, Reference] = {}
    for columns, reference in (statement.links or {}).items():
        try:
            one = _matched(table, Statement(links={columns: reference}), found.frames, "It")
            links.update(one.links or {})
        except InputError as error:
            notes.append(f"The declared link of {table}.{', '.join(columns)} is not used. {error}")
    return replace(statement, links=statement.links and links)


def gather_statements(
    found: SourceTables, given: Mapping[str, Statement | None], time_columns: Sequence[str], fitted: bool
) -> tuple[dict[str, Statement], set[str], list[str]]:
    """What is known of each table, which tables keep the links that they declare, and notes.

    Args:
        given: a schema's entries, which override the declarations.
        time_columns: the items of ``--time-column``, which override both.
        fitted: whether the schema is a model's, for a refusal to say so.
    """
    asker, frames, notes = "The model" if fitted else "The schema", found.frames, list[str]()
    stated = dict.fromkeys(frames, Statement())
    for name, entry in given.items():
        if entry is not None:
            table = require_table(name, frames, asker)
            stated[table] = _matched(table, entry, frames, asker)
    declaring = set()
    for table, statement in stated.items():
        declared = _declared(table, found, notes if statement.links is None else [])
        stated[table] = _overridden(declared, statement)
        if statement.links is None and declared.links is not None:
            declaring.add(table)
    for table, statement in _stated_times(time_columns, frames).items():
        stated[table] = _overridden(stated[table], statement)
    return stated, declaring, notes
