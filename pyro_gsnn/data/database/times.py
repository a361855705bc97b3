"""Times from text, from counts since 1970, and from a database's own types."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.cells import coded, is_missing, matches, plain, texts, to_numpy, with_nulls
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN, read_dates
from pyro_gsnn.data.tables.features.numbers import plain_numbers
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import TIME

NEVER = np.datetime64("NaT", "us")
_MICROSECONDS = {
    "epoch-days": 86_400e6,
    "epoch-seconds": 1e6,
    "epoch-milliseconds": 1e3,
    "epoch-microseconds": 1.0,
    "epoch-nanoseconds": 1e-3,
    "epoch-spreadsheet": 86_400e6,
}
EPOCH_TYPES = tuple(_MICROSECONDS)
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_SPREADSHEET_2100 = 73_051  # the day number of 1 January 2100
# Counts from 1e8 to 1e11 seconds are the years 1973 to 5138. Each finer unit has the next three digits.
_FEWEST_SECONDS, _MOST_SECONDS = 1e8, 1e11
_FURTHEST = 2.6e17  # microseconds from 1970 to just past the year 9999
_YEAR = r"(?:1[5-9]|2[0-2])\d\d"
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DIGIT_FORMATS = {
    "%Y": _YEAR,
    "%Y%m": _YEAR + _MONTH,
    "%Y%m%d": _YEAR + _MONTH + _DAY,
    "%Y%m%d%H%M%S": _YEAR + _MONTH + _DAY + r"[0-2]\d[0-5]\d[0-5]\d",
}
_ZONE = r"(?i:.*\d:\d\d(?:\.\d+)? ?(?:am|pm)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?))"
_UTC = r"(?i:.*(?:z|utc|[-+]00:?(?:00)?))"
_SAMPLE = 1000  # cells; enough to see a column's form


@dataclass(frozen=True, eq=False)
class Times:
    """A column read as times.

    Attributes:
        values: (rows,) as ``TIME``, with NaT where a cell is blank.
        type: the column type that names how it was written, such as "date-dmy" or "epoch-seconds".
        zone: "utc", "local" for any other zone or offset, or None if the column states none.
    """

    values: np.ndarray
    type: str = "date"
    zone: str | None = None


def _of_timestamps(values: pa.Array) -> Times:
    zone = values.type.tz and ("utc" if values.type.tz.upper() in ("UTC", "ETC/UTC", "+00:00") else "local")
    return Times(to_numpy(values).astype(TIME), zone=zone)


def _epoch_type(column: Column, counts: np.ndarray, before: str | None) -> str:
    sizes = np.abs(counts)
    largest = np.nanmax(sizes)
    if largest < _FEWEST_SECONDS:
        if before in EPOCH_TYPES:
            return str(before)
        if _SPREADSHEET_1970 < np.nanmin(counts) <= largest < _SPREADSHEET_2100:
            column.refuse(
                ~np.isnan(counts),
                "looks like a spreadsheet's number for a date. If it is, give --column-types "
                f"{column.spelling}=epoch-spreadsheet; for seconds, {column.spelling}=epoch-seconds.",
            )
        column.refuse(
            ~np.isnan(counts),
            "is too small for seconds since 1970. Write dates, or say what it counts: --column-types "
            f"{column.spelling}=epoch-days or {column.spelling}=epoch-seconds.",
        )
    finer = sum(largest >= _MOST_SECONDS * 1000**step for step in range(3))
    # Under the finer unit, counts of a coarser one would all fall in the first weeks of 1970.
    coarser = (sizes >= _FEWEST_SECONDS) & (sizes < largest / 300)
    if finer and coarser.any() and not ((sizes >= largest / 300) & (sizes < largest / 10)).any():
        column.refuse(coarser, "counts in another unit than the column's larger values. Write all in one.")
    return EPOCH_TYPES[1 + finer]


def _of_numbers(column: Column, counts: np.ndarray, declared: str | None, before: str | None) -> Times:
    absent = np.isnan(counts)
    if absent.all():
        return Times(np.full(len(counts), NEVER))
    if declared not in EPOCH_TYPES:
        first = texts(f"{count:.0f}" if count % 1 == 0 else "" for count in counts[~absent][:_SAMPLE])
        for form, pattern in _DIGIT_FORMATS.items():
            if before not in EPOCH_TYPES and matches(first, pattern).all():
                return _of_digits(column, form, absent)
        declared = _epoch_type(column, counts, before)
    unit = _MICROSECONDS[str(declared)]
    if (beyond := np.abs(counts) * unit > _FURTHEST).any():
        column.refuse(beyond, f"is no time in {declared}. Correct or blank it.")
    if declared == "epoch-spreadsheet":  # whose fractions of a day hold a time to the millisecond
        milliseconds = np.rint((np.where(absent, 0, counts) - _SPREADSHEET_1970) * unit / 1000)
        whole = milliseconds.astype(np.int64) * 1000
    # A float rounds a count of nanoseconds, so that two spellings of one time would differ.
    elif unit < 1 and (pa.types.is_integer(column.values.type) or matches(column.text, r"-?\d{0,19}").all()):
        whole = to_numpy(with_nulls(column.values, absent).cast(pa.int64()).fill_null(0)) // 1000
    else:
        whole = np.rint(np.where(absent, 0, counts) * unit).astype(np.int64)
    return Times(np.where(absent, NEVER, whole.astype(TIME)), str(declared), "utc")


def _of_digits(column: Column, form: str, absent: np.ndarray) -> Times:
    """Such as 20240301. A year or a month stands for its first day."""
    codes, distinct = coded(pc.replace_substring_regex(column.text, r"\.0+$", ""))
    values = pd.to_datetime(to_numpy(distinct), format=form, errors="coerce").to_numpy().astype(TIME)[codes]
    if (faulty := np.isnat(values) & ~absent).any():
        column.refuse(faulty, "is not a date like the others. Correct or blank it.")
    return Times(values)


def _zone_of_text(column: Column, codes: np.ndarray, cells: pa.Array, present: np.ndarray) -> str | None:
    zoned = matches(cells, _ZONE)
    bare = present & ~zoned
    if zoned.any() and bare.any():
        odd, usual = (zoned, bare) if zoned.sum() < bare.sum() else (bare, zoned)
        column.refuse(
            odd[codes],
            f"has {'a' if odd is zoned else 'no'} time zone, unlike "
            f"{cells[int(np.argmax(usual))].as_py()!r}. Give every time its zone or offset, or write them "
            "all in one zone without it.",
        )
    if not zoned.any():
        return None
    return "utc" if matches(cells, _UTC)[zoned].all() else "local"


def _of_text(column: Column, declared: str | None, before: str | None) -> Times:
    filled = with_nulls(column.text, is_missing(column.text))
    with suppress(pa.ArrowInvalid):  # the quick way, for ISO 8601 without a zone
        return _of_timestamps(filled.cast(pa.timestamp("us")))
    codes, cells = coded(plain(column.text))
    present = ~is_missing(cells)
    zone = _zone_of_text(column, codes, cells, present)
    with suppress(pa.ArrowInvalid):
        trimmed = pc.replace_substring_regex(with_nulls(cells, ~present), r"(:\d\d\.\d{6})\d+", r"\1")
        values = to_numpy(trimmed.cast(pa.timestamp("us", "UTC" if zone else None)))
        return Times(values[codes], zone=zone)
    if (faulty := present & ~matches(cells, DATE_PATTERN)).any():
        column.refuse(
            faulty[codes],
            "is not a time. Write it as 2024-03-01 or 2024-03-01 14:30:00, perhaps with an offset such as "
            "+01:00, or blank it.",
        )
    days, order = read_dates(column, declared or "date", before, "Correct or blank it.")
    # Days as floats hold a time to within a microsecond or so, which rounding takes off again.
    milliseconds = np.rint(np.nan_to_num(days) * 86_400e3).astype(np.int64).astype("datetime64[ms]")
    return Times(np.where(np.isnan(days), NEVER, milliseconds), order, zone)


def read_times(column: Column, declared: str | None = None, before: str | None = None) -> Times:
    """The times in a column. A cell that is no time, or could be two, is refused.

    Args:
        declared: the column's type from ``--column-types``.
        before: its type in a fit, which settles what the cells leave open.
    """
    if declared is not None and not declared.startswith(("date", "epoch")):
        raise InputError(f"--column-types makes {column.title} a {declared}, but it holds the rows' times.")
    if pa.types.is_timestamp(column.values.type):
        return _of_timestamps(column.values)
    counts = plain_numbers(column)
    if counts is None and (missing := is_missing(column.text)).any():
        filled = with_nulls(column.text, missing).fill_null("")
        counts = plain_numbers(Column(column.table, column.name, filled))
    if counts is not None:
        return _of_numbers(column, counts, declared, before)
    return _of_text(column, None if declared in EPOCH_TYPES else declared, before)


def read_time(given: Any, flag: str) -> np.datetime64:
    """One time, from text, a count since 1970 or a datetime. ``flag`` is the option that gave it."""
    text = given.isoformat() if hasattr(given, "isoformat") else str(given)
    table = Table(flag, flag, str).fill([texts([text])])
    with suppress(InputError):
        if not np.isnat(time := read_times(table.columns[0]).values[0]):
            return time
    raise InputError(
        f"{flag} is {text!r}, which is no time or could be two. Write it as 2024-03-01 or 2024-03-01T14:30."
    )
