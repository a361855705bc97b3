"""Rows of the diffusion, estimated without bias by random walks: the cost doesn't grow with the graph."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.backbones.diffusion.operator import Diffusion, hop_weights
from pyro_gsnn.graph.sparse import SparseMatrix

WALKS_A_NODE = 8
"""In a training step."""


class Walker:
    """S^k[v, u] is sqrt(d_v / d_u) times the chance that k steps from v end at u."""

    def __init__(self, diffusion: Diffusion, walks: int) -> None:
        graph = diffusion.graph
        self.walks, self.hops = walks, diffusion.hops
        self._indptr, self._indices = graph.indptr, graph.indices
        self._root_degrees = diffusion.degrees[:, 0].sqrt()
        self._cumulative = graph.values.new_zeros(len(graph.values) + 1, dtype=torch.float64)
        torch.cumsum(graph.values, 0, dtype=torch.float64, out=self._cumulative[1:])

    def _step(self, nodes: Tensor) -> Tensor:
        first, past = self._indptr[nodes], self._indptr[nodes + 1]
        share = torch.rand(nodes.shape, dtype=torch.float64, device=nodes.device)
        point = self._cumulative[first].lerp_(self._cumulative[past], share)
        entry = torch.searchsorted(self._cumulative, point, right=True) - 1
        return self._indices[entry.clamp_max_(past - 1)].long()

    def ends(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For k = 0 ... K, where the walks stand and what each counts for, both (rows, walks)."""
        nodes = rows[:, None].expand(-1, self.walks).contiguous()
        start = self._root_degrees[nodes] / self.walks
        for hop in range(self.hops + 1):
            nodes = self._step(nodes) if hop else nodes
            yield nodes, start / self._root_degrees[nodes]

    def powers(self, values: Tensor, rows: Tensor) -> Iterator[Tensor]:
        """An estimate of ``Diffusion.powers``."""
        for nodes, weights in self.ends(rows):
            yield embedding_bag(nodes, values, per_sample_weights=weights, mode="sum")


class SampledRows:
    """One set of walks from ``rows``, as an operator on the nodes that they reached, ``sources``."""

    def __init__(self, walker: Walker, rows: Tensor) -> None:
        nodes, self._weights = (torch.stack(part, dim=1) for part in zip(*walker.ends(rows), strict=True))
        self._pattern, self.sources = SparseMatrix.of_bags(nodes.flatten(1), self._weights)

    def __call__(self, parameters: Filter) -> SparseMatrix:
        """Only depth and band are read: the edges' weights are those that the walks were drawn with."""
        by_hop = hop_weights(parameters, self._weights.shape[1] - 1)
        return self._pattern.with_values((self._weights * by_hop[:, None]).flatten())
