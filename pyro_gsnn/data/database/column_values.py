"""Gives the columns of every source the same few types, so that the same tables give the same frames."""

import datetime
import decimal
import json
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.cells import TEXT, is_blank, is_missing, matches, texts, to_numpy, with_nulls
from pyro_gsnn.data.tables.features.numbers import numeric_cells, read_numbers
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import UNNAMED_INDEX, as_arrow, is_absent, is_list, range_index, simplified
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import TIME

_LARGEST_EXACT = 2**53  # beyond it a float doesn't hold every whole number
_UNNAMED = ("__index_level_", "__null_dask_index")  # how pandas and Dask store an index without a name
_UUID_BYTES = 16
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO_TIMES = (rf"{_DAY}(?:{_CLOCK})?", rf"{_DAY}{_CLOCK} ?(?:Z|[-+]\d\d(?::?\d\d)?)")
_WHOLE = r"-?(?:0|[1-9]\d*)"
_PADDED = r"0\d+"
_CELLS_FIRST_TRIED = 100  # most text fails a pattern at once, so the whole column is seldom scanned


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether there are cells, and every one fits the pattern."""
    first = cells.slice(0, _CELLS_FIRST_TRIED)
    return bool(len(cells) and matches(first, pattern).all() and matches(cells, pattern).all())


def _numbers(values: np.ndarray) -> pd.Series:
    """Whole numbers are integers: pandas and SQLite turn one type into the other unasked."""
    present = values[~np.isnan(values)]
    whole = (np.abs(present) <= _LARGEST_EXACT).all() and (present % 1 == 0).all()
    return pd.Series(values).astype("Int64" if whole else "float64")


def _integers(values: pa.Array) -> pd.Series:
    """From integers or their digits. Those too long for 64 bits can only be ids, and stay text."""
    try:
        return values.cast(pa.int64()).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except pa.ArrowInvalid:
        return _strings(values.cast(TEXT))


def _strings(cells: pa.Array) -> pd.Series:
    return cells.to_pandas(types_mapper={TEXT: pd.StringDtype()}.get)


def _decimals(values: pa.Array) -> pd.Series:
    """Through their digits, since Arrow's own cast doesn't give the nearest float."""
    digits = pc.replace_substring_regex(values.cast(TEXT), r"\.0+$", "")
    if _all_match(digits.drop_null(), _WHOLE):
        return _integers(digits)
    return _numbers(to_numpy(digits.cast(pa.float64())))


def _times(values: pa.Array) -> pd.Series:
    """In UTC. DuckDB's 'infinity' arrives as the largest number, and is null here."""
    times = to_numpy(values if pa.types.is_date(values.type) else values.cast(pa.timestamp(values.type.unit)))
    years = times.astype("datetime64[Y]")
    is_finite = (np.datetime64("0001") <= years) & (years <= np.datetime64("9999"))
    return pd.Series(np.where(is_finite, times, np.datetime64("NaT", "s")).astype(TIME))


def _iso_times(cells: pa.Array) -> pd.Series | None:
    """The times, if every cell that isn't missing is in ISO 8601, and all or none have a zone."""
    absent = is_missing(cells.fill_null(""))
    if not any(_all_match(cells.filter(~absent), pattern) for pattern in _ISO_TIMES):
        return None
    try:
        times = pd.to_datetime(_strings(with_nulls(cells, absent)), format="ISO8601", utc=True)
    except ValueError:
        return None
    return times.dt.tz_localize(None).astype(TIME)


def _text(cells: pa.Array) -> pd.Series:
    """Blank text is null, as in a CSV file, and times are times, as SQLite has no type for them."""
    cells = pc.utf8_trim_whitespace(cells.cast(TEXT)).fill_null("")
    cells = with_nulls(cells, is_blank(cells))
    if (times := _iso_times(cells)) is not None:
        return times
    return _strings(pc.utf8_lower(cells) if _all_match(cells.drop_null(), _UUID) else cells)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bytes | bytearray | memoryview):
        return str(uuid.UUID(bytes=bytes(cell))) if len(cell) == _UUID_BYTES else cell.hex()
    if isinstance(cell, dict | list):
        return json.dumps(cell, default=str, sort_keys=True, ensure_ascii=False)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if is_absent(cell) else str(cell)


def from_arrow(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """An Arrow column as ``Int64``, ``float64``, ``boolean``, ``string``, ``TIME`` or Python lists."""
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_dictionary(values.type):
        is_view = pa.types.is_string_view(values.type.value_type)
        values = simplified(values) if is_view else values.dictionary_decode()
    kind = values.type
    if values.null_count == len(values) and not pa.types.is_temporal(kind):
        return pd.Series(pd.NA, index=range(len(values)), dtype="Int64")
    if pa.types.is_integer(kind):
        return _integers(values)
    if pa.types.is_floating(kind):
        # A 32-bit 0.1 is the 0.1 that was typed, which is also how PostgreSQL hands it over.
        exact = values if kind == pa.float64() else values.cast(pa.float32()).cast(TEXT)
        return _numbers(to_numpy(exact.cast(pa.float64())))
    if pa.types.is_decimal(kind):
        return _decimals(values)
    if pa.types.is_boolean(kind):
        return values.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _times(values)
    if pa.types.is_interval(kind):  # PostgreSQL's driver also takes a month for 30 days
        spans = (
            each and (30 * each.months + each.days) * 86_400 + each.nanoseconds / 1e9
            for each in values.to_pylist()
        )
        return _numbers(np.array(list(spans), dtype=float))
    if pa.types.is_duration(kind):
        return _numbers(to_numpy(values) / np.timedelta64(1, "s"))
    if is_list(values):
        return pd.Series(values.to_pylist(), dtype=object)
    if kind in (pa.string(), pa.string_view(), TEXT):
        return _text(values)
    return _text(texts(map(_cell_text, values.to_pylist())))


def from_objects(cells: Iterable[Any]) -> pd.Series:
    """A column of Python objects, as a driver hands them over. Those of mixed types become text."""
    cells = list(cells)
    types = set(map(type, cells)) - {type(None)}
    if len(types) > 1:  # one may be pandas' NaN, NA or NaT
        cells = [None if is_absent(cell) else cell for cell in cells]
        types = set(map(type, cells)) - {type(None)}
    # Arrow would round times to dates, make bytes of text, or fill in the keys that a dict lacks.
    mixed = len(types) > 1 and not types <= {int, float}
    if mixed and types <= {int, float, decimal.Decimal}:
        return _numbers(np.array(cells, dtype=float))
    if not (mixed or types & {dict, uuid.UUID, datetime.time}):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return from_arrow(pa.array(cells, from_pandas=True))
    return _text(texts(map(_cell_text, cells)))


def from_cells(column: Column) -> pd.Series:
    """A column of a source without types, such as a CSV file. Padded numbers such as 007 stay text."""
    cells = column.text
    absent = is_missing(cells)
    present = cells.filter(~absent)
    if _all_match(present, _WHOLE):
        return _integers(with_nulls(cells, absent))
    if _all_match(present, "(?i:true|false)"):
        return from_arrow(with_nulls(pc.utf8_lower(cells), absent).cast(pa.bool_()))
    if len(present) and not matches(present, _PADDED).any() and numeric_cells(column).all():
        with suppress(InputError):  # such as 1,234, which the reader of features asks about
            return _numbers(read_numbers(column, ""))
    return from_arrow(with_nulls(cells, is_blank(cells)))


def as_frame(columns: Iterable[tuple[Any, pd.Series]], source: str) -> pd.DataFrame:
    """The named columns side by side. ``source`` names the table in a refusal."""
    frame: dict[str, pd.Series] = {}
    for name, values in columns:
        if str(name) in frame:
            raise InputError(f"{source} has two columns named {str(name)!r}. Rename one.")
        frame[str(name)] = values
    return pd.DataFrame(frame)


def flattened(table: pa.Table) -> pa.Table:
    """With a column for each field of a struct."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def from_arrow_table(table: pa.Table, source: str) -> pd.DataFrame:
    """An Arrow table as a frame. ``source`` names it in a refusal."""
    index_name, index = range_index(table.schema)
    if index is not None and index_name != UNNAMED_INDEX and len(index) == len(table):
        table = table.add_column(0, index_name, pa.array(index))
    table = flattened(table)
    columns = zip(table.column_names, table.columns, strict=True)
    named = ((name, from_arrow(values)) for name, values in columns if not name.startswith(_UNNAMED))
    return as_frame(named, source)


def as_column(values: pd.Series, source: str) -> Column:
    """A column as the readers of numbers and dates take it. ``source`` names it in a refusal."""
    table = Table("nodes", source, lambda row: f"row {row + 1}")
    table.fill([simplified(as_arrow(values))]).name_columns([str(values.name)])
    return table.columns[0]
