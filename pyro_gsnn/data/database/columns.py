"""The columns of a database that are neither keys nor times, each as numbers, categories, text or dates."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.database.inference_times import is_set_afterwards
from pyro_gsnn.data.database.tables import ColumnFlags, DatabaseSource
from pyro_gsnn.data.database.times import read_times
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import (
    coded,
    folded,
    is_blank,
    listed,
    positions,
    texts,
    to_numpy,
    with_nulls,
)
from pyro_gsnn.data.tables.features.guesses import guess_kind
from pyro_gsnn.data.tables.features.items import read_vectors
from pyro_gsnn.data.tables.features.numbers import read_numbers
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database, DatabaseTable
from pyro_gsnn.graph.database import TIME, spaced

ColumnTypes = dict[str, dict[str, str]]
"""The type of each column that is used, by its table and its name."""

GUESSED_FROM = 20_000  # rows; guessing runs several patterns over each, and more would change little
_LEFT_OUT = {"id": "looks like an id", "empty": "no values", "later": "holds the future"}
_NAMES_A_TIME = re.compile(r"(?i:date|time|epoch|(?:^|[\s_])(?:at|on|ts)$|^[a-z]+ed$)|[a-z]At$")
# From 1985 to 2096, in seconds and in milliseconds.
_EPOCH_RANGES = ((0.5e9, 4e9), (0.5e12, 4e12))
_FEW_LATER = 0.01  # of a column's dates; fewer that follow their row's time are slips in the data


def _guess_type(column: Column, rows: np.ndarray) -> str:
    """By these ``rows`` alone, so that later ones can't change how the earlier are read."""
    rows = rows[spaced(len(rows), GUESSED_FROM)]
    values = column.values.take(rows)
    if values.null_count == len(values):
        return "empty"
    if pa.types.is_timestamp(values.type):
        return "date"
    # A refusal of the sample must name the row of the whole table.
    table = replace(column.table, locate=lambda at: column.table.place(rows[at]), records=None)
    guess = guess_kind(Column(table, column.name, values, column.named))
    if guess.kind in ("number", "id") and guess.numbers is not None and _NAMES_A_TIME.search(column.name):
        least, most = np.nanmin(guess.numbers), np.nanmax(guess.numbers)
        if any(low < least and most < high for low, high in _EPOCH_RANGES):
            return "date"
    return guess.kind


def _categories(column: Column) -> pd.Categorical:
    """Sorted, and spelt alike whatever their case or the ".0" that pandas adds to whole numbers."""
    codes, distinct = coded(column.text)
    names = pc.replace_substring_regex(folded(distinct), r"^(-?\d+)\.0+$", r"\1")
    categories = sorted(set(names.to_pylist()) - {""})
    return pd.Categorical.from_codes(positions(names, texts(categories))[codes], categories)


def _numbers(column: Column) -> np.ndarray:
    """(rows,) float64, with NaN for what is missing or infinite."""
    values = read_numbers(
        column, f"Correct or blank it, or fit with --column-types {column.spelling}=category."
    )
    return np.where(np.isinf(values), np.nan, values)


def read_column(column: Column, kind: str, declared: str | None) -> tuple[dict[str, object], str]:
    """The frame's columns for one of the source's, and its type as a later reading needs it."""
    if kind.startswith(("date", "epoch")):
        times = read_times(column, declared, before=kind)
        return {column.name: times.values}, times.type
    if kind == "vector":
        return {f"{column.name}[{at}]": part for at, part in enumerate(read_vectors(column).T)}, kind
    if kind == "number":
        return {column.name: _numbers(column)}, kind
    if kind == "category":
        return {column.name: _categories(column)}, kind
    cells = to_numpy(with_nulls(column.text, is_blank(column.text)))
    return {column.name: pd.array(cells, dtype="string")}, kind


def _holds_the_future(
    table: DatabaseTable, column: str, values: object, known: np.ndarray, is_chosen: bool, reading: Reading
) -> bool:
    """A date of delivery or of leaving, in a row that is known from its creation, tells what came next.

    Args:
        is_chosen: the user or a fit gave the column its type, so it stays, with a warning.
    """
    if table.time is None or not known.any() or not (isinstance(values, np.ndarray) and values.dtype == TIME):
        return False
    dates, name = values[known], f"{table.name}.{column}"
    filled, later = ~np.isnat(dates), dates > table.time[known]
    if later.sum() <= _FEW_LATER * filled.sum():
        return False
    problem = f"{name} is later than its row's time in {later.sum():,} of {len(dates):,} rows"
    if not is_chosen and is_set_afterwards(column, filled.mean()):
        reading.warnings.append(
            f"{problem}, and seems to tell what came next, so it is left out. Name in --ignore-columns "
            f"any column that was set with it, such as a status. If {column!r} was set in "
            f"advance, give --column-types {name}=date."
        )
        return True
    reading.warnings.append(
        f"{problem}. Unless it was set in advance, it holds the future: give --ignore-columns {name}."
    )
    return False


def _fitted_types(source: DatabaseSource, name: str, fitted: Mapping[str, str]) -> dict[Column, str]:
    table = source.tables[name]
    if absent := [each for each in fitted if table.named(each) is None]:
        raise InputError(
            f"{table.source} lacks the column(s) {listed(absent)}, which the model was fitted on. "
            f"Add them, blank where unknown. {table.choices()}"
        )
    return {replace(table.require(each, each), name=each): kind for each, kind in fitted.items()}


def _roles(source: DatabaseSource, name: str) -> dict[Column, str]:
    schema = source.opened.schema[name]
    roles = dict.fromkeys(source.columns(name, schema.key), "key")
    for names, parent in schema.links.items():
        roles |= dict.fromkeys(source.columns(name, names), f"links to {parent!r}")
    return roles | dict.fromkeys(source.columns(name, [schema.time] if schema.time else []), "time")


class Typing(NamedTuple):
    """What decides the columns' types.

    Attributes:
        uses: the columns that hold labels or a split, and so are no evidence.
        known_by: types are guessed from the rows known by then.
        fitted: a fit's types, which then say which columns are read, and how.
    """

    flags: ColumnFlags
    uses: Mapping[Column, str]
    known_by: np.datetime64
    fitted: ColumnTypes | None


def with_columns(
    database: Database, source: DatabaseSource, typing: Typing, reading: Reading
) -> tuple[Database, ColumnTypes]:
    """The database with its other columns, and their types. They are sorted, so their order is moot."""
    flags, uses, known_by, fitted = typing
    tables, types = {}, {}
    unused = dict.fromkeys(flags.ignored, "ignored") | dict.fromkeys(flags.kept, "copied to the output")
    for name, table in database.tables.items():
        roles, known = unused | dict(uses) | _roles(source, name), table.known_at(known_by)
        free = [column for column in source.tables[name].columns if column not in roles]
        if fitted is None:
            rows = np.flatnonzero(known)
            kinds = {column: flags.types.get(column) or _guess_type(column, rows) for column in free}
        else:
            kinds = _fitted_types(source, name, fitted[name])
        frame: dict[str, object] = {}
        read: dict[str, str] = {}
        for column, kind in sorted(kinds.items(), key=lambda pair: pair[0].name):
            if kind not in _LEFT_OUT:
                declared = flags.types.get(source.tables[name].require(column.name, column.name))
                columns, found = read_column(column, kind, declared)
                is_chosen = fitted is not None or declared is not None
                if _holds_the_future(table, column.name, columns.get(column.name), known, is_chosen, reading):
                    kinds[column] = "later"
                else:
                    frame |= columns
                    read[column.name] = found
        for column in source.tables[name].columns:
            reason = _LEFT_OUT.get(kinds.get(column, ""), "not among the model's columns")
            use = read.get(column.name) or roles.get(column) or f"left out: {reason}"
            reading.columns.append((f"{name}.{column.name}", use))
        tables[name] = replace(table, columns=pd.DataFrame(frame, index=table.columns.index, copy=False))
        types[name] = read
    return Database(tables), types
