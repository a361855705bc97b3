"""The workers turn a sorted table's foreign keys into row numbers, and give it any time that it borrows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.cluster.database.sorting import SourceRows, partitions_of
from pyro_gsnn.cluster.database.stored import StoredTable
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.database.checks import LostLinks
from pyro_gsnn.data.database.key_values import matching_rows
from pyro_gsnn.data.database.linking import link_name
from pyro_gsnn.data.database.schema import Columns
from pyro_gsnn.data.database.times import NEVER
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.graph.database import NO_ROW, period_of


@dataclass(frozen=True, eq=False)
class SortedTable:
    """A table of the workers: how its ``rows`` are read, and what has been ``stored`` of them."""

    rows: SourceRows
    stored: StoredTable

    def cells(self, names: Columns, partition: int) -> pa.Table:
        return self.rows.partitions.load_table("rows", partition).select(list(dict.fromkeys(names)))

    def frame(self, names: Columns, partition: int) -> pd.DataFrame:
        return self.rows.frame(self.cells(names, partition))


@dataclass(frozen=True, eq=False)
class HeldParent:
    """The columns that a link refers to, of a table that is small enough for each task to be sent them."""

    referred: pd.DataFrame

    def rows_for(self, frame: pd.DataFrame, partition: int) -> np.ndarray:
        return matching_rows(frame, list(frame), self.referred, list(self.referred))


@dataclass(frozen=True, eq=False)
class SortedParent:
    """Each value of a link goes to the parent's partition that may have it, which answers with its row."""

    child: SortedTable
    columns: Columns
    parent: SortedTable
    post: Partitions

    @classmethod
    def matched(cls, child: SortedTable, columns: Columns, parent: SortedTable, workers: Workers) -> Self:
        link = cls(child, columns, parent, Partitions(workers.new_folder(), parent.rows.partitions.count))
        workers.map(f"Sending the links of {child.rows.name}", link._ask, child.rows.partitions.count)
        workers.map(f"Finding them in {parent.rows.name}", link._answer, link.post.count)
        return link

    def _ask(self, partition: int) -> None:
        cells = self.child.cells(self.columns, partition)
        as_keys = self.child.rows.frame(cells).set_axis(self.parent.rows.roles.key, axis=1)
        numbers = pa.array(self.child.stored.starts[partition] + np.arange(len(cells)))
        owners = partitions_of(as_keys, self.parent.rows.bounds)
        self.post.send("asked", partition, cells.append_column("", numbers), owners)

    def _answer(self, partition: int) -> None:
        """Files (2, values): the child's rows, in their order, and the parent's."""
        senders, key = range(self.child.rows.partitions.count), self.parent.rows.roles.key
        asked = pa.Table.from_batches(self.post.received("asked", senders, partition))
        values = self.child.rows.frame(asked.select(range(len(self.columns))))
        rows = matching_rows(values, self.columns, self.parent.frame(key, partition), key)
        rows[rows != NO_ROW] += self.parent.stored.starts[partition]
        self.post.save("answers", partition, np.stack([asked.columns[-1].to_numpy(), rows]))

    def rows_for(self, frame: pd.DataFrame, partition: int) -> np.ndarray:
        span, rows = self.child.stored.starts[partition : partition + 2], np.full(len(frame), NO_ROW)
        for other in range(self.post.count):
            children, parents = self.post.load("answers", other)
            own = slice(*np.searchsorted(children, span))
            rows[children[own] - span[0]] = parents[own]
        return rows


def _times_of(parent: StoredTable, rows: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(rows, return_inverse=True)
    times = np.full(len(distinct), NEVER)
    times[distinct != NO_ROW] = parent.times(distinct[distinct != NO_ROW])
    return times[places]


def _link(
    table: SortedTable,
    parents: Mapping[Columns, HeldParent | SortedParent],
    dating: Mapping[str, StoredTable],
    partition: int,
) -> tuple[list[LostLinks], np.ndarray]:
    links, lost = {}, []
    for columns, parent in parents.items():
        frame = table.frame(columns, partition)
        links[link_name(columns)] = rows = parent.rows_for(frame, partition)
        lost.append(LostLinks.of(frame, columns, rows))
    table.stored.save_links(partition, links)
    if not dating:
        return lost, table.stored.period
    times = np.fmax.reduce([_times_of(parent, links[link]) for link, parent in dating.items()])
    table.rows.partitions.save("time", partition, times)
    return lost, period_of(times)


def linked(
    table: SortedTable,
    parents: Mapping[Columns, HeldParent | SortedParent],
    dating: Mapping[str, StoredTable],
    workers: Workers,
    reading: Reading,
) -> SortedTable:
    """The table with its links filed.

    Args:
        parents: what each link refers to, by its columns.
        dating: the tables whose latest time each row takes, by the name of the link.
    """
    name, task = table.rows.name, partial(_link, table, parents, dating)
    lost, periods = zip(*workers.map(f"Linking {name}", task, table.rows.partitions.count), strict=True)
    for columns, parts in zip(parents, zip(*lost, strict=True), strict=True):
        if examples := [part.example for part in parts if part.lost]:
            whole = LostLinks(
                sum(part.lost for part in parts), sum(part.filled for part in parts), examples[0]
            )
            sentence = whole.sentence(name, columns, table.rows.roles.links[columns])
            if sentence not in reading.warnings:  # the client has said it of a table that it read whole
                reading.warnings.append(sentence)
    has_time, period = table.stored.has_time or bool(dating), period_of(np.concatenate(periods))
    return replace(table, stored=replace(table.stored, has_time=has_time, period=period))
