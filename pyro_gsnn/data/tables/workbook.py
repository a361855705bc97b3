"""Excel workbooks."""

import datetime
import io
import re
import warnings
from typing import Any

import openpyxl

from pyro_gsnn.data.tables.cells import listed, name_key, texts
from pyro_gsnn.data.tables.formats import Format
from pyro_gsnn.data.tables.layout import HEAD_ROWS, find_top, note_skipped
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_EXACT_BELOW = 10**15  # Excel keeps 15 digits


def _as_typed(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _EXACT_BELOW:
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0) if value % 1 == 0 else repr(value)
    return "" if value is None else str(value)


def _holds_a_table(sheet: Any) -> bool:
    """As a cover sheet or an empty one doesn't."""
    sheet.reset_dimensions()
    rows = sheet.iter_rows(max_row=HEAD_ROWS, values_only=True)
    return sum(sum(cell is not None for cell in row) > 1 for row in rows) > 1


def _likely_sheets(book: Any, role: str, source: str, form: Format) -> list[str]:
    """The sheet to read, followed by the others if it is only a guess."""
    wanted = form.sheet
    if not wanted and form.fitted and (before := form.fitted.sheet):
        wanted = next((name for name in book.sheetnames if name_key(name) == name_key(before)), None)
    names = [sheet.title for sheet in book.worksheets if wanted or sheet.sheet_state == "visible"]
    for name in names:
        if name_key(name) == name_key(wanted or role):
            return [name]
    if wanted:
        raise InputError(f"{source} has no sheet {wanted!r}. Give --sheet one of {listed(names)}.")
    return [name for name in names if _holds_a_table(book[name])] or names


def _cells(book: Any, name: str) -> list[Any]:
    book[name].reset_dimensions()  # some programs state them wrongly
    return list(book[name].iter_rows())


def _read_rows(content: bytes, role: str, source: str, form: Format) -> tuple[list[str], list[list[str]]]:
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    sheets = _likely_sheets(book, role, source, form)
    name = sheets[0]
    rows = _cells(book, name)
    formulas = [
        (at, place) for at, row in enumerate(rows) for place, c in enumerate(row) if c.data_type == "f"
    ]
    if formulas:
        rows = _cells(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True), name)
    for at, place in formulas:
        if (cell := rows[at][place]).value is None and cell.data_type == "n":
            raise InputError(
                f"{source}, cell {cell.coordinate}: the formula has no stored result. "
                "Open the workbook in a spreadsheet program and save it."
            )
    return sheets, [[_as_typed(cell) for cell in row] for row in rows]


def read_workbook(content: bytes, role: str, source: str, form: Format) -> Table:
    """One sheet as text, from the first row below any titles."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            sheets, rows = _read_rows(content, role, source, form)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{source} is truncated, or is not an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    top = find_top(rows[:HEAD_ROWS]) if form.skip_rows is None else form.skip_rows
    table = Table(role, source, lambda record: f"row {record + top + 1}", sheet=sheets[0])
    if len(sheets) > 1:
        table.sheets = sheets
        table.notes.append(
            f"{source}: read the first of the sheets {listed(sheets)} as {role} (see --sheet)."
        )
    note_skipped(table, rows[:top])
    return table.fill(map(texts, zip(*rows[top:], strict=True)))
