"""Whether a text table's first row is a header, and which of its other rows are not data."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, is_among, listed, name_key, shown
from pyro_gsnn.data.tables.files.layout import (
    HEAD_ROWS,
    NUMERIC,
    filled_cells,
    names_columns,
    note_skipped,
    tops_numbers,
)
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import is_list
from pyro_gsnn.errors import InputError

_MOST_TITLES = 3  # lines that are skipped in search of a header; more would start to drop data
_TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "gesamt"}


def _outer_columns(table: Table) -> list[Column]:
    """Where ids are usually kept."""
    return [column for column in table.columns[:3] + table.columns[3:][-1:] if not is_list(column.values)]


def _in_body(cells: Sequence[str], tables: Sequence[Table]) -> bool:
    """Whether a cell occurs in a row that is certainly data."""
    return any(
        is_among(column.text.slice(int(table.header is None)), filter(None, cells)).any()
        for table in tables
        for column in _outer_columns(table)
    )


def _is_mentioned(cells: Sequence[str], table: Table, others: Sequence[Table]) -> bool:
    """Whether another table's data holds a cell. Its first row is data if the rest of that row recurs."""
    tops = [[column.cell(0) for column in other.columns[:2]] for other in others if other.header is None]
    shared = [top for top in tops if set(top) & set(filter(None, cells))]
    return _in_body(cells, others) or any(_in_body(top, [table, *others]) for top in shared)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _tops_categories(column: Column) -> bool:
    """Whether the first cell is a word that a column of few values never has again."""
    top, cells = column.cell(0), column.text.slice(1)
    is_word = top.lower() not in MISSING_WORDS and not NUMERIC.fullmatch(top)
    return is_word and len(pc.unique(cells)) <= len(cells) / 4 and not is_among(cells, [top]).any()


def _is_counting(columns: Sequence[Sequence[str]], role: str) -> bool:
    """pandas names columns 0, 1, ... and leaves the index's name blank."""
    numbered = [cells for cells in columns if NUMERIC.fullmatch(cells[0])]
    if len(numbered) < 2 or any(cells[0] != str(at) for at, cells in enumerate(numbered)):
        return False
    fractions = all("." in cell for cells in numbered for cell in cells[1:5])
    return not columns[0][0] or (role != "edges" and (fractions or len(numbered) > 4))


def _as_before(table: Table, before: bool | None) -> bool:
    if before is None:
        raise InputError(
            f"{table.where(0)}: {listed(table.row(0))} could be column names or data. "
            f"Say which with --header {table.role}=yes or --header {table.role}=no."
        )
    return before


def _has_header(table: Table, others: Sequence[Table], names: Sequence[str], before: bool | None) -> bool:
    """The evidence, strongest first."""
    columns = [column.text.slice(0, HEAD_ROWS).to_pylist() for column in table.columns]
    first, *body = zip(*columns, strict=True)
    keys = {name_key(cell) for cell in first}
    asked_for = {name_key(name) for name in names if not NUMERIC.fullmatch(name)}
    if first[0] == "#" or keys & asked_for or _is_counting(columns, table.role):
        return True

    ends = first[:2] if table.role == "edges" else first[:1]
    numeric = [bool(NUMERIC.fullmatch(cell)) for cell in first]
    over_numbers = [tops_numbers(cells) for cells in columns]
    named = sum(over and not number for over, number in zip(over_numbers, numeric, strict=True))
    unnamed = sum(over_numbers) - named
    usual_start = name_key(first[0]) in words.HEADER
    if names_columns(first, body) and (not unnamed or usual_start or (named and len(first) > 3)):
        if table.role == "edges" and all(_in_body([end], others) for end in ends):
            return False
        return len(keys & words.HEADER) > 1 or not _is_mentioned(ends, table, others)
    if named and (not unnamed or over_numbers[0] > numeric[0]):
        return not _is_mentioned(ends, table, others)
    if any(numeric):
        # Names such as 2019 and 2020 look like data.
        suspect = not numeric[0] and any(map(_tops_categories, table.columns[1:][-3:]))
        return suspect and not _is_mentioned(ends, table, others) and _as_before(table, before)

    outer = [column.cell(0) for column in _outer_columns(table)]
    if _in_body(outer, [table]) or _is_mentioned(outer, table, others):
        return False
    if not first[0]:
        return True
    shapes = set(map(_shape, columns[0][1:]))
    if _shape(first[0]) in shapes and re.search(r"\d", first[0]):
        return False
    likely = others or any(map(words.names_an_id, first)) or len(shapes) == 1
    if not likely or before is not None:
        return _as_before(table, before)
    table.notes.append(
        f"{table.where(0)}: {listed(list(first))} is taken for column names. "
        f"If it is data, give --header {table.role}=no."
    )
    return True


def drop_titles(table: Table, others: Sequence[Table]) -> None:
    """Titles that a spreadsheet padded with empty cells. A node with nothing but its id looks the same."""
    for _ in range(min(len(table) - 1, _MOST_TITLES) if len(table.columns) > 1 else 0):
        if len(cells := filled_cells(row := table.row(0))) != 1:
            return
        wordy = " " in cells[0] or len(row) > 2 or table.role == "edges"
        if (
            not wordy
            or NUMERIC.fullmatch(cells[0])
            or _is_mentioned(cells, table, others)
            or name_key(cells[0]) in words.HEADER
        ):
            return
        note_skipped(table, [row])
        table.keep_rows(np.arange(len(table)) > 0)


def drop_totals(table: Table, others: Sequence[Table]) -> None:
    """A last row that starts with "Total", unless that names a node."""
    row = table.row(len(table) - 1)
    word = filled_cells(row)[0]
    if len(table) == 1 or name_key(word) not in _TOTALS:
        return
    if not all(row[:2]) if table.role == "edges" else word == row[0] and not _in_body([word], others):
        table.notes.append(f"{table.source}: skipped the last row, {shown(word)}, as a row of totals.")
        table.keep_rows(np.arange(len(table)) < len(table) - 1)


def settle_header(table: Table, others: Sequence[Table], names: Sequence[str], before: bool | None) -> None:
    """Name the columns of a text table, and drop the header and its repeats, as joined files have.

    ``names`` are columns that flags ask for, and ``before`` is what this table was when a model was fitted.
    """
    if table.header is None:
        table.header = _has_header(table, others, names, before)
    if not table.header:
        table.name_columns([""] * len(table.columns))
        return
    header = table.row(0)
    repeats = np.all([is_among(column.text, [column.cell(0)]) for column in _outer_columns(table)], axis=0)
    if any(map(NUMERIC.fullmatch, header[:2])) or len(header) == 1:
        repeats[1:] = False
    if repeats[1:].any():
        table.notes.append(f"{table.source}: skipped {repeats[1:].sum():,} repeat(s) of the header.")
    table.name_columns(header)
    table.keep_rows(~repeats)
