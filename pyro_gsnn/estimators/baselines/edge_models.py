"""G3NN's models of the edges given features and labels.

Each returns the mean negative log-likelihood of an edge plus that of a uniformly drawn pair as a non-edge.
``beliefs`` holds a probability vector over the classes for each node.
"""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pyro_gsnn.estimators.baselines.network import glorot
from pyro_gsnn.graph.sparse import Operand, SparseMatrix
from pyro_gsnn.nn.functional import drop_features

_LATENT_SIZE = 2  # as in the authors' program


class Edges:
    """The directed edges, with weights that sum to 1."""

    def __init__(self, adjacency: sp.csr_array, device: torch.device) -> None:
        total = float(adjacency.data.sum(dtype=np.float64)) or 1.0
        self.shares = SparseMatrix(adjacency / total, device, symmetric=True)
        self.sources = torch.repeat_interleave(self.shares.indptr.diff().long())
        self.targets = self.shares.indices.long()


class LatentSpace(nn.Module):
    """A logistic model of a pair's two embedded feature rows and two labels."""

    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.embedding, self.shift = glorot(features, _LATENT_SIZE), nn.Parameter(torch.zeros(_LATENT_SIZE))
        self.weight, self.bias = glorot(2, _LATENT_SIZE + classes), nn.Parameter(torch.zeros(()))

    def forward(self, features: Operand, beliefs: Tensor, edges: Edges) -> Tensor:
        embedded = drop_features(features, self.dropout, self.training) @ self.embedding + self.shift
        # The logit is a term in one end plus a term in the other.
        as_source, as_target = self.weight @ torch.cat([embedded.relu(), beliefs], 1).T + self.bias / 2
        drawn = torch.randint(len(beliefs), (2, max(len(edges.sources), 1)), device=beliefs.device)
        of_edges = as_source.gather(0, edges.sources) + as_target.gather(0, edges.targets)
        of_pairs = as_source.gather(0, drawn[0]) + as_target.gather(0, drawn[1])
        return softplus(-of_edges) @ edges.shares.values + softplus(of_pairs).mean()


class StochasticBlocks(nn.Module):
    """Fixed chances of an edge within and across classes. Terms that no label changes are left out."""

    def __init__(self, within: float, cross: float) -> None:
        super().__init__()
        self.edge_gain, self.pair_gain = math.log(within / cross), math.log((1 - within) / (1 - cross))

    def forward(self, features: Operand, beliefs: Tensor, edges: Edges) -> Tensor:
        agree_on_edges = (beliefs * (edges.shares @ beliefs)).sum()
        # The mean over all pairs has this closed form, so none need be drawn.
        agree_on_pairs = beliefs.mean(0).square().sum()
        return -(self.edge_gain * agree_on_edges + self.pair_gain * agree_on_pairs)
