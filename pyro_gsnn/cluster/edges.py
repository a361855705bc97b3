"""The edges as blocks of a sparse matrix, one for each pair of partitions, and the mean over a step."""

import shutil
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from pyro_gsnn.cluster.inputs import Inputs
from pyro_gsnn.cluster.partitions import Partitions, keys_of, places_in
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.edges.weights import read_weights
from pyro_gsnn.data.tables.ids import id_cells, too_many_unknown
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Events
from pyro_gsnn.graph.normalise import unit_sum_rows

_SENT = pa.schema(
    {"near": pa.int64(), "far": pa.int64(), "weight": pa.float32(), "number": pa.int64(), "back": pa.bool_()}
)
_NOTES = {
    "loops": "Dropped {:,} self-loop(s).",
    "weightless": "Dropped {:,} edge(s) of weight 0.",
    "duplicates": "Merged {:,} duplicate edge(s).",
}


def _spread(inputs: Inputs, partitions: Partitions, piece: int) -> tuple[list[int], Counter[str]]:
    """Each edge goes to the partitions of both its ends. Returns the first rows of the batches."""
    source, batches, counts = inputs.edges, [], Counter[str]()
    for numbers, rows in source.parts.batches(
        source.parts.pieces(source.rows_a_batch)[piece], source.rows_a_batch
    ):
        table = source.parts.table("edges", numbers, rows)
        starts, stops = (keys_of(id_cells(table.require(name, "An end"))) for name in inputs.ends)
        weights = np.ones(len(table), np.float32)
        if inputs.weight:
            weights = read_weights(table.require(inputs.weight, "--weight-column"))
        loops = starts == stops
        keep = ~loops & (weights > 0)
        counts.update(loops=int(loops.sum()), weightless=int((~loops & ~keep).sum()))
        near, far = np.append(starts[keep], stops[keep]), np.append(stops[keep], starts[keep])
        rest = np.tile(weights[keep], 2), np.tile(numbers[keep], 2), np.arange(len(near)) >= keep.sum()
        partitions.send("edge rows", numbers[0], pa.table([near, far, *rest], _SENT), near)
        batches.append(int(numbers[0]))
    return batches, counts


def _link(
    partitions: Partitions, batches: list[int], weighted: bool, partition: int
) -> tuple[Counter[str], list[int], float]:
    """Files the partition's rows. Returns counts, its first edge to an unknown node, and its total weight."""
    received = pa.Table.from_batches(partitions.received("edge rows", batches, partition), _SENT)
    near, far, weights, numbers, back = (column.to_numpy() for column in received.columns)
    del received
    size = len(own := partitions.load("keys", partition))
    rows, columns, starts = places_in(own, near), np.full(len(far), -1), [0]
    for other, members in enumerate(partitions.members(far)):
        places = places_in(keys := partitions.load("keys", other), far[members])
        columns[members] = np.where(places < 0, -1, places + starts[-1])
        starts.append(starts[-1] + len(keys))
    known = (rows >= 0) & (columns >= 0)
    lost = numbers[~known & ~back]
    del near, far, numbers
    out, into = (
        Events(rows[way], columns[way], (size, starts[-1]), weights[way] if weighted else None).matrix()
        for way in (known & ~back, known & back)
    )
    counts = Counter(duplicates=int((known & ~back).sum()) - out.nnz, unknown=len(lost))
    links = out.maximum(into)  # as in one process, a pair that is linked both ways keeps the larger weight
    del rows, columns, out, into
    degrees = np.stack([np.diff(links.indptr), links.sum(axis=1)], axis=1)
    counts.update(ends=links.nnz, isolated=int((degrees[:, 0] == 0).sum()))
    partitions.save("degrees", partition, degrees)
    means = unit_sum_rows(links).tocoo()  # type: ignore[union-attr]
    blocks = (np.searchsorted(starts, means.col, side="right") - 1).astype(np.int16)
    order = np.argsort(blocks, kind="stable")
    ends = np.stack([means.row, means.col - np.array(starts)[blocks]]).astype(np.int32)
    partitions.save("block ends", partition, ends[:, order])
    partitions.save("block weights", partition, means.data[order])
    partitions.save("block sizes", partition, np.bincount(blocks, minlength=partitions.count))
    return counts, np.sort(lost)[:1].tolist(), float(links.data.sum(dtype=np.float64))


def neighbour_mean(partitions: Partitions, what: str, partition: int) -> np.ndarray:
    """Of the arrays filed as ``what``, for one partition's nodes; 0 for a node without an edge."""
    ends, weights, sizes = (
        partitions.load(f"block {name}", partition) for name in ("ends", "weights", "sizes")
    )
    total = torch.zeros(partitions.load(what, partition).shape, device="cpu")
    for other, stop in zip(np.flatnonzero(sizes).tolist(), np.cumsum(sizes)[sizes > 0], strict=True):
        span, values = slice(stop - sizes[other], stop), torch.from_numpy(partitions.load(what, other))
        block = torch.sparse_coo_tensor(
            torch.from_numpy(ends[:, span].astype(np.int64)),
            torch.from_numpy(weights[span]),
            (len(total), len(values)),
            check_invariants=False,
            is_coalesced=True,
        )
        torch.addmm(total, block, values, out=total)
    return total.numpy()


@dataclass(frozen=True, eq=False)
class PartitionedEdges:
    """What making the blocks showed: linked ``pairs``, ``isolated`` nodes, and what was dropped."""

    pairs: int
    isolated: int
    mean_weight: float
    reading: Reading

    @classmethod
    def build(cls, inputs: Inputs, partitions: Partitions, workers: Workers) -> Self:
        """Once the nodes' keys are filed."""
        parts = inputs.edges.parts
        pieces = len(parts.pieces(inputs.edges.rows_a_batch))
        sent = workers.map("Reading the edges", partial(_spread, inputs, partitions), pieces)
        batches = [first for firsts, _ in sent for first in firsts]
        task = partial(_link, partitions, batches, inputs.weight is not None)
        linked = workers.map("Linking the partitions", task, partitions.count)
        shutil.rmtree(partitions.folder / "edge rows", ignore_errors=True)
        counts = sum([*(each for _, each in sent), *(each for each, _, _ in linked)], Counter[str]())
        reading = Reading(notes=[note.format(counts[name]) for name, note in _NOTES.items() if counts[name]])
        if unknown := counts["unknown"]:
            found = (
                f"{unknown:,} of {len(parts):,} edges in {parts.source} name a node that "
                f"{inputs.nodes.parts.source} lacks, first on "
                f"{parts.locate(min(number for _, lost, _ in linked for number in lost))}"
            )
            if inputs.options.unknown_nodes == "auto" and too_many_unknown(unknown, len(parts)):
                raise InputError(
                    f"{found}. Ids are compared as text. Check --id-column, --source-column and "
                    "--target-column; if the ids are right, give --unknown-nodes drop."
                )
            reading.warnings.append(f"{found}. They were dropped.")
        mean_weight = sum(weight for _, _, weight in linked) / counts["ends"] if counts["ends"] else 1.0
        return cls(counts["ends"] // 2, counts["isolated"], mean_weight, reading)
