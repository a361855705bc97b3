"""Excel workbooks, through openpyxl: pandas hides the zeros of padded ids and formulas without a result."""

import datetime
import io
import re
import warnings
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from pyro_gsnn.data.tables.cells import listed, name_key, shown, texts
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.layout import HEAD_ROWS, find_top
from pyro_gsnn.data.tables.keys import same_noun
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
    namesake = next((title for title in by_key.values() if form.name and same_noun(title, form.name)), None)
    likely = [form.fitted and form.fitted.sheet, form.name, namesake, table.role]
    for wanted in [form.sheet] if form.sheet else likely:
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


def _read_rows(content: bytes, table: Table, form: Format) -> tuple[list[list[str]], list[CellRange]]:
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
    cells = [[*map(_as_typed, row), *[""] * (width - len(row))] for row in rows]
    # openpyxl lists merged cells only after building every cell of every sheet.
    merged = re.findall(rb"""[<:]mergeCell\s+ref=["']([\w:]+)""", book[table.sheet]._get_source().read())
    spans = (CellRange(ref.decode()) for ref in merged)
    return cells, [span for span in spans if span.min_row <= len(rows) and span.min_col <= width]


def _fill_down(rows: list[list[str]], merged: list[CellRange]) -> None:
    """A cell that is merged over several rows holds for each of them that has anything else."""
    for span in merged:
        for row in filter(any, rows[span.min_row : span.max_row]):
            row[span.min_col - 1] = rows[span.min_row - 1][span.min_col - 1]


def _check_not_across(rows: list[list[str]], merged: list[CellRange], top: int, source: str) -> None:
    """A header and a last row, of totals, may span columns. So may cells that only cover empty ones."""
    used = [any(column) for column in zip(*rows[top + 1 :], strict=True)]
    last = max((at for at, row in enumerate(rows) if any(row)), default=0)
    for span in merged:
        value = rows[span.min_row - 1][span.min_col - 1]
        if value and top < span.min_row - 1 < last and any(used[span.min_col : span.max_col]):
            raise InputError(
                f"{source}, cells {span.coord}: {shown(value)} is merged across columns, so it isn't clear "
                "which it belongs to. Unmerge the cells, or delete the row if it is a heading."
            )


def read_workbook(content: bytes, role: str, source: str, form: Format) -> Table:
    """One sheet as text, from the first row below any titles."""
    table = Table(role, source, lambda record: f"row {record + top + 1}")
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            rows, merged = _read_rows(content, table, form)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{source} is truncated, or is not an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error
    _fill_down(rows, merged)
    top = find_top(rows[:HEAD_ROWS], table) if form.skip_rows is None else form.skip_rows
    _check_not_across(rows, merged, top, source)
    return table.fill(map(texts, zip(*rows[top:], strict=True)))
