"""The column that marks the labels which a ranking or a person chose, and which so are no random sample."""

from dataclasses import replace

import numpy as np

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import MISSING_WORDS, folded, is_among
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.graph import Split

CHOSEN_BY, BY_REPORT = "chosen_by", "report"
"""The column's name, and what the report writes in it."""

_CHOSEN = (BY_REPORT, "model", "ranking", "hand")
_NOT_CHOSEN = ("", "random", *MISSING_WORDS)


def find_chosen_column(table: Table) -> Column | None:
    """One of that name with other contents, such as people's names, is an ordinary column."""
    if (column := table.named(CHOSEN_BY)) is None:
        return None
    cells = folded(column.text)
    return column if is_among(cells, _CHOSEN).any() or is_among(cells, _NOT_CHOSEN).all() else None


def read_chosen(
    column: Column, rows: np.ndarray, known: np.ndarray, split: Split | None, reading: Reading
) -> Split | None:
    """The split with the labels that the column marks.

    Args:
        rows: the node of each row of the column's table, or -1.
        known: a mask of the nodes that have a label.
        split: from the table's other columns; without one, every label trains.
    """
    cells = folded(column.text)
    marked = is_among(cells, _CHOSEN)
    if (strange := ~marked & ~is_among(cells, _NOT_CHOSEN)).any():
        column.refuse(strange, f"is not {', '.join(_CHOSEN)}, random or blank. Correct it.")
    marked = marked & np.isin(rows, np.flatnonzero(known))
    if not marked.any():
        return split
    split = split or Split(np.flatnonzero(known))
    if (judging := marked & np.isin(rows, np.concatenate([split.val, split.test, split.calibration]))).any():
        column.refuse(
            judging,
            "marks a label that is no random sample, so it can't judge the model. Make it a train node.",
        )
    split = replace(split, chosen=rows[marked])
    reading.notes.append(f"{len(split.chosen):,} label(s) were not drawn at random, by {column.name!r}.")
    return split
