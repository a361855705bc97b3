"""Where a table starts in its file, below titles and comments, and what in it is empty."""

import re
from collections.abc import Sequence

import numpy as np

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, is_blank, name_key, shown
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 30
NUMERIC = re.compile(r"[-+−(\[$€£]*[.,]?\d[-+\d.,;: /eE]*[%)\]]?")
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|```")


def filled_cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def names_columns(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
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


class _Head:
    """The first rows of a file. A ``usual`` row has the median number of cells filled."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.rows, self.filled = rows, [filled_cells(row) for row in rows]
        counts = sorted(len(cells) for cells in self.filled if cells)
        self.usual, self.full = counts[len(counts) // 2], counts[len(counts) * 3 // 4]
        self.last = next(at for at in reversed(range(len(rows))) if self.filled[at])

    def all_words(self, at: int) -> bool:
        return not any(map(NUMERIC.fullmatch, self.filled[at]))

    def is_remark(self, at: int) -> bool:
        """Blank, a comment, a line such as "Exported:", or one without the separator that the rest have."""
        cells = self.filled[at]
        if not cells or _COMMENT.match(cells[0]):
            return True
        undivided = len(self.rows[at]) == 1 and all(
            len(row) != 1 for row in self.rows[self.last // 2 + 1 : self.last + 1]
        )
        captioned = cells[0].endswith(":") and not self.filled[self.last][0].endswith(":")
        return captioned or (undivided and self.usual > 1 and self.all_words(at))

    def is_header(self, at: int) -> bool:
        cells, below = self.filled[at], self.rows[at + 1 :]
        if len(cells) < max(self.usual - 1, min(self.full, 2)):
            return False
        if self.is_remark(at):  # the last of the comments may name the columns
            fits = self.all_words(at) and len(cells) <= self.full + 1 and at < self.last
            if not (fits and _COMMENT.match(cells[0]) and not self.is_remark(at + 1)):
                return False
            return names_columns(self.rows[at], below) or (
                at == 0 and cells[0] == "#" and len(cells) == self.full
            )
        if at == 0:
            return names_columns(self.rows[at], below)
        set_apart = all(self.is_remark(above) or len(self.filled[above]) != len(cells) for above in range(at))
        if not self.all_words(at) or not (set_apart or not self.filled[at - 1]):
            return False
        columns = zip(*(row for row in self.rows[at:] if len(row) == len(self.rows[at])), strict=True)
        return names_columns(self.rows[at], below) or (
            len(cells) >= self.full and any(map(tops_numbers, columns))
        )


def find_top(rows: Sequence[Sequence[str]]) -> int:
    """How many of a file's first rows are titles, comments or blank."""
    if not any(map(filled_cells, rows)):
        return len(rows)
    head = _Head(rows)
    if headers := [at for at in range(min(len(rows), _MOST_TITLE_ROWS)) if head.is_header(at)]:
        return min(
            headers, key=lambda at: len(head.filled[at]) < head.full or len(rows[at]) != len(rows[head.last])
        )
    gap = next((at for at in range(min(head.last, _MOST_TITLE_ROWS)) if not head.filled[at]), 0)
    odd = (head.is_remark(at) or len(rows[at]) != len(rows[head.last]) for at in range(gap))
    return next((at for at in range(gap if all(odd) else 0, len(rows)) if not head.is_remark(at)), len(rows))


def note_skipped(table: Table, rows: Sequence[Sequence[str]]) -> None:
    if lines := [" ".join(cells) for cells in map(filled_cells, rows) if cells]:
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
