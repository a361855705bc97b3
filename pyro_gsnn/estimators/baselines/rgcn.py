"""The robust GCN of Zhu et al. (2019), whose hidden states are Gaussians. Not the relational GCN."""

from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import RGCNOptions
from pyro_gsnn.estimators.baselines.field import Field, receptive_field
from pyro_gsnn.estimators.baselines.network import (
    NetworkClassifier,
    Objective,
    cross_entropy,
    decay_only,
    glorot,
)
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.nn.functional import drop_features, dropout

# A variance comes out of a ReLU, so it is often exactly 0.
_VARIANCE_FLOOR = 1e-8


def kl_from_standard(mean: Tensor, variance: Tensor) -> Tensor:
    """Summed over nodes and averaged over units."""
    return (mean.square() + variance - (variance + _VARIANCE_FLOOR).log() - 1).sum() / (2 * mean.shape[1])


class GaussianNetwork(nn.Module):
    """Two layers of means and variances. A unit that is less sure is passed on with less weight."""

    def __init__(self, features: int, hidden: int, classes: int, dropout: float, gamma: float) -> None:
        super().__init__()
        self.dropout, self.gamma = dropout, gamma
        self.first = glorot(features, 2 * hidden)
        self.second_mean, self.second_variance = glorot(hidden, classes), glorot(hidden, classes)

    def _aggregate(self, operator: SparseMatrix, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        attention = (-self.gamma * variance).exp()
        squared = operator.with_values(operator.values.square())
        return operator @ (mean * attention), squared @ (variance * attention.square())

    def moments(self, field: Field) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Mean and variance of the logits, and of the first layer before it aggregates."""
        projected = drop_features(field.features, self.dropout, self.training) @ self.first
        mean, variance = (half.contiguous() for half in projected.chunk(2, dim=1))
        encoded = nn.functional.elu(mean), variance.relu()
        mean, variance = (
            dropout(part, self.dropout, self.training)
            for part in self._aggregate(field.operators[0], *encoded)
        )
        mean, variance = nn.functional.elu(mean @ self.second_mean), (variance @ self.second_variance).relu()
        return self._aggregate(field.operators[1], mean, variance), encoded

    def forward(self, field: Field) -> Tensor:
        (mean, _), _ = self.moments(field)
        return mean


class RGCN(NetworkClassifier[RGCNOptions]):
    """Trains on sampled logits and predicts from their means. ``hidden`` counts means alone."""

    name = "rgcn"
    options_type = RGCNOptions

    def _build(self) -> nn.Module:
        options = self.options
        sizes = self.num_features_, options.hidden, len(self.classes_)
        return GaussianNetwork(*sizes, options.dropout, options.gamma)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return decay_only(self.network_, self.network_.first)

    def _objective(self, graph: Graph, features: Features, operator: sp.csr_array | None) -> Objective:
        nodes, labels = self._labelled(graph, "train")
        # The KL term is over all nodes.
        field = receptive_field(features, operator, nodes, self.device_, every_feature_row=True)

        def loss(_: int) -> Tensor:
            (mean, variance), encoded = self.network_.moments(field)
            logits = mean + (variance + _VARIANCE_FLOOR).sqrt() * torch.randn_like(mean)
            return cross_entropy(logits, labels) + self.options.kl_weight * kl_from_standard(*encoded)

        return loss
