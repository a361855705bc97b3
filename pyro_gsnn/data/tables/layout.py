"""Where a table starts in its file, whether its first row is a header, and which rows are not data."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, is_among, is_blank, listed, name_key, shown
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 30
_NUMERIC = re.compile(r"[-+−(\[$€£]*[.,]?\d[-+\d.,;: /eE]*[%)\]]?")
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|```")
_TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "gesamt"}


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _names_columns(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row holds a usual column name that isn't one of that column's values."""
    return any(
        name_key(cell) in words.HEADER
        and not any(other[at : at + 1] == row[at : at + 1] and other != row for other in below)
        for at, cell in enumerate(row)
    )


def find_top(rows: Sequence[Sequence[str]]) -> int:
    """How many of a file's first rows are titles, comments or blank."""
    filled = [_filled(row) for row in rows]
    if not any(filled):
        return len(rows)
    counts = sorted(len(cells) for cells in filled if cells)
    usual, full = counts[len(counts) // 2], counts[len(counts) * 3 // 4]

    def is_remark(at: int) -> bool:
        cells = filled[at]
        sentence = len(cells) == 1 and " " in cells[0] and usual > 1
        return not cells or sentence or bool(_COMMENT.match(cells[0])) or cells[0].endswith(":")

    def is_header(at: int) -> bool:
        if len(filled[at]) < max(usual - 1, min(full, 2)) or filled[at][0].endswith(":"):
            return False
        if _COMMENT.match(filled[at][0]) and (at + 1 == len(rows) or is_remark(at + 1)):
            return False
        set_apart = all(is_remark(above) or len(filled[above]) != len(filled[at]) for above in range(at))
        all_words = not any(map(_NUMERIC.fullmatch, filled[at]))
        placed = at == 0 or (all_words and (set_apart or not filled[at - 1]))
        return placed and _names_columns(rows[at], rows[at + 1 :])

    if headers := [at for at in range(min(len(rows), _MOST_TITLE_ROWS)) if is_header(at)]:
        return min(headers, key=lambda at: len(filled[at]) < full or len(rows[at]) != len(rows[-1]))
    gap = next((at for at, cells in enumerate(filled[:_MOST_TITLE_ROWS]) if not cells), 0)
    titled = any(filled[gap:]) and all(is_remark(at) or len(filled[at]) != usual for at in range(gap))
    top = next((at for at in range(gap if titled else 0, len(rows)) if not is_remark(at)), len(rows))
    # Names of groups of columns, above the names of the columns.
    if top + 1 < len(rows) and len(filled[top]) < full - 1 and len(filled[top + 1]) >= full:
        numbers = [any(map(_NUMERIC.fullmatch, cells)) for cells in filled[top : top + 3]]
        top += numbers == [False, False, True]
    return top


def note_skipped(table: Table, rows: Sequence[Sequence[str]]) -> None:
    if lines := [" ".join(cells) for cells in map(_filled, rows) if cells]:
        table.notes.append(
            f"{table.source}: skipped {len(lines):,} line(s) above the table, from {shown(lines[0])} "
            "(see --skip-rows)."
        )


def drop_blanks(table: Table) -> None:
    """Drop empty rows, and empty columns at either side."""
    blank = np.ones(len(table), bool)
    for column in table.columns:
        if not blank.any():
            break
        blank &= is_blank(column.text)
    table.keep_rows(~blank)
    for side in (-1, 0):
        while table.columns and not table.columns[side].named and is_blank(table.columns[side].text).all():
            table.columns.pop(side)
    if not table.columns:
        raise InputError(f"{table.source} is empty. Export it again.")


def _outer_columns(table: Table) -> list[Column]:
    """Where ids are usually kept."""
    return table.columns[:3] + table.columns[3:][-1:]


def _is_mentioned(cells: Sequence[str], tables: Sequence[Table]) -> bool:
    return any(
        is_among(column.text.slice(0 if table.header is not None else 1), filter(None, cells)).any()
        for table in tables
        for column in _outer_columns(table)
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _has_header(table: Table, others: Sequence[Table], names: Sequence[str], before: bool | None) -> bool:
    columns = [column.text.slice(0, HEAD_ROWS).to_pylist() for column in table.columns]
    first, *body = zip(*columns, strict=True)
    keys = {name_key(cell) for cell in first}
    if keys & {name_key(name) for name in names if not _NUMERIC.fullmatch(name)}:
        return True
    numeric = [bool(_NUMERIC.fullmatch(cell)) for cell in first]
    over_numbers = []
    for top, *cells in columns:
        present = [cell for cell in cells[:50] if cell.lower() not in MISSING_WORDS]
        numbers = bool(present) and all(map(_NUMERIC.fullmatch, present))
        over_numbers.append(numbers and top.lower() not in MISSING_WORDS)
    named = sum(over and not number for over, number in zip(over_numbers, numeric, strict=True))
    unnamed = sum(over and number for over, number in zip(over_numbers, numeric, strict=True))
    # pandas names columns 0, 1, ... and leaves the index's name blank.
    digits = [cell for cell in first if cell.isdecimal()]
    counting = len(digits) > 1 and digits == [str(at) for at in range(len(digits))]
    if counting and (not first[0] or (table.role != "edges" and len(digits) > 2)):
        return True
    if _names_columns(first, body) and (
        not unnamed or name_key(first[0]) in words.HEADER or (named and len(first) > 3)
    ):
        return not _is_mentioned(first[:1], others) or len(keys & words.HEADER) > 1
    ends = first[:2] if table.role == "edges" else first[:1]
    if named and (not unnamed or over_numbers[0] > numeric[0] or counting):
        return not _is_mentioned(ends, others)
    outer = [cell for cell in first[:3] + first[3:][-1:] if cell]
    if any(numeric) or _is_mentioned(outer, [table, *others]):
        return False
    if not first[0]:
        return True
    if _shape(first[0]) != first[0] and _shape(first[0]) in map(_shape, columns[0][1:]):
        return False
    if before is not None:
        return before
    if others or any(map(words.names_an_id, first)) or len(set(map(_shape, columns[0][1:]))) == 1:
        return True
    raise InputError(
        f"{table.where(0)}: {listed(list(first))} could be column names or data. "
        f"Say which with --header {table.role}=yes or --header {table.role}=no."
    )


def settle_header(table: Table, others: Sequence[Table], names: Sequence[str], before: bool | None) -> None:
    """Name the columns of a text table, and drop the rows that hold no data.

    ``names`` are columns that flags ask for, and ``before`` is what this table was when a model was fitted.
    """
    if table.header is None:
        table.header = _has_header(table, others, names, before)
    keep = np.ones(len(table), bool)
    header = table.row(0) if table.header else [""] * len(table.columns)
    if table.header:
        repeats = np.ones(len(table), bool)
        for column, name in zip(_outer_columns(table), header[:3] + header[3:][-1:], strict=True):
            repeats &= is_among(column.text, [name])
        if any(map(_NUMERIC.fullmatch, header[:2])) or len(header) == 1:
            repeats[1:] = False
        if repeats[1:].any():
            table.notes.append(f"{table.source}: skipped {repeats[1:].sum():,} repeat(s) of the header.")
        keep &= ~repeats
    last = _filled(table.row(len(table) - 1))[0]
    if keep[-1] and name_key(last) in _TOTALS and not _is_mentioned([last], others):
        uses = sum(pc.sum(pc.equal(column.text, last)).as_py() for column in _outer_columns(table))
        if uses == 1 and not (table.role == "edges" and all(table.row(len(table) - 1)[:2])):
            table.notes.append(f"{table.source}: skipped the last row, {shown(last)}, as a row of totals.")
            keep[-1] = False
    table.name_columns(header)
    table.keep_rows(keep)
