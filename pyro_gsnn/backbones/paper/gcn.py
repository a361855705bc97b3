"""The paper's q_net1 (Eq. 7) and p_net (Eq. 9), on products with S."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.normalise import symmetric_normalised, unit_sum_rows
from pyro_gsnn.graph.sparse import Operand, SparseMatrix, as_operand
from pyro_gsnn.inference.networks import PNet, Sizes
from pyro_gsnn.nn.functional import drop_features, dropout


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """X for each network, and S for each of the two layers."""

    q_features: Operand
    p_features: Operand
    inner: SparseMatrix
    outer: SparseMatrix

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
    """A linear layer with torch's default start, stored as (features, width) to multiply sparse rows."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        bound = features**-0.5
        self.weight = nn.Parameter(torch.empty(features, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, features: Operand) -> Tensor:
        return (features @ self.weight).add_(self.bias)


class GCNQNet1(nn.Module):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__()
        self.first = InputLayer(features, sizes.hidden)
        self.second = nn.Linear(sizes.hidden, sizes.classes)
        self.dropout_rate = dropout_rate

    def forward(self, inputs: GraphInputs) -> tuple[Tensor, Tensor]:
        """Hidden states, for q_net2, and logits."""
        first = (inputs.inner @ (inputs.q_features @ self.first.weight)).add_(self.first.bias).relu_()
        hidden = inputs.outer @ dropout(first, self.dropout_rate, self.training)
        # Stored class by class: the faster product, and the layout that log_softmax wants.
        return hidden, torch.addmm(self.second.bias[:, None], self.second.weight, hidden.T).T


class PaperPNet(PNet):
    """The first half of Eq. 9: u_v = [h_v, z] at unit length."""

    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__()
        self.embed = InputLayer(features, sizes.hidden)
        self.dropout_rate = dropout_rate

    def encode(self, inputs: GraphInputs) -> tuple[Tensor, Tensor]:
        """h with a column of ones where z will enter, and the squared length of each h_v."""
        h = self.embed(drop_features(inputs.p_features, self.dropout_rate, self.training)).relu_()
        return nn.functional.pad(h, (0, 1), value=1.0), torch.linalg.vecdot(h, h)

    def states(self, inputs: GraphInputs, encoded: tuple[Tensor, Tensor]) -> Tensor:
        return inputs.inner @ encoded[0][:, :-1]

    @staticmethod
    def unit_rows(encoded: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        """[h_v, 1] over the length of [h_v, z]: u_v is this with its last entry times z."""
        padded, squared_length = encoded
        length = (squared_length + z @ z).clamp_min(1e-24).sqrt()
        return padded * (length + 1e-6).reciprocal()[:, None]


class GCNPNet(PaperPNet):
    def __init__(self, features: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__(features, sizes, dropout_rate)
        width = sizes.hidden + sizes.latent
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, sizes.classes)

    def forward(self, inputs: GraphInputs, encoded: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        # z is the same for all nodes, so it folds into one column of weights and S runs at half the width.
        of_h, of_z = self.first.weight.split([self.embed.weight.shape[1], len(z)], dim=1)
        weight = torch.cat([of_h, (of_z @ z)[:, None]], dim=1)
        first = nn.functional.linear(
            inputs.inner @ self.unit_rows(encoded, z), weight, self.first.bias
        ).relu_()
        return (inputs.outer @ (self.second.weight @ first.T).T).add_(self.second.bias)
