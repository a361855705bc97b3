"""Where a table starts in its file, below titles and comments, and what in it is empty."""

import re
from collections.abc import Sequence

import numpy as np

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, is_blank, name_key, shown
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

HEAD_ROWS = 200  # enough to see a file's layout without reading all of it
_MOST_TITLE_ROWS = 30  # a header further down is more likely a row of data
NUMERIC = re.compile(r"[-+−(\[$€£]*[.,]?\d[-+\d.,;: /eE]*[%)\]]?")
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|```|sep=")
Rows = Sequence[Sequence[str]]


def filled_cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def names_columns(row: Sequence[str], below: Rows) -> bool:
    """Whether the row holds a usual column name that isn't one of that column's values."""
    return any(
        name_key(cell) in words.HEADER
        and not any(other[at : at + 1] == row[at : at + 1] and other != row for other in below)
        for at, cell in enumerate(row)
    )


def tops_numbers(cells: Sequence[str]) -> bool:
    """Whether a column has something in its first cell and nothing but numbers below."""
    present = [cell for cell in cells[1:50] if cell.lower() not in MISSING_WORDS]
    return bool(present) and all(map(NUMERIC.fullmatch, present)) and cells[0].lower() not in MISSING_WORDS


def _first_of_table(rows: Rows) -> int:
    filled = [filled_cells(row) for row in rows]
    full = np.percentile([len(cells) for cells in filled if cells], 75, method="higher")
    last = max(at for at, cells in enumerate(filled) if cells)
    divided = all(len(row) != 1 for row in rows[last // 2 + 1 : last + 1])

    def is_words(at: int) -> bool:
        return not any(map(NUMERIC.fullmatch, filled[at]))

    def is_remark(at: int) -> bool:
        """Blank, a comment, a line such as "Exported:", or one without the separator that the rest have."""
        if not filled[at] or _COMMENT.match(filled[at][0]):
            return True
        captioned = filled[at][0].endswith(":") and not filled[last][0].endswith(":")
        return captioned or (len(rows[at]) == 1 < full and divided and is_words(at))

    def is_header(at: int) -> bool:
        named = names_columns(rows[at], rows[at + 1 :])
        if len(filled[at]) < max(full - 1, min(full, 2)) or (at and not is_words(at)):
            return False
        if is_remark(at):  # the last of the comments may name the columns, and "#" may number the rows
            fits = filled[at][0][0] in "#%" and len(filled[at]) <= full + 1 and at < last
            numbering = at == 0 and filled[0][0] == "#" and len(filled[0]) == full and is_words(0)
            return fits and not is_remark(at + 1) and (named or numbering)
        alike_above = any(len(filled[up]) == len(filled[at]) and not is_remark(up) for up in range(at))
        if alike_above and filled[at - 1]:
            return False
        columns = zip(*(row for row in rows[at:] if len(row) == len(rows[at])), strict=True)
        return named or (at > 0 and len(filled[at]) >= full and any(map(tops_numbers, columns)))

    odd = [len(row) != len(rows[last]) for row in rows]
    if headers := list(filter(is_header, range(min(len(rows), _MOST_TITLE_ROWS)))):
        return min(headers, key=lambda at: len(filled[at]) < full or odd[at])
    gap = next((at for at in range(min(last, _MOST_TITLE_ROWS)) if not filled[at]), 0)
    start = gap if all(is_remark(at) or odd[at] for at in range(gap)) else 0
    return next((at for at in range(start, len(rows)) if not is_remark(at)), len(rows))


def find_top(rows: Rows, table: Table) -> int:
    """How many of a file's first rows are titles, comments or blank. The table gets a note of them."""
    top = _first_of_table(rows) if any(map(filled_cells, rows)) else len(rows)
    note_skipped(table, rows[:top])
    return top


def note_skipped(table: Table, rows: Rows) -> None:
    if lines := [" ".join(cells) for cells in map(filled_cells, rows) if cells]:
        table.notes.append(
            f"{table.source}: skipped {len(lines):,} line(s) above the table, from {shown(lines[0])} "
            "(see --skip-rows)."
        )


def drop_blanks(table: Table) -> None:
    """Drop empty rows, and empty columns at either side."""
    blank = np.array([is_blank(column.text) for column in table.columns])
    if blank.all():
        raise InputError(f"{table.source} is empty. Export it again.")
    used = np.flatnonzero(~blank.all(axis=1))
    table.columns = table.columns[used[0] : used[-1] + 1]
    table.keep_rows(np.logical_not(blank.all(axis=0)))
