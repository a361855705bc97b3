"""Training labels spread along the edges."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.backbones.diffusion.operator import Diffusion
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.rows import as_index

_FAINT = 1e-7  # where no label arrives, all classes are then equally likely


def spread_votes(
    candidates: CandidateEdges, parameters: Filter, hops: int, rows: Tensor, labels: Tensor
) -> Tensor:
    """Each class's share of the one-hot ``labels`` at ``rows`` that reach a node; even if none does."""
    one = torch.ones_like(parameters.depth)
    sources = labels.new_zeros(candidates.given.shape[0], labels.shape[1]).index_copy_(0, rows, labels)
    arrived = (Diffusion(candidates, parameters._replace(depth=one), hops) @ sources).add_(_FAINT)
    return arrived.div_(arrived.sum(1, keepdim=True))


def votes_of(
    candidates: CandidateEdges, parameters: Filter, hops: int, graph: Graph, training_nodes: np.ndarray
) -> Tensor:
    """``spread_votes`` for these nodes' labels."""
    rows, labels = (
        torch.tensor(part, device=candidates.loop.device)
        for part in (training_nodes, graph.labels[training_nodes])
    )
    return spread_votes(candidates, parameters, hops, rows, one_hot(labels, graph.num_classes).float())


def cross_fitted_votes(
    candidates: CandidateEdges, parameters: Filter, hops: int, graph: Graph, folds: list[np.ndarray]
) -> Tensor:
    """Spread labels for all nodes. A training node gets those of the other folds, or none if in no fold."""
    train = graph.known_split.train
    votes = votes_of(candidates, parameters, hops, graph, train)
    votes[as_index(train, votes.device)] = 1 / graph.num_classes
    for fold in folds:
        rows = as_index(fold, votes.device)
        votes[rows] = votes_of(candidates, parameters, hops, graph, np.setdiff1d(train, fold))[rows]
    return votes
