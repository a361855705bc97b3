"""Each relation's rows become the blocks of its steps, by the rules of one process."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.cluster.blocks import Blocks
from pyro_gsnn.cluster.edge_rows import MAYBE_NULL, SENT, File, RelationName, Sent, SentEdges
from pyro_gsnn.cluster.partitions import Partitions, places_in
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.ids import too_many_unknown
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Events

SHUFFLED = "shuffled "
"""Before "out" or "in": that way, once each edge was turned round at random."""
_NOTES = {
    "nulls": "{:,} row(s) of edges lack an end, and link nothing.",
    "loops": "Dropped {:,} self-loop(s).",
    "weightless": "Dropped {:,} edge(s) of weight 0.",
    "duplicates": "Merged {:,} duplicate edge(s).",
}


class _Placed(NamedTuple):
    """A partition's rows of a relation's matrix, or of its transpose.

    Attributes:
        starts: the first column of each partition.
        lost: the numbers of the rows that name an unknown node.
        rising: how many rows lead to a node that stands later in its table.
    """

    matrix: sp.csr_array
    starts: np.ndarray
    rows: int
    lost: np.ndarray
    rising: int


def _placed(rows: pa.Table, own: Partitions, other: Partitions, weighted: bool, partition: int) -> _Placed:
    """``own`` and ``other`` are the partitions of the kinds at the near and the far ends."""
    near, far, weights, numbers = (rows[name].to_numpy() for name in ("near", "far", "weight", "number"))
    size, own_numbers = len(keys := own.load("keys", partition)), own.load("numbers", partition)
    sources, targets, starts, rising = places_in(keys, near), np.full(len(far), -1), [0], 0
    for at, members in enumerate(other.members(far)):
        places = places_in(keys := other.load("keys", at), far[members])
        found = (places >= 0) & (sources[members] >= 0)
        members, places = members[found], places[found]
        targets[members] = places + starts[-1]
        rising += int((other.load("numbers", at)[places] > own_numbers[sources[members]]).sum())
        starts.append(starts[-1] + len(keys))
    known = targets >= 0
    events = Events(sources[known], targets[known], (size, starts[-1]), weights[known] if weighted else None)
    lost = numbers[~known & (numbers != MAYBE_NULL)]
    return _Placed(events.matrix(), np.array(starts), len(events), lost, rising)


def _turned(placed: _Placed, partition: int, is_transpose: bool) -> sp.csr_array:
    """The entries that a coin turns round. The partitions of both ends of an edge throw the same."""
    entries = placed.matrix.tocoo()
    ends = entries.row + placed.starts[partition], entries.col.astype(np.int64)
    source, target = ends[::-1] if is_transpose else ends
    heads = pd.util.hash_array(source * placed.starts[-1] + target) % 2 == 0
    return sp.csr_array((entries.data[heads], (entries.row[heads], entries.col[heads])), shape=entries.shape)


@dataclass(frozen=True, eq=False)
class PartitionedRelation:
    """One relation's sent rows, and what making its blocks showed.

    Attributes:
        kinds: the partitions of its source and of its target.
        post, files: where its rows were sent.
        home: where its blocks are filed.
        counts: of its rows and of its matrix's entries, by what became of them.
        weight: the total over those entries.
    """

    name: RelationName
    kinds: tuple[Partitions, Partitions]
    post: Partitions
    files: Sequence[File]
    weighted: bool
    home: Partitions
    counts: Counter[str] = field(default_factory=Counter)
    weight: float = 0.0
    _has_directions: list[bool] = field(default_factory=list)

    @property
    def is_within(self) -> bool:
        return self.name.source == self.name.target

    @property
    def pairs(self) -> int:
        return self.counts["entries"] // (2 if self.is_within else 1)

    @property
    def is_directed(self) -> bool:
        return self.counts["one way"] > 0

    @property
    def follows_row_order(self) -> bool:
        return self.counts["rising"] in (0, self.counts["known"])

    def blocks(self, way: str, workers: Workers | None = None) -> Blocks:
        """Few models read the direction within a kind, so the ``workers`` make those blocks on first use."""
        if self.is_within and not self.is_directed:  # every way is alike, and the rows are gone
            way = "both"
        if workers and self.is_within and way != "both" and not self._has_directions:
            workers.map(f"Directing {self.name.name}", self._direct, self.home.count)
            self._has_directions.append(True)
        return Blocks(replace(self.home, folder=self.home.folder / way))

    def _both_ways(self, partition: int) -> tuple[_Placed, _Placed]:
        received = (batch for what, at in self.files for batch in self.post.received(what, [at], partition))
        rows = pa.Table.from_batches(received, SENT)
        is_back = rows["back"].to_numpy()
        source, target = self.kinds
        return (
            _placed(rows.filter(~is_back), source, target, self.weighted, partition),
            _placed(rows.filter(is_back), target, source, self.weighted, partition),
        )

    def _link(self, partition: int) -> tuple[Counter[str], list[int], float]:
        """Files the usual ways. Returns counts, its first row with an unknown node, and its total weight."""
        out, into = self._both_ways(partition)
        counts = Counter(known=out.rows, duplicates=out.rows - out.matrix.nnz, rising=out.rising)
        if self.is_within:
            links = out.matrix.maximum(into.matrix)  # a pair that is linked both ways keeps the larger weight
            counts["one way"] = (out.matrix != into.matrix).nnz
            self.blocks("both").save(partition, links, out.starts)
        else:
            links = out.matrix
            self.blocks("out").save(partition, links, out.starts)
            self.blocks("in").save(partition, into.matrix, into.starts)
        counts.update(entries=links.nnz, unknown=len(out.lost))
        return counts, np.sort(out.lost)[:1].tolist(), float(links.data.sum(dtype=np.float64))

    def _direct(self, partition: int) -> None:
        out, into = self._both_ways(partition)
        were_out, were_in = _turned(out, partition, False), _turned(into, partition, True)
        ways = {
            "out": out.matrix,
            "in": into.matrix,
            f"{SHUFFLED}out": out.matrix - were_out + were_in,
            f"{SHUFFLED}in": into.matrix - were_in + were_out,
        }
        for way, links in ways.items():
            self.blocks(way).save(partition, links, out.starts)

    def linked(self, workers: Workers) -> tuple[Self, list[int]]:
        """With its usual blocks filed; and some rows that name an unknown node, the first among them."""
        found = workers.map(f"Linking {self.name.name}", self._link, self.home.count)
        counts = sum((each for each, _, _ in found), self.counts)
        linked = replace(self, counts=counts, weight=sum(weight for _, _, weight in found))
        if not linked.is_directed:
            for what, at in self.files:
                self.post.path(what, at).unlink()
        return linked, [number for _, lost, _ in found for number in lost]


def _report_unknown(
    sent: SentEdges, counts: Counter[str], first: int, strict: bool, reading: Reading
) -> None:
    parts, kinds = sent.origin.source.parts, " or ".join(map(repr, dict.fromkeys(sent.origin.relation[1:])))
    found = (
        f"{counts['unknown']:,} of {counts['rows']:,} edges in {parts.source} name a node that the table of "
        f"{kinds} lacks, first on {parts.locate(first)}"
    )
    if strict and too_many_unknown(counts["unknown"], counts["rows"]):
        raise InputError(
            f"{found}. Ids are compared as text. Check --id-column, --source-column and "
            "--target-column; if the ids are right, give --unknown-nodes drop."
        )
    reading.warnings.append(f"{found}. They were dropped.")


def link_relations(
    sent: Sequence[SentEdges],
    names: Sequence[RelationName],
    kinds: Mapping[str, Partitions],
    strict: bool,
    workers: Workers,
    reading: Reading,
) -> list[PartitionedRelation]:
    """The relations with these ``names``, once the keys of all ``kinds`` are filed.

    Args:
        strict: many rows with unknown nodes are refused.
    """

    def linked(
        name: RelationName, post: Partitions, parts: list[Sent], weighted: bool
    ) -> tuple[PartitionedRelation, list[int]]:
        ends, files = (kinds[name.source], kinds[name.target]), [part.file for part in parts]
        counts = sum((part.counts for part in parts), Counter[str]())
        home = replace(post, folder=workers.new_folder())
        return PartitionedRelation(name, ends, post, files, weighted, home, counts).linked(workers)

    found, total = {}, Counter[str]()
    for each in sent:
        counts, lost = Counter[str](), []
        for name, parts in each.by_relation().items():
            if name in names:
                found[name], numbers = linked(name, each.post, parts, each.origin.weight is not None)
                counts += found[name].counts
                lost += numbers
        if lost:
            _report_unknown(each, counts, min(lost), strict, reading)
        total += counts
    reading.notes += [note.format(total[name]) for name, note in _NOTES.items() if total[name]]
    if strangers := [name.name for each in sent for name in each.by_relation() if name not in names]:
        reading.warnings.append(
            f"The model has no relation {listed(strangers)}, so those edges count for nothing. Fit again to "
            "use them."
        )
    if absent := [name for name in names if name not in found]:
        reading.warnings.append(
            f"The model was fitted with edges of {listed([each.name for each in absent])}, but these tables "
            "have none."
        )
    found |= {name: linked(name, kinds[name.source], [], False)[0] for name in absent}
    return [found[name] for name in names]
