"""The classes' shares for a pool without the diffusion member, which would otherwise estimate them."""

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.shares import estimate_shares, stated_shares
from pyro_gsnn.backbones.pool.members import Members, prior_weights
from pyro_gsnn.backbones.pool.sparse import Bag
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly

_NODES_ASKED = 5000  # they fix a share to under a hundredth


def mean_target(
    graph: Graph,
    data: TrainingSet,
    members: Members,
    held_out: list[Tensor],
    found: list[Bag],
    stated: dict[str, float],
) -> Tensor:
    """Over all nodes. Labels that were picked evenly by class don't tell it, so the members are asked."""
    if stated:
        return stated_shares(stated, graph, data.mean.device).mean
    if graph.task != "class" or not len(held_out[0]):
        return data.mean
    if not picked_evenly(np.bincount(graph.labels[data.nodes], minlength=graph.num_classes)):
        return data.mean
    weights = prior_weights(members.names, data.mean.device)
    logits, truth = _pooled(weights, held_out), data.targets[torch.cat([fit.held_out for fit in data.fits])]
    # EM overshoots on logits that are too timid, so they get the factor that suits the held-out labels.
    factors = torch.logspace(-2, 2, 17, base=2, device=weights.device)
    factor = factors[((factors[:, None, None] * logits).log_softmax(-1) * truth).sum((1, 2)).argmax()]
    chance, right = 1 / graph.num_classes, float((logits.argmax(1) == truth.argmax(1)).float().mean())
    asked = torch.randperm(graph.num_nodes, device="cpu")[:_NODES_ASKED].tolist()
    on_asked = _pooled(weights, members(data.table, asked, found, data.likelihood))
    return estimate_shares(graph, factor * on_asked, skill=max(right - chance, 0) / (1 - chance)).mean


def _pooled(weights: Tensor, evidence: list[Tensor]) -> Tensor:
    return torch.tensordot(weights, torch.stack(evidence), dims=1)
