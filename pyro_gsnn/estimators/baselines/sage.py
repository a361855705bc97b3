"""GraphSAGE (Hamilton et al. 2017) with the mean aggregator."""

import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import GraphSAGEOptions
from pyro_gsnn.estimators.baselines.field import Field, receptive_field
from pyro_gsnn.estimators.baselines.network import NetworkClassifier, Objective, cross_entropy, glorot
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.nn.functional import drop_features, dropout


class NeighbourSampler:
    """Draws, for each row of a mean operator, ``fanout`` neighbours with replacement and by weight."""

    def __init__(self, means: SparseMatrix, fanout: int) -> None:
        self.means, self.fanout = means, fanout
        indptr = means.indptr.long()
        linked = indptr.diff() > 0
        self._first, self._last = indptr[:-1][linked, None], indptr[1:][linked, None] - 1
        self._cumulative = nn.functional.pad(means.values.double().cumsum(0), (1, 0))

    def draw(self) -> SparseMatrix:
        """The operator that averages one draw."""
        low, high = self._cumulative[self._first], self._cumulative[self._last + 1]
        points = low + (high - low) * torch.rand(len(low), self.fanout, device=low.device)
        chosen = (torch.searchsorted(self._cumulative, points) - 1).clamp(self._first, self._last)
        counts = torch.bincount(chosen.ravel(), minlength=len(self.means.values))
        return self.means.with_values(counts / self.fanout)


class SageNetwork(nn.Module):
    """Each layer joins a node's own projection to its neighbours' mean one, each ``hidden`` wide."""

    def __init__(self, features: int, hidden: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.own = nn.ParameterList([glorot(features, hidden), glorot(2 * hidden, hidden)])
        self.neighbours = nn.ParameterList([glorot(features, hidden), glorot(2 * hidden, hidden)])
        self.output, self.bias = glorot(2 * hidden, classes), nn.Parameter(torch.zeros(classes))

    def forward(self, field: Field) -> Tensor:
        first, second = field.operators
        x = drop_features(field.features, self.dropout, self.training)
        hidden = torch.cat([(x @ self.own[0])[: first.shape[0]], first @ (x @ self.neighbours[0])], 1)
        hidden = dropout(hidden.relu(), self.dropout, self.training)
        own, around = hidden[: second.shape[0]], second @ hidden
        joined = torch.cat([own @ self.own[1], around @ self.neighbours[1]], 1)
        return nn.functional.normalize(joined) @ self.output + self.bias


class GraphSAGE(NetworkClassifier[GraphSAGEOptions]):
    """Trains on sampled neighbourhoods; validates and predicts with exact neighbour means."""

    name = "sage"
    options_type = GraphSAGEOptions

    def _build(self) -> nn.Module:
        return SageNetwork(self.num_features_, self.options.hidden, len(self.classes_), self.options.dropout)

    def _operator(self, adjacency: sp.csr_array) -> sp.csr_array:
        return unit_sum_rows(adjacency)

    def _objective(self, graph: Graph, features: Features, operator: sp.csr_array | None) -> Objective:
        nodes, labels = self._labelled(graph, "train")
        field = receptive_field(features, operator, nodes, self.device_)
        fanouts = self.options.first_fanout, self.options.second_fanout
        samplers = list(map(NeighbourSampler, field.operators, fanouts))

        def loss(_: int) -> Tensor:
            sampled = Field(field.features, tuple(sampler.draw() for sampler in samplers))
            return cross_entropy(self.network_(sampled), labels)

        return loss
