"""A perceptron: what the features tell without the edges."""

import scipy.sparse as sp
from torch import nn

from pyro_gsnn.core.options.baselines import MLPOptions
from pyro_gsnn.estimators.baselines.gcn import ConvolutionNetwork
from pyro_gsnn.estimators.baselines.network import NetworkClassifier


class MLP(NetworkClassifier[MLPOptions]):
    """A two-layer perceptron on each node's own features."""

    name = "mlp"
    options_type = MLPOptions

    def _build(self) -> nn.Module:
        sizes, rate = (self.num_features_, self.options.hidden, len(self.classes_)), self.options.dropout
        return ConvolutionNetwork(*sizes, dropout=rate, input_dropout=rate, bias=True)

    def _operator(self, adjacency: sp.csr_array) -> None:
        return None
