"""The paper's q_net1 (Eq. 7) and p_net (Eq. 9), on products with S."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.paper.passes import Links, PConvolutions, PEmbedding, QConvolutions
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.normalise import symmetric_normalised, unit_sum_rows
from pyro_gsnn.graph.sparse import Operand, SparseMatrix, as_operand
from pyro_gsnn.inference.networks import PNet, Sizes
from pyro_gsnn.nn.functional import drop_features


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """X for each network, and S for each of the two layers."""

    q_features: Operand
    p_features: Operand
    inner: SparseMatrix
    outer: SparseMatrix

    @property
    def links(self) -> Links:
        return self.inner, self.outer

    @classmethod
    def whole(cls, graph: Graph, device: torch.device, normalise_features: bool) -> Self:
        features = as_operand(graph.features, device)
        scaled = as_operand(unit_sum_rows(graph.features, 1e-4), device) if normalise_features else features
        links = SparseMatrix(symmetric_normalised(graph.adjacency), device, symmetric=True)
        return cls(scaled, features, links, links)

    @classmethod
    def around(cls, graph: Graph, nodes: np.ndarray, device: torch.device) -> Self:
        """Just what two products with S read to give the rows ``nodes``."""
        links = symmetric_normalised(graph.adjacency)
        one_hop = np.unique(links[nodes].indices)
        two_hops = np.unique(links[one_hop].indices)
        features = as_operand(graph.features[two_hops], device)  # type: ignore[index]
        inner, outer = links[one_hop][:, two_hops], links[nodes][:, one_hop]
        return cls(features, features, SparseMatrix(inner, device), SparseMatrix(outer, device))


class InputLayer(nn.Module):
    """A linear layer's weights with torch's default start, as (features, width) to multiply sparse rows."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        bound = features**-0.5
        self.weight = nn.Parameter(torch.empty(features, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))


class GCNQNet1(nn.Module):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__()
        self.first = InputLayer(features, sizes.hidden)
        self.second = nn.Linear(sizes.hidden, sizes.classes)
        self.dropout_rate = dropout_rate

    def forward(self, inputs: GraphInputs) -> tuple[Tensor, Tensor]:
        """Hidden states, for q_net2, and logits."""
        first, second, rate = self.first, self.second, self.dropout_rate * self.training
        hidden, by_class = QConvolutions.apply(
            inputs.q_features, inputs.links, rate, first.weight, first.bias, second.weight, second.bias
        )
        return hidden, by_class.T


class PaperPNet(PNet):
    """The first half of Eq. 9: u_v = [h_v, z] at unit length."""

    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__()
        self.embed = InputLayer(features, sizes.hidden)
        self.dropout_rate = dropout_rate

    def encode(self, inputs: GraphInputs) -> tuple[Tensor, Tensor]:
        """h with two more columns, and the squared length of each h_v; see ``PEmbedding``."""
        features, embed = drop_features(inputs.p_features, self.dropout_rate, self.training), self.embed
        return PEmbedding.apply(features, embed.weight, embed.bias)

    def states(self, inputs: GraphInputs, encoded: tuple[Tensor, Tensor]) -> Tensor:
        return inputs.inner @ encoded[0][:, :-2]


class GCNPNet(PaperPNet):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__(features, sizes, dropout_rate)
        width = sizes.hidden + sizes.latent
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, sizes.classes)

    def forward(self, inputs: GraphInputs, encoded: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        first, second = self.first, self.second
        return PConvolutions.apply(
            inputs.links, *encoded, z, first.weight, first.bias, second.weight, second.bias
        )
