"""Features for a graph that has none: where each node sits in the graph, and how well linked it is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.graph import Block, Graph
from pyro_gsnn.graph.completion import completed, completed_counts
from pyro_gsnn.graph.iterations import leading_subspace
from pyro_gsnn.graph.normalise import unit_length_rows

_WIDTH = 32  # eigenvectors; each costs a column in every product
_POWER_STEPS = 6  # a graph's leading eigenvalues lie close together, so 24 products are needed
_PRODUCTS_A_STEP = 4  # orthogonalising costs more than a product, and float32 bears this many without it
_EXTENSION_STEPS = 8  # how many hops from the fit's nodes a new node can get a position


def is_structural(blocks: tuple[Block, ...]) -> bool:
    """Whether these features were made from the edges, and so are scaled already."""
    return any(block.kind == "structure" for block in blocks)


def _spectral_positions(graph: Graph) -> np.ndarray:
    """Leading eigenvectors of the regularised adjacency (Qin and Rohe 2013), by subspace iteration."""
    degrees = np.asarray(graph.adjacency.sum(axis=1))
    factors = (degrees + max(degrees.mean(), 1e-12))[:, None] ** -0.5

    def smooth(block: np.ndarray) -> np.ndarray:
        return factors * (graph.adjacency @ (factors * block))

    def shifted(block: Tensor) -> Tensor:
        values = block.numpy()
        for _ in range(_PRODUCTS_A_STEP):
            values = smooth(values) + 0.5 * values  # the shift favours communities over bipartite structure
        return torch.from_numpy(values)

    shape = graph.num_nodes, min(_WIDTH, graph.num_nodes)
    start = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    basis = leading_subspace(shifted, torch.from_numpy(start), _POWER_STEPS).numpy()
    values, rotation = np.linalg.eigh(basis.T @ smooth(basis))
    positions = basis @ (rotation * np.maximum(values, 0) ** 2)
    positions[degrees == 0] = 0
    return np.asarray(unit_length_rows(positions), dtype=np.float32)


def degree_feature(edge_counts: np.ndarray) -> np.ndarray:
    """(nodes, 1) on the scale of a position's coordinates."""
    return (np.log1p(edge_counts[:, None]) / 10).astype(np.float32)


@dataclass(frozen=True, eq=False)
class StructuralFeatures:
    """A spectral position for each node, plus its degree.

    Eigenvectors of two graphs aren't aligned, so the fitted positions are kept under hashes of the node
    ids, and a node that joins later takes the mean position of its neighbours. A fit on a cluster has the
    degree alone, since its client can't hold a position for every node.
    """

    keys: np.ndarray
    positions: np.ndarray

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        if graph.remote_edges:
            return cls(np.empty(0, np.int64), np.empty((0, 0), np.float32))
        keys = graph.keys
        order = np.argsort(keys)
        return cls(keys[order], _spectral_positions(graph)[order])

    @property
    def has_positions(self) -> bool:
        return len(self.keys) > 0

    def added_to(self, graph: Graph) -> Graph:
        features = self.transform(graph)
        return graph.replace(features=features, blocks=[Block("position", "structure", 0, features.shape[1])])

    def transform(self, graph: Graph) -> np.ndarray:
        if not self.has_positions:
            return degree_feature(Aggregator.of(graph, torch.device("cpu")).total_edge_counts())
        keys = graph.keys
        slots = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        new = np.flatnonzero(self.keys[slots] != keys)
        positions = self.positions[slots]
        positions[new] = 0
        edges, new_keys = graph.adjacency[new], keys[new]
        for _ in range(_EXTENSION_STEPS):
            sums = completed(torch.from_numpy(edges @ positions), new_keys)
            positions[new] = unit_length_rows(sums.numpy())
        edge_counts = completed_counts(np.diff(graph.adjacency.indptr), keys)
        return np.hstack([positions, degree_feature(edge_counts)], dtype=np.float32)
