"""A large table's sample, and how its other rows are given the types that the whole table has.

One process types a column by all its cells: "1.10" is a number unless some other cell is "beta". So a sample
has the cells that are likeliest to decide, and any rows are read together with a few of the sample's.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.cluster.inputs import Rows, Source
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.database.column_values import flattened
from pyro_gsnn.data.tables.cells import TEXT
from pyro_gsnn.data.tables.keys import reads_as_null
from pyro_gsnn.graph.database import spaced

_USUAL_ROWS = 256  # beside the extremes; every batch and partition is read with them

Framing = Callable[[pa.Table], pd.DataFrame]
"""Gives some rows of a table's files, in some or all columns, as an ``OpenedDatabase`` has them."""


def _telling_rows(rows: pa.Table, null_words: bool = False) -> Iterator[int]:
    """Those with a column's least and greatest cell, as words sort apart from numbers and dates.

    Args:
        null_words: also one for each word such as NA, which is an id if a table of nodes has it.
    """
    for column in flattened(rows).columns:
        is_text = column.type in (pa.string(), TEXT)
        if not (is_text or pa.types.is_integer(column.type)):
            continue
        cells = [cell for cell in pc.min_max(column).values() if cell.is_valid]
        if is_text and null_words:
            distinct = pc.unique(column).drop_null()
            cells += distinct.filter(reads_as_null(pc.utf8_trim_whitespace(distinct.cast(TEXT)), True))
        yield from (pc.index(column, cell).as_py() for cell in cells)


def _drawn(source: Source, step: int, piece: int) -> Rows:
    drawn = []
    for numbers, rows in source.batches(piece):
        chosen = numbers % step == 0
        chosen[list(_telling_rows(rows, null_words=source.role == "nodes"))] = True
        drawn.append((numbers[chosen], rows.filter(chosen)))
    return drawn


def sample_of(source: Source, size: int, workers: Workers) -> Rows:
    """About ``size`` evenly spaced rows, and each batch's telling ones."""
    task = partial(_drawn, source, math.ceil(len(source.parts) / size))
    drawn = workers.map(f"Sampling {source.parts.source}", task, source.pieces)
    return [batch for batches in drawn for batch in batches]


@dataclass(frozen=True, eq=False)
class WitnessedTable:
    """A table of the workers. ``witnesses`` are the rows that any others are read with."""

    source: Source
    witnesses: pa.Table

    @classmethod
    def of(cls, source: Source, sample: Rows) -> Self:
        rows = pa.concat_tables([source.parts.schema.empty_table(), *(rows for _, rows in sample)])
        chosen = np.union1d(spaced(len(rows), _USUAL_ROWS), np.fromiter(_telling_rows(rows), np.int64))
        return cls(source, flattened(rows.take(chosen)))

    def framed(self, framing: Framing) -> tuple[Source, Framing]:
        return self.source, partial(_with_witnesses, framing, self.witnesses)


def _with_witnesses(framing: Framing, witnesses: pa.Table, rows: pa.Table) -> pd.DataFrame:
    return framing(pa.concat_tables([rows, witnesses.select(rows.column_names)])).iloc[: len(rows)]
