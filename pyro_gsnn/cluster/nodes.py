"""A node table's rows go to their partitions, and a few of them come to the client."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from pyro_gsnn.cluster.inputs import NodeTable, Rows
from pyro_gsnn.cluster.partitions import Partitions, keys_of, lots_of
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.assembly import build_kind
from pyro_gsnn.data.tables.cells import composed, is_among, to_numpy
from pyro_gsnn.data.tables.ids import Nodes, id_cells, require_distinct
from pyro_gsnn.data.tables.labels.splits import ROLES, role_codes
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Kind
from pyro_gsnn.graph.keys import id_keys
from pyro_gsnn.graph.parts import NODE

ANY, TESTED, GIVEN = STRATA = range(3)
MOST_GATHERED = (10_000, 10_000, 100_000)
"""Of each stratum. 10,000 test labels give an accuracy to a point, and no member learns from 100,000."""
_EXTRA = ("key", "number", "stratum")


def _strata(nodes: NodeTable, table: Table) -> np.ndarray:
    """Whether each row has a label that a fit may be given, a test label, or neither."""
    blanks, known = ("", *nodes.blank_labels), np.zeros(len(table), bool)
    for name in nodes.labels:
        known |= ~is_among(composed(table.require(name, "--label-column").text), blanks)
    if not nodes.split:
        return np.where(known, GIVEN, ANY)
    roles = role_codes([table.require(name, "--split-column") for name in nodes.split])
    return np.select([~known | (roles < 0), roles == ROLES.index("test")], [ANY, TESTED], GIVEN)


def _spread(nodes: NodeTable, partitions: Partitions, piece: int) -> dict[int, np.ndarray]:
    """The size of each stratum in each batch that was sent, by its first row."""
    sent = {}
    for numbers, rows in nodes.source.batches(piece):
        table = nodes.source.parts.table("nodes", numbers, rows)
        keys, strata = keys_of(id_cells(nodes.ids_in(table))), _strata(nodes, table)
        for name, values in zip(_EXTRA, (keys, numbers, strata.astype(np.int8)), strict=True):
            rows = rows.append_column(name, pa.array(values))
        partitions.send("node rows", numbers[0], rows, keys)
        sent[int(numbers[0])] = np.bincount(strata, minlength=len(STRATA))
    return sent


def save_keys(
    partitions: Partitions, partition: int, keys: np.ndarray, model_keys: np.ndarray, numbers: np.ndarray
) -> None:
    """A partition's sorted ``keys``, those that a model knows its nodes by, and their rows in the table."""
    for what, values in (("keys", keys), ("id keys", model_keys), ("numbers", numbers)):
        partitions.save(what, partition, values)


@dataclass(frozen=True, eq=False)
class PartitionedNodes:
    """Of one kind. ``batches`` are the first rows of those sent, and ``sizes`` count each stratum."""

    table: NodeTable
    partitions: Partitions
    batches: list[int]
    sizes: np.ndarray

    @classmethod
    def spread(cls, table: NodeTable, count: int, workers: Workers) -> Self:
        partitions, source = Partitions(workers.new_folder(), count), table.source
        sent = workers.map(
            f"Reading {source.parts.source}", partial(_spread, table, partitions), source.pieces
        )
        sizes = {first: counts for batches in sent for first, counts in batches.items()}
        return cls(table, partitions, list(sizes), np.sum(list(sizes.values()), axis=0))

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @property
    def shares(self) -> np.ndarray:
        """Of each stratum, that are gathered. The sample of ``ANY`` is drawn from all nodes."""
        return np.minimum(np.array(MOST_GATHERED) / np.maximum([len(self), *self.sizes[1:]], 1), 1)

    def gather(self, wanted: np.ndarray, workers: Workers) -> Rows:
        """A sample of each stratum, and the nodes whose ``Graph.keys`` are ``wanted``. Files all keys."""
        task = partial(self._settle, self.shares, wanted)
        return workers.map(f"Gathering from {self.table.source.parts.source}", task, self.partitions.count)

    def rows(self, partition: int) -> tuple[pa.Table, np.ndarray, np.ndarray, np.ndarray]:
        """In the order of the node table, with their keys, numbers and strata."""
        rows = pa.Table.from_batches(self.partitions.received("node rows", self.batches, partition))
        width = rows.num_columns - len(_EXTRA)
        keys, numbers, strata = (column.to_numpy() for column in rows.columns[width:])
        return rows.select(range(width)), keys, numbers, strata

    def _settle(self, shares: np.ndarray, wanted: np.ndarray, partition: int) -> tuple[np.ndarray, pa.Table]:
        rows, keys, numbers, strata = self.rows(partition)
        order = np.argsort(keys)
        ordered = keys[order]
        if (again := np.isin(keys, ordered[1:][np.diff(ordered) == 0])).any():
            twins = self.table.source.parts.table("nodes", numbers[again], rows.filter(again))
            require_distinct(ids := self.table.ids_in(twins), "Give each node one row.")
            raise InputError(f"The id {ids.cell(0)!r} has the same 64-bit hash as another. Rename that node.")
        ids = self.table.ids_in(self.table.source.parts.table("nodes", numbers, rows))
        model_keys = id_keys(to_numpy(ids.text), len(keys))
        save_keys(self.partitions, partition, ordered, model_keys[order], numbers[order])
        chosen = lots_of(keys) < np.maximum(shares[ANY], shares[strata])
        chosen |= np.isin(model_keys, wanted) | np.isin(keys, self.table.labels_apart)
        return numbers[chosen], rows.filter(chosen)

    def read(self, partition: int, blocks: list[dict], kept: list[str]) -> tuple[Kind, dict[str, np.ndarray]]:
        """Its nodes with the features of a fit's ``blocks``, and the text of the ``kept`` columns."""
        rows, keys, numbers, _ = self.rows(partition)
        order, reading = np.argsort(keys), Reading()
        table = self.table.source.parts.table("nodes", numbers[order], rows.take(order))
        del rows
        ids = self.table.ids_in(table)
        types = {table.require(name, "--column-types"): kind for name, kind in self.table.types.items()}
        roles, places = Roles({"nodes": ids}, features=dict(types)), {"nodes": np.arange(len(table))}
        kind, _ = build_kind(
            NODE, Nodes(ids, "drop", reading), Sources(table), roles, places, blocks, reading
        )
        blank = np.full(len(table), "", object)  # a column of --labels, which only gathered nodes are in
        return kind, {name: to_numpy(each.text) if (each := table.named(name)) else blank for name in kept}
