"""The graph attention network of Velickovic et al. (2018)."""

from collections.abc import Callable

import scipy.sparse as sp
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import GATOptions
from pyro_gsnn.estimators.baselines.field import Field
from pyro_gsnn.estimators.baselines.network import NetworkClassifier
from pyro_gsnn.graph.normalise import with_self_loops
from pyro_gsnn.nn.attention import GraphAttention
from pyro_gsnn.nn.functional import drop_features, dropout


class AttentionNetwork(nn.Module):
    """Two attention layers: the first concatenates its heads, the second averages them."""

    def __init__(
        self,
        features: int,
        hidden: int,
        classes: int,
        *,
        heads: int,
        output_heads: int,
        dropout: float,
        message_dropout: float,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.dropout, self.activation = dropout, activation
        self.first = GraphAttention(features, hidden, heads, dropout=dropout, message_dropout=message_dropout)
        self.second = GraphAttention(
            heads * hidden,
            classes,
            output_heads,
            concat=False,
            dropout=dropout,
            message_dropout=message_dropout,
        )

    def forward(self, field: Field) -> Tensor:
        features = drop_features(field.features, self.dropout, self.training)
        hidden = self.activation(self.first(features, field.operators[0]))
        return self.second(dropout(hidden, self.dropout, self.training), field.operators[1])


class GAT(NetworkClassifier[GATOptions]):
    """A two-layer graph attention network. ``hidden`` is the width of one head."""

    name = "gat"
    options_type = GATOptions

    def _build(self) -> nn.Module:
        options = self.options
        return AttentionNetwork(
            self.num_features_,
            options.hidden,
            len(self.classes_),
            heads=options.heads,
            output_heads=options.output_heads,
            dropout=options.dropout,
            message_dropout=options.dropout,
            activation=nn.functional.elu,
        )

    def _operator(self, adjacency: sp.csr_array) -> sp.csr_array:
        return with_self_loops(adjacency)
