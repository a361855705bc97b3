"""What an attacker knows, and the GCN that stands in for its victim."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from pyro_gsnn.attacks.gradient import PairGradient
from pyro_gsnn.attacks.pairs import Propagation
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.structural import StructuralFeatures
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.sparse import Operand, SparseMatrix, as_operand
from pyro_gsnn.nn.functional import dropout, softmax
from pyro_gsnn.training.optimiser import Adam, adam

HIDDEN = 16  # this and the next three are the GCN of Kipf and Welling (2017), as in the published attacks
_EPOCHS = 200  # this and the next two are those of Kipf and Welling's GCN
_LEARNING_RATE = 0.01
_DROPOUT = 0.5
# The published step sizes suit bags of words, whose X'X / N has a largest eigenvalue in this range.
_USUAL_EIGENVALUES = (0.5, 4.0)


def _usual_size(features: Operand) -> Operand:
    """The features as they are, or times one factor if fixed steps would stall or diverge on them."""
    direction = torch.randn(features.shape[1], 1, device=features.device)
    for _ in range(20):
        direction = features.T @ (features @ (direction / direction.double().norm().clamp(min=1e-30)))
    eigenvalue = float(direction.double().norm()) / features.shape[0]
    factor = float(np.clip(eigenvalue, *_USUAL_EIGENVALUES) / eigenvalue) ** 0.5 if eigenvalue else 1.0
    if isinstance(features, SparseMatrix):
        return features.with_values(features.values * factor)
    return features * factor


@dataclass(frozen=True, eq=False)
class Target:
    """Nodes and the classes that their mean cross-entropy is taken against."""

    nodes: Tensor
    labels: Tensor

    def loss(self, logits: Tensor) -> Tensor:
        return cross_entropy(logits[self.nodes], self.labels)

    def residual(self, logits: Tensor) -> Tensor:
        """The derivative of ``loss`` in the logits of all nodes."""
        errors = softmax(logits[self.nodes]) - one_hot(self.labels, logits.shape[1])
        return torch.zeros_like(logits).index_copy_(0, self.nodes, errors / len(self.nodes))


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The features and the training labels. No attack is handed any other label."""

    features: Operand
    train: Target
    num_classes: int

    @classmethod
    def of(cls, graph: Graph, device: torch.device) -> Self:
        nodes = graph.split.train if graph.split else np.empty(0, np.int64)
        # Numbered afresh, so that not even the number of hidden classes is known.
        classes, labels = np.unique(graph.labels[nodes], return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"An attack needs training labels of two classes or more; got {len(classes)}.")
        if len(nodes) == graph.num_nodes:
            raise InputError(
                "Every node is a training node, so there is no prediction to attack. "
                "Draw a split, for example with --label-rate 0.1."
            )
        features = graph.features
        if features is None:
            features = StructuralFeatures.fit(graph).transform(graph)
        train = Target(torch.tensor(nodes, device=device), torch.tensor(labels, device=device))
        return cls(_usual_size(as_operand(features, device)), train, len(classes))

    def blank_weights(self) -> tuple[Tensor, Tensor]:
        """Zeros in the shapes of W1 and W2."""
        width, device = self.features.shape[1], self.features.device
        return torch.zeros(width, HIDDEN, device=device), torch.zeros(HIDDEN, self.num_classes, device=device)


class SurrogateGCN:
    """logits = S act(S X W1 + b1) W2 + b2, where act is ReLU or, if ``linear``, nothing."""

    def __init__(self, knowledge: Knowledge, *, linear: bool, weight_decay: float) -> None:
        self._knowledge, self._linear, self._weight_decay = knowledge, linear, weight_decay
        self.first, self.second = map(torch.nn.init.xavier_uniform_, knowledge.blank_weights())
        self.first_bias, self.second_bias = (w.new_zeros(w.shape[1]) for w in (self.first, self.second))
        self.parameters = [self.first, self.first_bias, self.second, self.second_bias]
        for parameter in self.parameters:
            parameter.requires_grad_()

    def _layers(self, graph: Propagation, training: bool) -> tuple[Tensor, Tensor, Tensor]:
        projected = self._knowledge.features @ self.first
        hidden = graph @ projected + self.first_bias
        hidden = dropout(hidden if self._linear else hidden.relu(), _DROPOUT, training)
        return projected, hidden, graph @ (hidden @ self.second) + self.second_bias

    def logits(self, graph: Propagation, training: bool = False) -> Tensor:
        return self._layers(graph, training)[-1]

    def optimiser(self) -> Adam:
        """A fresh Adam. The linear GCN decays W1 alone, and the other every parameter."""
        rest = {"params": self.parameters[1:], "weight_decay": 0.0 if self._linear else self._weight_decay}
        return adam([{"params": [self.first]}, rest], _LEARNING_RATE, self._weight_decay)

    @torch.enable_grad()
    def descend(self, graph: Propagation, target: Target, optimiser: Adam, steps: int) -> None:
        for _ in range(steps):
            optimiser.zero_grad()
            target.loss(self.logits(graph, training=True)).backward()
            optimiser.step()

    def self_train(self, graph: Propagation) -> Tensor:
        """Fit the training labels, and give every node a class: its own if known, else the predicted one."""
        train = self._knowledge.train
        self.descend(graph, train, self.optimiser(), _EPOCHS)
        return self.logits(graph).argmax(1).index_copy_(0, train.nodes, train.labels)

    @torch.no_grad()
    def pair_gradient(self, graph: Propagation, target: Target, factor: float = 1) -> PairGradient:
        """Of ``factor`` times the target's loss, at fixed weights."""
        projected, hidden, logits = self._layers(graph, training=False)
        of_logits = factor * target.residual(logits)
        of_hidden = (graph @ of_logits) @ self.second.T
        if not self._linear:
            of_hidden *= hidden.sign()
        return PairGradient(
            graph, torch.cat([of_logits, of_hidden], 1), torch.cat([hidden @ self.second, projected], 1)
        )
