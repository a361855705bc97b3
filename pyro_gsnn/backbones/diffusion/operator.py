"""The weighted sum of S^0 ... S^K on the graph that one z believes in."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.graph.completion import completed, of_whole
from pyro_gsnn.graph.iterations import power_series

_FLOATS_AT_ONCE = 2**26  # 256 MB; larger inputs are diffused in blocks of columns
_COLUMNS_AT_ONCE = 32  # wide enough for fast sparse products
_BAND_CENTRE = 2.5  # the mean of the Poisson weights, which so favour the second and third hops


def hop_weights(parameters: Filter, hops: int) -> Tensor:
    """In proportion to depth^k (2.5^k / k!)^band: geometric at band 0, and Poisson at 1."""
    hop = torch.arange(hops + 1, dtype=parameters.depth.dtype, device=parameters.depth.device)
    bell = hop * math.log(_BAND_CENTRE) - torch.lgamma(hop + 1)
    return (torch.xlogy(hop, parameters.depth) + parameters.band * bell).softmax(0)


class Diffusion:
    """A symmetric operator, applied with ``@``. With W the weighted graph, S^k = D^-1/2 (W D^-1)^k D^1/2."""

    def __init__(self, candidates: CandidateEdges, parameters: Filter, hops: int) -> None:
        self.graph, self._keys = candidates.weighted(parameters), candidates.keys
        self.degrees = candidates.row_sums(self.graph.values)[:, None]
        self.hops, self.weights = hops, hop_weights(parameters, hops)

    def __matmul__(self, values: Tensor) -> Tensor:
        if of_whole(values.numel()) <= _FLOATS_AT_ONCE:
            return _Symmetric.apply(self, values)
        # Each hop holds several copies of what it works on.
        return torch.cat(
            [_Symmetric.apply(self, part) for part in values.split(_COLUMNS_AT_ONCE, dim=1)], dim=1
        )

    def _apply(self, values: Tensor) -> Tensor:
        # Full-size factors, because broadcasting along a short last axis isn't vectorised.
        inverse = self.degrees.reciprocal().expand_as(values).contiguous()
        root = self.degrees.sqrt()
        start = (values * root).contiguous()

        def hop(total: Tensor) -> Tensor:
            return completed(self.graph @ total.mul_(inverse), self._keys)

        return power_series(hop, start, self.weights).div_(root)

    def powers(self, values: Tensor, rows: Tensor) -> Iterator[Tensor]:
        """These rows of S^k values, for k = 0 ... K."""
        root = self.degrees.sqrt()
        current = values / root
        for hop in range(len(self.weights)):
            if hop:
                current = (self.graph @ current).div_(self.degrees)
            yield current[rows] * root[rows]


class _Symmetric(torch.autograd.Function):
    """The backward pass is the forward pass, so no hop is stored."""

    @staticmethod
    def forward(ctx: Any, operator: Diffusion, values: Tensor) -> Tensor:
        ctx.operator = operator
        return operator._apply(values.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operator._apply(gradient)
