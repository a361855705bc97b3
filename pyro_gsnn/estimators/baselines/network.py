"""What the neural baselines share: scaling, the supervised step, validation, checkpoints and saving."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import NetworkOptions, ValidatedOptions
from pyro_gsnn.estimators.baselines.field import Field, receptive_field, whole_graph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.features.scaling import FeatureScaler
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.normalise import symmetric_normalised
from pyro_gsnn.nn.functional import log_softmax, softmax
from pyro_gsnn.nn.state import under_prefix
from pyro_gsnn.training.loop import (
    EpochCallback,
    History,
    Record,
    by_accuracy,
    by_likelihood,
    train,
    validation_scores,
)
from pyro_gsnn.training.optimiser import adam

NetworkOptionsT = TypeVar("NetworkOptionsT", bound=NetworkOptions)
Objective = Callable[[int], Tensor]


def glorot(fan_in: int, fan_out: int) -> nn.Parameter:
    """A weight to multiply from the right, as sparse features need."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(fan_in, fan_out)))


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.nll_loss(log_softmax(logits), labels)


def decay_only(network: nn.Module, decayed: Tensor) -> list[dict[str, Any]]:
    """Adam's parameter groups for weight decay on one tensor."""
    others = [param for param in network.parameters() if param is not decayed]
    return [{"params": [decayed]}, {"params": others, "weight_decay": 0.0}]


def checkpoint_merit(rule: str) -> Callable[[Record], float] | None:
    """``train``'s merit for a value of the ``checkpoint`` option."""
    best = np.full(2, -math.inf)

    def sets_a_record(record: Record) -> float:
        scores = np.array([by_accuracy(record), by_likelihood(record)])
        is_record = (scores > best).any()
        np.maximum(best, scores, out=best)
        return float(is_record)

    return {"accuracy": by_accuracy, "nll": by_likelihood, "either": sets_a_record, "last": None}[rule]


class NetworkClassifier(Classifier[NetworkOptionsT]):
    """A classifier around ``network_``, a module that turns a Field into logits."""

    network_: Any

    @abstractmethod
    def _build(self) -> nn.Module:
        """A new network."""

    def _operator(self, adjacency: sp.csr_array) -> sp.csr_array | None:
        """The matrix that both layers aggregate with."""
        return symmetric_normalised(adjacency)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.network_.parameters()}]

    def _objective(self, graph: Graph, features: Features, operator: sp.csr_array | None) -> Objective:
        """The function from an epoch to its loss."""
        nodes, labels = self._labelled(graph, "train")
        field = receptive_field(features, operator, nodes, self.device_)
        return lambda _: cross_entropy(self.network_(field), labels)

    def _labelled(self, graph: Graph, role: str) -> tuple[np.ndarray, Tensor]:
        nodes = getattr(graph.split, role)
        return nodes, torch.as_tensor(graph.labels[nodes], device=self.device_)

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        options = self.options
        self._scaler = FeatureScaler.for_network(graph.features, options.normalise_features)
        features, operator = self._scaler.transform(graph.features), self._operator(graph.adjacency)
        self.network_ = self._build().to(self.device_)
        optimiser = adam(self._parameter_groups(), lr=options.lr, weight_decay=options.weight_decay)
        objective = self._objective(graph, features, operator)

        def step(epoch: int) -> Record:
            optimiser.zero_grad()
            loss = objective(epoch)
            loss.backward()
            optimiser.step()
            return {"loss": loss.item()}

        patience, merit = 0, None
        if isinstance(options, ValidatedOptions):
            patience, merit = options.patience, checkpoint_merit(options.checkpoint)
        return train(
            self.network_,
            step,
            self._validation(graph, features, operator),
            epochs=options.epochs,
            patience=patience,
            merit=merit,
            on_epoch=on_epoch,
        )

    def _validation(
        self, graph: Graph, features: Features, operator: sp.csr_array | None
    ) -> Callable[[], Record] | None:
        nodes, labels = self._labelled(graph, "val")
        if not len(nodes):
            return None
        field = receptive_field(features, operator, nodes, self.device_)
        return lambda: validation_scores(log_softmax(self.network_(field)), labels)

    def _whole_graph(self, graph: Graph) -> Field:
        features = self._scaler.transform(graph.features)
        return whole_graph(features, self._operator(graph.adjacency), self.device_)

    def _predict(self, graph: Graph) -> Prediction:
        return Prediction.point(softmax(self.network_(self._whole_graph(graph))))

    def _state(self) -> dict[str, Tensor]:
        return self.network_.state_dict(prefix="network.") | self._scaler.state()

    def _restore(self, state: dict[str, Tensor]) -> None:
        self._scaler = FeatureScaler.from_state(state)
        self.network_ = self._build().to(self.device_).eval()
        self.network_.load_state_dict(under_prefix(state, "network."))
