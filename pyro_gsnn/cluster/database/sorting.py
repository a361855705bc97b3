"""The workers sort a table into the order of ``open_database``. A partition is a range of that order."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.cluster.database.samples import Framing
from pyro_gsnn.cluster.inputs import Source
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.database.checks import check_keys
from pyro_gsnn.data.database.column_values import flattened
from pyro_gsnn.data.database.key_values import as_text
from pyro_gsnn.data.database.opening import in_order, sort_columns, sortable
from pyro_gsnn.data.database.schema import TableSchema
from pyro_gsnn.graph.database import TIME, period_of


def _like(values: pd.Series, bounds: pd.Series) -> pd.Series:
    """A column's type follows from its values, so a few rows may have another type than the bounds."""
    if bounds.dtype.kind == "M":
        return pd.to_datetime(values, errors="coerce").astype(TIME)
    if bounds.dtype.kind in "ifb":
        return pd.to_numeric(values, errors="coerce", dtype_backend="numpy_nullable")
    return as_text(sortable(values))


def _ranks(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Odd for a value that equals one of the bounds, and even for one between two, in the values' order."""
    distinct = np.unique(bounds)
    below = np.searchsorted(distinct, values)
    return 2 * below + (distinct[below.clip(max=len(distinct) - 1)] == values if len(distinct) else 0)


def _column_ranks(values: pd.Series, bounds: pd.Series) -> np.ndarray:
    """Nulls come last."""
    values = _like(values, bounds)
    ranks = np.full(len(values), 2 * len(bounds) + 1)
    ranks[values.notna().to_numpy()] = _ranks(values.dropna().to_numpy(), bounds.dropna().to_numpy())
    return ranks


def partitions_of(frame: pd.DataFrame, bounds: pd.DataFrame) -> np.ndarray:
    """(rows,) how many of the sorted ``bounds`` come no later than each row, by the bounds' columns."""
    rows, marks, width = np.zeros(len(frame), np.int64), np.zeros(len(bounds), np.int64), 2 * len(bounds) + 2
    tied = np.arange(len(frame) if len(bounds) else 0)  # so far, with a bound; only they need the next column
    for name, column in bounds.items():
        rows, marks = rows * width, marks * width + _column_ranks(column, column)
        rows[tied] += _column_ranks(frame[name].iloc[tied], column)
        rows, marks = _ranks(rows, marks), _ranks(marks, marks)
        tied = tied[rows[tied] % 2 == 1]
    return np.searchsorted(marks, rows, side="right")


class Sorted(NamedTuple):
    """What one partition has: its ``rows``, those without a time, the others' ``period``, and a hash."""

    rows: int
    untimed: int
    period: np.ndarray
    digest: bytes


@dataclass(frozen=True, eq=False)
class SourceRows:
    """A table's rows as its files have them, and where they go.

    Attributes:
        frame: reads some of those rows.
        bounds: the first row of each partition but the first, in the columns that it is sorted by.
    """

    name: str
    roles: TableSchema
    frame: Framing
    bounds: pd.DataFrame
    partitions: Partitions

    @classmethod
    def plan(
        cls,
        name: str,
        sample: pd.DataFrame,
        roles: TableSchema,
        frame: Framing,
        count: int,
        folder: Path,
    ) -> Self:
        """At most ``count`` partitions, of which none is empty. The ``sample`` is sorted."""
        distinct = pd.DataFrame({each: sortable(sample[each]) for each in sort_columns(sample, roles)})
        distinct = distinct.drop_duplicates()
        firsts = np.unique(np.arange(count) * len(distinct) // count)[1:]
        bounds = distinct.iloc[firsts].apply(lambda values: _like(values, values))
        return cls(name, roles, frame, bounds, Partitions(folder, len(firsts) + 1))

    def sort(self, source: Source, workers: Workers) -> list[Sorted]:
        """Files each partition's "rows", and their "time" if they have one."""
        sent = workers.map(f"Reading {self.name}", partial(self._spread, source), source.pieces)
        batches = [first for firsts in sent for first in firsts]
        task = partial(self._settle, flattened(source.parts.schema.empty_table()).schema, batches)
        found = workers.map(f"Sorting {self.name}", task, self.partitions.count)
        shutil.rmtree(self.partitions.folder / "sent", ignore_errors=True)
        return found

    def _spread(self, source: Source, piece: int) -> list[int]:
        """The first rows of the batches that were sent."""
        firsts = []
        for numbers, batch in source.batches(piece):
            rows = flattened(batch)
            owners = partitions_of(self.frame(rows.select(list(self.bounds))), self.bounds)
            self.partitions.send("sent", numbers[0], rows, owners)
            firsts.append(int(numbers[0]))
        return firsts

    def _settle(self, schema: pa.Schema, batches: list[int], partition: int) -> Sorted:
        rows = pa.Table.from_batches(self.partitions.received("sent", batches, partition), schema)
        read = dict.fromkeys([*self.bounds, *filter(None, [self.roles.time])])
        frame = self.frame(rows.select(list(read)))
        check_keys({self.name: frame}, {self.name: replace(self.roles, links={})})  # equal keys are together
        frame = in_order(frame, self.roles)
        self.partitions.save_table("rows", partition, rows.take(frame.index.to_numpy()))
        with self.partitions.path("rows", partition).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        times = np.empty(0, TIME)
        if self.roles.time:
            times = frame[self.roles.time].to_numpy(dtype=TIME)
            self.partitions.save("time", partition, times)
        return Sorted(len(frame), int(np.isnat(times).sum()), period_of(times), digest)
