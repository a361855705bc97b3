"""q_net1 and p_net with attention in place of each product with S."""

import math

import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.paper.gcn import GraphInputs, PaperPNet
from pyro_gsnn.backbones.paper.passes import lengths
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.nn.attention import GraphAttention
from pyro_gsnn.nn.functional import dropout


class GATQNet1(nn.Module):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float, heads: int) -> None:
        super().__init__()
        per_head = math.ceil(sizes.hidden / heads)
        self.first = GraphAttention(features, per_head, heads)
        self.second = GraphAttention(per_head * heads, sizes.hidden, 1)
        self.output = nn.Linear(sizes.hidden, sizes.classes)
        self.dropout_rate = dropout_rate

    def forward(self, inputs: GraphInputs) -> tuple[Tensor, Tensor]:
        first = self.first(inputs.q_features, inputs.inner).relu()
        hidden = self.second(dropout(first, self.dropout_rate, self.training), inputs.outer)
        return hidden, self.output(hidden)


class GATPNet(PaperPNet):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float, heads: int) -> None:
        super().__init__(features, sizes, dropout_rate)
        width = sizes.hidden + sizes.latent
        per_head = math.ceil(width / heads)
        self.first = GraphAttention(width, per_head, heads)
        self.second = GraphAttention(per_head * heads, sizes.classes, 1)

    def forward(self, inputs: GraphInputs, encoded: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        padded, squared_length = encoded
        rows = padded * lengths(squared_length, z)[1][:, None]
        joined = torch.cat([rows[:, :-2], rows[:, -2:-1] * z], dim=1)
        return self.second(self.first(joined, inputs.inner).relu(), inputs.outer)
