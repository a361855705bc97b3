"""Excel workbooks, through openpyxl: pandas hides the zeros of padded ids and formulas without a result."""

import datetime
import io
import re
import warnings
from typing import Any

import openpyxl

from pyro_gsnn.data.tables.cells import listed, name_key, texts
from pyro_gsnn.data.tables.formats import Format
from pyro_gsnn.data.tables.layout import HEAD_ROWS, find_top
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_EXACT_BELOW = 10**15  # Excel keeps 15 digits


def _as_typed(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and abs(value) < _EXACT_BELOW and value % 1 == 0:
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)


def _rows(sheet: Any, most: int | None = None) -> list[Any]:
    sheet.reset_dimensions()  # some programs state them wrongly
    return list(sheet.iter_rows(max_row=most))


def _likely_sheets(book: Any, table: Table, form: Format) -> list[str]:
    """The sheet to read, followed by the others if it is only a guess. A cover sheet holds no table."""
    by_key = {name_key(sheet.title): sheet.title for sheet in reversed(book.worksheets)}
    for wanted in [form.sheet] if form.sheet else [form.fitted and form.fitted.sheet, table.role]:
        if wanted and name_key(wanted) in by_key:
            return [by_key[name_key(wanted)]]
    if form.sheet:
        raise InputError(
            f"{table.source} has no sheet {form.sheet!r}. Give --sheet one of {listed(book.sheetnames)}."
        )
    names = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    filled = {
        name: [sum(c.value is not None for c in row) for row in _rows(book[name], HEAD_ROWS)]
        for name in names
    }
    return [name for name in names if sum(count > 1 for count in filled[name]) > 1] or names


def _read_rows(content: bytes, table: Table, form: Format) -> list[list[str]]:
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    table.sheet, *others = _likely_sheets(book, table, form)
    if others:
        table.sheets = [table.sheet, *others]
        table.notes.append(
            f"{table.source}: read the first of the sheets {listed(table.sheets)} (see --sheet)."
        )
    rows = _rows(book[table.sheet])
    if formulas := [cell for row in rows for cell in row if cell.data_type == "f"]:
        rows = _rows(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)[table.sheet])
    for formula in formulas:
        if (cell := rows[formula.row - 1][formula.column - 1]).value is None and cell.data_type == "n":
            raise InputError(
                f"{table.source}, cell {formula.coordinate}: the formula has no stored result. "
                "Open the workbook in a spreadsheet program and save it."
            )
    width = max(map(len, rows), default=0)
    return [[*map(_as_typed, row), *[""] * (width - len(row))] for row in rows]


def read_workbook(content: bytes, role: str, source: str, form: Format) -> Table:
    """One sheet as text, from the first row below any titles."""
    table = Table(role, source, lambda record: f"row {record + top + 1}")
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            rows = _read_rows(content, table, form)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{source} is truncated, or is not an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error
    top = find_top(rows[:HEAD_ROWS], table) if form.skip_rows is None else form.skip_rows
    return table.fill(map(texts, zip(*rows[top:], strict=True)))
