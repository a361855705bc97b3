"""Numbers as people write them. Where a cell could be two numbers, the table must show which, or a flag."""

from collections.abc import Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.cells import (
    TEXT,
    is_blank,
    is_missing,
    listed,
    matches,
    plain,
    shown,
    to_numpy,
    with_nulls,
)
from pyro_gsnn.data.tables.table import Column, Table

_SAMPLE = 500  # cells; enough to see a column's form
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
_PATTERNS = {
    mark: rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}[{mark}]\d+)"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    for mark, gap in _THOUSANDS.items()
}
_REWRITES = (
    (r"^([-+(]?) ?[$€£¥₹] ?| ?[$€£¥₹%]$", r"\1"),
    (r"^\(([\d.,' ]+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
)
_UNIT_SIGNS = "$€£¥₹%"
_MARKS_SHOWN: WeakKeyDictionary[Table, set[str]] = WeakKeyDictionary()


def _bare(cells: pa.Array) -> pa.Array:
    """Without currency and per cent signs, and with the minus sign in front."""
    cells = plain(cells)
    if to_numpy(pc.match_substring_regex(cells, r"[$€£¥₹%(]|-$")).any():
        for pattern, replacement in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _fits(cells: pa.Array) -> dict[str, np.ndarray]:
    """Which cells are numbers, or missing, under each decimal mark."""
    missing = is_missing(cells)
    return {mark: matches(cells, pattern) | missing for mark, pattern in _PATTERNS.items()}


def _marks_shown(table: Table) -> set[str]:
    """The decimal marks of the columns that can be read in one way only."""
    if table not in _MARKS_SHOWN:
        samples = (column.values.slice(0, _SAMPLE) for column in table.columns if column.values.type == TEXT)
        fitting = ([mark for mark, fit in _fits(_bare(cells)).items() if fit.all()] for cells in samples)
        _MARKS_SHOWN[table] = {marks[0] for marks in fitting if len(marks) == 1}
    return _MARKS_SHOWN[table]


def _decimal_mark(column: Column, cells: pa.Array, fits: dict[str, np.ndarray]) -> str:
    table = column.table
    if table.decimal and (table.separator or fits[table.decimal].all()):
        return table.decimal
    if fits["."].sum() != fits[","].sum():
        return max(fits, key=lambda mark: fits[mark].sum())
    marked = matches(cells, ".*[.,].*") & fits["."] & fits[","]
    if not marked.any():
        return "."
    commas = matches(cells, ".*,.*").any()
    marks = _marks_shown(table)
    if not commas and (table.separator in (",", None) or (table.separator != ";" and "," not in marks)):
        return "."
    if len(marks) == 1:
        return next(iter(marks))
    if table.separator == ",":
        return "."
    return column.refuse(
        marked,
        "may have a decimal mark or a thousands mark. "
        f"Say which is the decimal mark: --decimal {table.role}=point or --decimal {table.role}=comma.",
    )


def _cast(cells: pa.Array, absent: np.ndarray) -> np.ndarray:
    return to_numpy(with_nulls(cells, absent).cast(pa.float64()))


def plain_numbers(column: Column) -> np.ndarray | None:
    """The quick way, for a column whose cells are blank or can be nothing but programmers' numbers."""
    if pa.types.is_nested(column.values.type):
        return None
    if column.values.type != TEXT:
        return to_numpy(column.values.cast(pa.float64(), safe=False))
    cells, table = column.text, column.table
    with suppress(pa.ArrowInvalid):
        values = _cast(cells, is_blank(cells))
        if table.decimal != "," and table.separator in (",", None):
            return values
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return values
        if table.decimal != "," and not matches(cells.slice(0, _SAMPLE), f"{_PATTERNS[',']}|").all():
            return values
    return None


def numeric_cells(column: Column) -> np.ndarray:
    """Which cells are numbers or missing, under the decimal mark that suits most of them."""
    return max(_fits(_bare(column.text)).values(), key=np.sum)


def read_numbers(column: Column, cure: str) -> np.ndarray:
    """The column as float64, with NaN where it is missing. ``cure`` ends the refusal of any other cell."""
    if (values := plain_numbers(column)) is not None:
        return values
    cells = _bare(column.text)
    fits = _fits(cells)
    mark = _decimal_mark(column, cells, fits)
    if not fits[mark].all():
        other = fits["," if mark == "." else "."][np.argmin(fits[mark])]
        style = f" with a decimal {'point' if mark == '.' else 'comma'} (see --decimal)" if other else ""
        column.refuse(~fits[mark], f"is not a number{style}. {cure}")
    digits = pc.replace_substring(pc.replace_substring_regex(cells, _THOUSANDS[mark], ""), ",", ".")
    return _cast(digits, is_missing(cells))


def unit_warnings(column: Column) -> Iterator[str]:
    """On a ``column`` that was read as numbers, where dropping its currency or per cent signs may mislead."""
    if column.values.type != TEXT:
        return
    cells = plain(column.text.filter(pc.match_substring_regex(column.text, "[1-9]")))  # 0 needs no unit
    signed = {sign: to_numpy(pc.match_substring(cells, sign)) for sign in _UNIT_SIGNS}
    units = [rows for rows in signed.values() if rows.any()]
    if len(units) == 1 and signed["%"].any() and not signed["%"].all():
        units.append(~signed["%"])
    if len(units) > 1:
        examples = [cells.filter(rows)[0].as_py() for rows in units]
        yield (
            f"Column {column.name!r} mixes units, as in {listed(examples)}. "
            "Signs such as % and $ are dropped and nothing is converted, so write every cell in one unit."
        )
    if signed["€"].any() and not column.table.decimal and column.table.separator != ";":
        pointed = _bare(cells.filter(pc.match_substring(cells, ".")))
        if len(pointed) and matches(pointed, r"-?[1-9]\d{0,2}\.\d{3}").all() and _takes_point(column):
            yield (
                f"Column {column.name!r} has euros such as {shown(pointed[0].as_py())}, read with a "
                "decimal point. If it marks thousands, give --decimal comma; if not, --decimal point."
            )


def _takes_point(column: Column) -> bool:
    cells = _bare(column.text)
    return _decimal_mark(column, cells, _fits(cells)) == "."
