"""G3NN (Ma et al. 2019): a generative model of labels and edges, with a graph network as its posterior."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import G3NNOptions
from pyro_gsnn.estimators.baselines.edge_models import Edges, LatentSpace, StochasticBlocks
from pyro_gsnn.estimators.baselines.field import Field, whole_graph
from pyro_gsnn.estimators.baselines.gat import AttentionNetwork
from pyro_gsnn.estimators.baselines.gcn import ConvolutionNetwork
from pyro_gsnn.estimators.baselines.network import NetworkClassifier, Objective
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.normalise import symmetric_normalised, with_self_loops
from pyro_gsnn.nn.functional import log_softmax


class GenerativeNetwork(nn.Module):
    """The prior p(y | x), the edge model and the posterior q(y | X, G), which alone makes predictions."""

    def __init__(self, features: int, classes: int, options: G3NNOptions) -> None:
        super().__init__()
        self.options = options
        hidden, rate = options.hidden, options.dropout
        self.prior = ConvolutionNetwork(
            features, hidden, classes, dropout=rate, input_dropout=rate, bias=True
        )
        self.posterior = (
            ConvolutionNetwork(features, hidden, classes, dropout=rate, input_dropout=0, bias=True)
            if options.backbone == "gcn"
            else AttentionNetwork(
                features,
                math.ceil(hidden / options.heads),
                classes,
                heads=options.heads,
                output_heads=1,
                dropout=rate,
                message_dropout=0,
                activation=torch.relu,
            )
        )
        self.edge_model = (
            LatentSpace(features, classes, rate)
            if options.edge_model == "lsm"
            else StochasticBlocks(options.within_probability, options.cross_probability)
        )

    def forward(self, field: Field) -> Tensor:
        return self.posterior(field)

    def terms(self, field: Field, edges: Edges, nodes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The parts of the loss, already weighted."""
        log_p, log_q = log_softmax(self.prior(Field(field.features, ()))), log_softmax(self.posterior(field))
        (size, classes), q = log_q.shape, log_q.exp()
        bound = self.options.objective == "elbo"
        known = nn.functional.one_hot(labels, classes).to(q.dtype)
        edge = self.edge_model(
            field.features, (q if bound else log_p.exp()).index_copy(0, nodes, known), edges
        )
        labelled = nn.functional.nll_loss(log_p[nodes], labels)
        # The bound has KL(q || p) here. The release adds q's entropy where the KL subtracts it.
        per_node = (q * (log_q - log_p if bound else -log_q - log_p)).sum(1)
        unlabelled = per_node.index_fill(0, nodes, 0).sum()
        if bound:
            weights = len(edges.sources) / size, len(nodes) / size, 1 / size
        else:
            edge_weight = 1 / classes if self.options.edge_model == "sbm" else 1
            weights = edge_weight, 1, 1 / (classes * max(size - len(nodes), 1))
        return {
            "edge": weights[0] * edge,
            "labelled": weights[1] * labelled,
            "unlabelled": weights[2] * unlabelled,
            "supervised": self.options.supervised_weight * nn.functional.nll_loss(log_q[nodes], labels),
        }


class G3NN(NetworkClassifier[G3NNOptions]):
    """Four variants: ``edge_model`` is lsm or sbm, and ``backbone`` is gcn or gat."""

    name = "g3nn"
    options_type = G3NNOptions

    def _build(self) -> nn.Module:
        return GenerativeNetwork(self.num_features_, len(self.classes_), self.options)

    def _operator(self, adjacency: sp.csr_array) -> sp.csr_array:
        return (symmetric_normalised if self.options.backbone == "gcn" else with_self_loops)(adjacency)

    def _objective(self, graph: Graph, features: Features, operator: sp.csr_array | None) -> Objective:
        rows, labels = self._labelled(graph, "train")
        nodes = torch.as_tensor(np.array(rows), device=self.device_)
        field, edges = whole_graph(features, operator, self.device_), Edges(graph.adjacency, self.device_)
        return lambda _: torch.stack(list(self.network_.terms(field, edges, nodes, labels).values())).sum()
