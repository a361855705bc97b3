"""Training labels spread along the edges."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.backbones.diffusion.operator import Diffusion

_FAINT = 1e-7


def spread_votes(
    candidates: CandidateEdges, parameters: Filter, hops: int, rows: Tensor, labels: Tensor
) -> Tensor:
    """Each class's share of the one-hot ``labels`` at ``rows`` that reach a node; even if none does."""
    one = torch.ones_like(parameters.depth)
    sources = labels.new_zeros(candidates.given.shape[0], labels.shape[1]).index_copy_(0, rows, labels)
    arrived = (Diffusion(candidates, parameters._replace(depth=one), hops) @ sources).add_(_FAINT)
    return arrived.div_(arrived.sum(1, keepdim=True))
