"""The graph convolutional network of Kipf and Welling (2017)."""

from typing import Any

import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import GCNOptions
from pyro_gsnn.estimators.baselines.field import Field
from pyro_gsnn.estimators.baselines.network import NetworkClassifier, decay_only, glorot
from pyro_gsnn.nn.functional import drop_features, dropout


class ConvolutionNetwork(nn.Module):
    """S drop(relu(S drop(X) W1)) W2. On a field without operators it is a two-layer perceptron."""

    def __init__(
        self, features: int, hidden: int, classes: int, *, dropout: float, input_dropout: float, bias: bool
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, input_dropout
        self.first, self.second = glorot(features, hidden), glorot(hidden, classes)
        self.first_bias = nn.Parameter(torch.zeros(hidden)) if bias else None
        self.second_bias = nn.Parameter(torch.zeros(classes)) if bias else None

    def forward(self, field: Field) -> Tensor:
        def aggregate(layer: int, values: Tensor, bias: Tensor | None) -> Tensor:
            values = field.operators[layer] @ values if field.operators else values
            return values if bias is None else values + bias

        features = drop_features(field.features, self.input_dropout, self.training)
        hidden = aggregate(0, features @ self.first, self.first_bias).relu()
        return aggregate(1, dropout(hidden, self.dropout, self.training) @ self.second, self.second_bias)


class GCN(NetworkClassifier[GCNOptions]):
    """A two-layer graph convolutional network."""

    name = "gcn"
    options_type = GCNOptions

    def _build(self) -> nn.Module:
        options = self.options
        return ConvolutionNetwork(
            self.num_features_,
            options.hidden,
            len(self.classes_),
            dropout=options.dropout,
            input_dropout=options.dropout if options.input_dropout is None else options.input_dropout,
            bias=options.bias,
        )

    def _parameter_groups(self) -> list[dict[str, Any]]:
        if self.options.decay_all:
            return super()._parameter_groups()
        return decay_only(self.network_, self.network_.first)
