"""The Bayesian GCN of Zhang et al. (2019): a GCN averaged over graphs drawn from a fitted block model."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from pyro_gsnn.core.options.baselines import BGCNOptions
from pyro_gsnn.estimators.baselines.field import Field, receptive_field, whole_graph
from pyro_gsnn.estimators.baselines.gcn import ConvolutionNetwork
from pyro_gsnn.estimators.baselines.mmsbm import BlockModel
from pyro_gsnn.estimators.baselines.network import NetworkClassifier, Objective, cross_entropy, decay_only
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.nn.functional import softmax

_DRAWS_A_REFIT = 20  # as in the authors' program


class BGCN(NetworkClassifier[BGCNOptions]):
    """Trains two thirds of its epochs on the observed graph and the rest on drawn ones.

    The weights of the last fifth of the epochs are its posterior sample. A fit that is interrupted before
    then predicts as a GCN.
    """

    name = "bgcn"
    answers_locally = False  # Each prediction draws new graphs from a model of the whole one.
    options_type = BGCNOptions

    def _build(self) -> nn.Module:
        sizes, rate = (self.num_features_, self.options.hidden, len(self.classes_)), self.options.dropout
        return ConvolutionNetwork(*sizes, dropout=rate, input_dropout=rate, bias=False)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return decay_only(self.network_, self.network_.first)

    def _fit_blocks(
        self, network: nn.Module, graph: Graph, observed: Field, rng: np.random.Generator
    ) -> BlockModel:
        was_training = network.training
        with torch.no_grad():
            start = softmax(network.eval()(observed)).cpu().contiguous().numpy()
        network.train(was_training)
        return BlockModel.fit(graph.adjacency, start, self.options.cross_probability, rng)

    def _objective(self, graph: Graph, features: Features, operator: sp.csr_array | None) -> Objective:
        nodes, labels = self._labelled(graph, "train")
        observed = whole_graph(features, operator, self.device_)
        field = receptive_field(features, operator, nodes, self.device_)
        rng, epochs = np.random.default_rng(self.options.seed), self.options.epochs
        warm_up, first_kept = epochs - epochs // 3, epochs - epochs // 5 + 1
        self._iterates: list[Tensor] = []
        blocks: BlockModel

        def loss(epoch: int) -> Tensor:
            nonlocal blocks, field
            if epoch >= first_kept:
                self._iterates.append(parameters_to_vector(self.network_.parameters()).detach())
            if epoch > warm_up:
                if (epoch - warm_up - 1) % _DRAWS_A_REFIT == 0:
                    blocks = self._fit_blocks(self.network_, graph, observed, rng)
                field = receptive_field(features, self._operator(blocks.sample(rng)), nodes, self.device_)
            return cross_entropy(self.network_(field), labels)

        return loss

    def _predict(self, graph: Graph) -> Prediction:
        if not self._iterates:
            return super()._predict(graph)
        observed, rng = self._whole_graph(graph), np.random.default_rng(self.options.seed)
        network = self._build().to(self.device_).eval()
        mean = torch.zeros(graph.num_nodes, len(self.classes_), device=self.device_)
        mean_entropy = torch.zeros_like(mean)
        for draw, weights in enumerate(self._iterates):
            vector_to_parameters(weights, network.parameters())
            if draw % _DRAWS_A_REFIT == 0:
                blocks = self._fit_blocks(network, graph, observed, rng)
            operator = SparseMatrix(self._operator(blocks.sample(rng)), self.device_)
            probabilities = softmax(network(Field(observed.features, (operator, operator))))
            mean += probabilities / len(self._iterates)
            mean_entropy += torch.special.entr(probabilities) / len(self._iterates)
        between = (torch.special.entr(mean) - mean_entropy).sum(1).clamp_min(0)
        return Prediction(mean.clamp_max(1).cpu().numpy(), between.cpu().numpy())

    def _state(self) -> dict[str, Tensor]:
        return super()._state() | ({"iterates": torch.stack(self._iterates)} if self._iterates else {})

    def _restore(self, state: dict[str, Tensor]) -> None:
        super()._restore(state)
        self._iterates = list(state.get("iterates", ()))
