"""One step's edges as blocks of a sparse matrix, one for each pair of partitions, and means over it."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.graph.normalise import unit_sum_rows


@dataclass(frozen=True)
class Blocks:
    """``files`` has, for each partition of the kind where the step starts, its rows of the matrix."""

    files: Partitions

    def save(self, partition: int, links: sp.csr_array, starts: np.ndarray) -> None:
        """``starts`` are the first columns of the partitions of the kind where the step ends."""
        self.files.save("degrees", partition, np.stack([np.diff(links.indptr), links.sum(axis=1)], axis=1))
        means = unit_sum_rows(links).tocoo()  # type: ignore[union-attr]
        blocks = (np.searchsorted(starts, means.col, side="right") - 1).astype(np.int16)
        order = np.argsort(blocks, kind="stable")
        ends = np.stack([means.row, means.col - starts[blocks]]).astype(np.int32)
        self.files.save("ends", partition, ends[:, order])
        self.files.save("weights", partition, means.data[order])
        self.files.save("sizes", partition, np.bincount(blocks, minlength=self.files.count))

    def degrees(self, partition: int) -> np.ndarray:
        """(nodes, 2) the number of edges, and their total weight."""
        return self.files.load("degrees", partition)

    def mean(self, arrays: Partitions, what: str, partition: int, power: int = 1) -> np.ndarray:
        """Of the ``arrays`` filed as ``what``, for one partition's nodes; 0 for a node without an edge.

        Each edge counts by its share of the node's weight, to this ``power``.
        """
        ends, weights, sizes = (self.files.load(name, partition) for name in ("ends", "weights", "sizes"))
        total = torch.zeros(len(self.degrees(partition)), arrays.load(what, partition).shape[1], device="cpu")
        for other, stop in zip(np.flatnonzero(sizes).tolist(), np.cumsum(sizes)[sizes > 0], strict=True):
            span, values = slice(stop - sizes[other], stop), torch.from_numpy(arrays.load(what, other))
            block = torch.sparse_coo_tensor(
                torch.from_numpy(ends[:, span].astype(np.int64)),
                torch.from_numpy(weights[span] ** power),
                (len(total), len(values)),
                check_invariants=False,
                is_coalesced=True,
            )
            torch.addmm(total, block, values, out=total)
        return total.numpy()
