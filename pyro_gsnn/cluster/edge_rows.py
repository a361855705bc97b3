"""The rows of the edge tables and the link columns go to the partitions of both their ends."""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from pyro_gsnn.cluster.inputs import Source
from pyro_gsnn.cluster.nodes import PartitionedNodes, save_keys
from pyro_gsnn.cluster.partitions import Partitions, keys_of
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import coded, is_blank, natural_order, texts, to_numpy
from pyro_gsnn.data.tables.columns import Columns
from pyro_gsnn.data.tables.edges.ends import EdgeColumns
from pyro_gsnn.data.tables.edges.links import linked_values
from pyro_gsnn.data.tables.edges.relations import by_type
from pyro_gsnn.data.tables.edges.weights import read_weights
from pyro_gsnn.data.tables.ids import id_cells
from pyro_gsnn.data.tables.keys import reads_as_null, require_key
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.keys import id_keys

SENT = pa.schema(
    {"near": pa.int64(), "far": pa.int64(), "weight": pa.float32(), "number": pa.int64(), "back": pa.bool_()}
)
"""The keys of the end in the partition and of the other, and whether the near one is the row's target."""
MAYBE_NULL = -1
"""The number of a row with an end such as NULL, which is no unknown node if the node table lacks it."""
File = tuple[str, int]
"""What ``Partitions.send`` was given."""


class RelationName(NamedTuple):
    name: str
    source: str
    target: str


class Sent(NamedTuple):
    """Some rows of one relation. ``counts`` has those that were read, and those that were dropped."""

    relation: RelationName
    file: File
    counts: Counter[str]


class _End(NamedTuple):
    """(rows,) the key of each, whether it names no node, and whether it may name none."""

    keys: np.ndarray
    is_null: np.ndarray
    may_be_null: np.ndarray

    def take(self, rows: np.ndarray) -> "_End":
        return _End(*(part[rows] for part in self))


class Batch:
    """Sends the edges of some rows of a table, and the ids that they give to kinds without a table.

    Args:
        name: what no other batch is called.
        tabled: the kinds that have a table of nodes.
        named: the columns in which another batch has an id that is no number.

    Attributes:
        named: those in which this one has.
        doubted: those in which it took a word such as NA for null, only because its other ids are numbers.
    """

    def __init__(self, post: Partitions, name: str, tabled: frozenset[str], named: frozenset[str]) -> None:
        self._post, self._name, self._tabled, self._named_elsewhere = post, name, tabled, named
        self.named: set[str] = set()
        self.doubted: set[str] = set()
        self.sent: list[Sent] = []
        self.ids: list[tuple[str, File]] = []

    def _null_words(self, name: str, distinct: pa.Array) -> np.ndarray:
        """Among the ids that a column gives to a kind without a table."""
        among_names = reads_as_null(pa.concat_arrays([distinct, texts(["a name"])]), False)[:-1]
        if name in self._named_elsewhere:
            return among_names
        worded = reads_as_null(pa.concat_arrays([distinct, texts(["NA"])]), False)
        if not worded[-1]:
            self.named.add(name)
        elif (worded[:-1] & ~among_names & ~is_blank(distinct)).any():
            self.doubted.add(name)
        return worded[:-1]

    def end(self, kind: str, column: Column, nullable: bool) -> _End:
        codes, distinct = coded(id_cells(column, nullable))
        keys, is_null = keys_of(distinct), is_blank(distinct)
        if kind in self._tabled:
            worded = reads_as_null(distinct, beside_a_table=True)
        else:
            worded = self._null_words(column.name, distinct)
            is_null = is_null | worded
            ids = to_numpy(distinct.filter(~is_null))
            file = f"{self._name} ids", len(self.ids)
            self._post.send(
                *file, pa.table({"key": keys[~is_null], "id": id_keys(ids, len(ids))}), keys[~is_null]
            )
            self.ids.append((kind, file))
        return _End(keys[codes], is_null[codes], worded[codes])

    def send(
        self, relation: RelationName, starts: _End, stops: _End, weights: np.ndarray, numbers: np.ndarray
    ) -> None:
        null = starts.is_null | stops.is_null
        loops = ~null & (starts.keys == stops.keys) & (relation.source == relation.target)
        weightless = ~null & ~loops & (weights == 0)
        keep = ~(null | loops | weightless)
        counts = Counter(
            rows=len(keep), nulls=int(null.sum()), loops=int(loops.sum()), weightless=int(weightless.sum())
        )
        numbers = np.where(starts.may_be_null | stops.may_be_null, MAYBE_NULL, numbers)
        near, far = (
            np.append(starts.keys[keep], stops.keys[keep]),
            np.append(stops.keys[keep], starts.keys[keep]),
        )
        rest = np.tile(weights[keep], 2), np.tile(numbers[keep], 2), np.arange(len(near)) >= keep.sum()
        file = self._name, len(self.sent)
        self._post.send(*file, pa.table([near, far, *rest], SENT), near)
        self.sent.append(Sent(relation, file, counts))


@dataclass(frozen=True, eq=False)
class EdgeTable:
    """How the workers read one table of edges.

    Attributes:
        ends, weight, type: the names of those columns.
        prefix: of the name of each type's relation.
    """

    source: Source
    relation: RelationName
    ends: tuple[str, str]
    nullable: bool
    weight: str | None
    type: str | None
    prefix: str

    @classmethod
    def of(cls, source: Source, ends: EdgeColumns, several: bool) -> Self:
        spec, names = ends.spec, (ends.source.name, ends.target.name)
        weight, kind = (column.name if column else None for column in (ends.weight, ends.type))
        relation = RelationName(spec.name, spec.source, spec.target)
        return cls(source, relation, names, ends.nullable, weight, kind, f"{spec.name}/" * several)

    @property
    def tasks(self) -> int:
        return self.source.pieces

    def spread(self, new_batch: Callable[[str], Batch], piece: int) -> list[Batch]:
        batches = []
        for numbers, rows in self.source.batches(piece):
            table = self.source.parts.table("edges", numbers, rows)
            batches.append(batch := new_batch(str(numbers[0])))
            starts, stops = (
                batch.end(kind, require_key(table, name, "An end"), self.nullable)
                for kind, name in zip(self.relation[1:], self.ends, strict=True)
            )
            weights = np.ones(len(table), np.float32)
            if self.weight:
                weights = read_weights(table.require(self.weight, "--weight-column"))
            if not self.type:
                batch.send(self.relation, starts, stops, weights, numbers)
                continue
            for name, own in by_type(table.require(self.type, "--edge-type-column"), Reading()):
                relation = self.relation._replace(name=self.prefix + name)
                batch.send(relation, starts.take(own), stops.take(own), weights[own], numbers[own])
        return batches


@dataclass(frozen=True, eq=False)
class LinkColumns:
    """How the workers read one link: from the ``columns`` of each partition of the ``nodes``."""

    nodes: PartitionedNodes
    relation: RelationName
    columns: list[str]
    weight = None

    @property
    def source(self) -> Source:
        return self.nodes.table.source

    @property
    def tasks(self) -> int:
        return self.nodes.partitions.count

    def spread(self, new_batch: Callable[[str], Batch], partition: int) -> list[Batch]:
        rows, keys, numbers, _ = self.nodes.rows(partition)
        table, batch = self.source.parts.table("nodes", numbers, rows), new_batch(str(partition))
        for name in self.columns if len(keys) else ():
            own, values = linked_values(require_key(table, name, "--link-columns"), Reading())
            starts = _End(keys[own], *np.zeros((2, len(own)), bool))
            stops = batch.end(self.relation.target, values, nullable=True)
            batch.send(self.relation, starts, stops, np.ones(len(own), np.float32), numbers[own])
        return [batch]


@dataclass(frozen=True, eq=False)
class SentEdges:
    """What one table or link has left in ``post``."""

    origin: EdgeTable | LinkColumns
    post: Partitions
    batches: list[Batch]

    @classmethod
    def of(
        cls, origin: EdgeTable | LinkColumns, tabled: frozenset[str], count: int, workers: Workers
    ) -> Self:
        def sent(named: frozenset[str]) -> tuple[Partitions, list[Batch]]:
            post = Partitions(workers.new_folder(), count)
            task = partial(origin.spread, partial(Batch, post, tabled=tabled, named=named))
            found = workers.map(f"Reading the edges of {origin.source.parts.source}", task, origin.tasks)
            return post, [batch for batches in found for batch in batches]

        post, batches = sent(frozenset())
        named = frozenset(name for batch in batches for name in batch.named)
        if any(batch.doubted & named for batch in batches):  # the whole column shows that NA is Namibia
            shutil.rmtree(post.folder, ignore_errors=True)
            post, batches = sent(named)
        return cls(origin, post, batches)

    def by_relation(self) -> dict[RelationName, list[Sent]]:
        """In the natural order of the types, as in one process."""
        found: dict[RelationName, list[Sent]] = {}
        for sent in (each for batch in self.batches for each in batch.sent):
            found.setdefault(sent.relation, []).append(sent)
        if isinstance(self.origin, EdgeTable) and self.origin.type:
            cut = len(self.origin.prefix)
            return dict(sorted(found.items(), key=lambda pair: natural_order(pair[0].name[cut:])))
        return found


def edge_origins(
    columns: Columns, edges: Mapping[str, Source], nodes: Mapping[str, PartitionedNodes], several: bool
) -> list[EdgeTable | LinkColumns]:
    """``edges`` go by the names of their relations. ``several`` is as for ``edge_rows``."""
    origins: list[EdgeTable | LinkColumns] = [
        EdgeTable.of(edges[ends.spec.name], ends, several) for ends in columns.edges
    ]
    for link in columns.declared.links:
        if any(column.table.role != "nodes" for column in link.columns):
            raise InputError(
                f"--scheduler can't serve the link {link.name!r}, which is not in a table of --nodes. Move "
                "its column there."
            )
        relation = RelationName(link.name, link.source, link.target)
        origins.append(LinkColumns(nodes[link.source], relation, [column.name for column in link.columns]))
    return origins


def _settle(partitions: Partitions, files: list[tuple[Partitions, File]], partition: int) -> int:
    batches = [batch for post, (what, at) in files for batch in post.received(what, [at], partition)]
    keys, model_keys = (
        np.concatenate([np.empty(0, np.int64), *(batch[name].to_numpy() for batch in batches)])
        for name in ("key", "id")
    )
    keys, firsts = np.unique(keys, return_index=True)
    save_keys(partitions, partition, keys, model_keys[firsts], np.zeros(len(keys), np.int64))
    return len(keys)


def implied_kind(kind: str, sent: list[SentEdges], partitions: Partitions, workers: Workers) -> int:
    """Files the keys of a kind without a table, whose nodes are those that edges name. Returns how many."""
    files = [
        (each.post, file) for each in sent for batch in each.batches for of, file in batch.ids if of == kind
    ]
    return sum(workers.map(f"Listing {kind}", partial(_settle, partitions, files), partitions.count))
