"""Training labels spread along the edges."""

import torch
from torch import Tensor

from pyro_gsnn.nn.dials import Dials
from pyro_gsnn.nn.diffusion import Diffusion
from pyro_gsnn.nn.links import Links

_FAINT = 1e-7


def spread_votes(links: Links, dials: Dials, hops: int, rows: Tensor, labels: Tensor) -> Tensor:
    """Each class's share of the one-hot ``labels`` at ``rows`` that reach a node; even if none does."""
    one = torch.ones_like(dials.depth)
    sources = labels.new_zeros(links.given.shape[0], labels.shape[1]).index_copy_(0, rows, labels)
    arrived = (Diffusion(links, dials._replace(depth=one), hops) @ sources).add_(_FAINT)
    return arrived.div_(arrived.sum(1, keepdim=True))
