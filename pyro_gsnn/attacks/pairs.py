"""A graph whose pairs can be flipped, wholly or in part. The pair i < j is the number i N + j."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.graph.sparse import SparseMatrix

NO_PAIRS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Propagation:
    """S = D^-1/2 (A + I) D^-1/2 in scipy and on the device, and the diagonal of D."""

    matrix: sp.csr_array
    operator: SparseMatrix
    degrees: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.operator @ dense


class FlippableGraph:
    """A(s) = A + change * s. Flipping an edge removes its weight; a new edge gets the mean weight."""

    def __init__(self, adjacency: sp.csr_array) -> None:
        self.num_nodes = adjacency.shape[0]
        self._adjacency = adjacency
        upper = sp.triu(adjacency, format="csr").tocoo()
        self.edges = upper.row.astype(np.int64) * self.num_nodes + upper.col  # sorted, as CSR is
        self._weights = upper.data.astype(np.float64)
        self._unit = self._weights.mean() if len(self.edges) else 1.0

    def ends(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(pairs, self.num_nodes)

    def changes(self, pairs: np.ndarray) -> np.ndarray:
        """What a flip adds to each pair's entry, in mean weights: 1 - 2 A_ij on an unweighted graph."""
        slots = np.searchsorted(self.edges, pairs)
        linked = np.append(self.edges, -1)[slots] == pairs
        changes = np.ones(len(pairs))
        changes[linked] = -self._weights[slots[linked]] / self._unit
        return changes

    def _symmetric(self, pairs: np.ndarray, values: np.ndarray) -> sp.csr_array:
        upper = sp.csr_array((values, self.ends(pairs)), shape=self._adjacency.shape)
        return upper + upper.T

    def flipped(self, pairs: np.ndarray) -> sp.csr_array:
        """The adjacency after these distinct flips. Other edges keep their weights exactly."""
        kept, added = ~np.isin(self.edges, pairs), np.setdiff1d(pairs, self.edges)
        weights = np.append(self._weights[kept], np.full(len(added), self._unit))
        return self._symmetric(np.append(self.edges[kept], added), weights)

    def propagation(self, pairs: np.ndarray, like: Tensor, amounts: np.ndarray | float = 1) -> Propagation:
        """S of the graph with ``pairs`` flipped by ``amounts``, with the type and device of ``like``."""
        values = np.append(self._weights / self._unit, self.changes(pairs) * amounts)
        looped = self._symmetric(np.append(self.edges, pairs), values) + sp.eye_array(self.num_nodes)
        matrix = sp.csr_array(looped)
        degrees = matrix.sum(axis=1)
        matrix.data /= np.sqrt(np.repeat(degrees, np.diff(matrix.indptr)) * degrees[matrix.indices])
        operator = SparseMatrix(matrix, like.device, symmetric=True, dtype=like.dtype)
        return Propagation(matrix, operator, torch.from_numpy(degrees).to(like))
