"""The part of a large graph that lies around a few nodes, found without visiting the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.growth import rebuilt
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.graph.normalise import unit_sum_rows

_HOPS = 10  # the longest diffusion of the default model
_DAMPING = 0.85  # PageRank's usual value


def _heaviest(mass: sp.csr_array, count: int) -> sp.csr_array:
    if mass.nnz <= count:
        return mass
    kept = np.argpartition(-mass.data, count)[:count]
    return sp.csr_array((mass.data[kept], mass.indices[kept], [0, count]), shape=mass.shape)


def nearest_by_pagerank(steps: sp.csr_array, starts: np.ndarray, count: int) -> np.ndarray:
    """The sorted rows of the ``starts``, and of up to ``count`` nodes of most personalised PageRank.

    ``steps`` has a walk's transition probabilities. Only the heaviest nodes of each hop push their mass on.
    """
    shares = np.ones(len(starts), np.float32)
    mass = sp.csr_array((shares, (np.zeros_like(starts), starts)), shape=(1, steps.shape[0]))
    mass.indices, mass.indptr = (part.astype(steps.indices.dtype) for part in (mass.indices, mass.indptr))
    hops = [mass]
    for _ in range(_HOPS):
        hops.append(_heaviest(hops[-1] @ steps, count) * _DAMPING)
    rows, places = np.unique(np.concatenate([hop.indices for hop in hops]), return_inverse=True)
    total = np.bincount(places, np.concatenate([hop.data for hop in hops]))
    return np.union1d(starts, rows[np.argsort(-total, kind="stable")[:count]])


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A graph, prepared so that a part costs only its own size.

    Attributes:
        steps: a walk's transition probabilities over the nodes of all kinds, the graph's own first.
        ids: each kind's.
    """

    graph: Graph
    steps: sp.csr_array
    ids: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph, unit_sum_rows(merged_adjacency(graph)), {k.name: k.ids for k in graph.kinds})

    def around(self, starts: Mapping[str, list[int]], count: int) -> Graph:
        """The graph on the ``starts``, which are rows by kind, and on about ``count`` nodes near them."""
        kinds = self.graph.kinds
        firsts = np.cumsum([0, *(kind.size for kind in kinds)])
        merged = [
            first + row for kind, first in zip(kinds, firsts, strict=False) for row in starts[kind.name]
        ]
        near = nearest_by_pagerank(self.steps, np.array(merged, np.int64), count)
        if not (near < firsts[1]).any():
            near = np.union1d([0], near)  # a Graph needs a node of its own kind
        parts = np.split(near, np.searchsorted(near, firsts[1:-1]))
        rows = {kind.name: part - first for kind, part, first in zip(kinds, parts, firsts, strict=False)}
        kept = [
            replace(
                kind,
                size=len(rows[kind.name]),
                features=None if kind.features is None else kind.features[rows[kind.name]],
                node_ids=self.ids[kind.name][rows[kind.name]],
            )
            for kind in kinds
        ]
        relations = (
            replace(each, edges=each.edges[rows[each.source]][:, rows[each.target]])
            for each in self.graph.relations
        )
        return rebuilt(self.graph, kept, relations)
