"""The paper's two-layer networks: ``gcn`` and ``gat``."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Course
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.nn.gat import GATPNet, GATQNet1
from pyro_gsnn.nn.gcn import GCNPNet, GCNQNet1, GraphInputs
from pyro_gsnn.nn.networks import Networks, Sizes
from pyro_gsnn.nn.q_net2 import QNet2


class PaperBackbone(Backbone):
    def _build(self, features: int, classes: int) -> None:
        options = self.options
        sizes = Sizes(classes, options.hidden, options.latent)
        q_kind, p_kind = (GATQNet1, GATPNet) if options.backbone == "gat" else (GCNQNet1, GCNPNet)
        heads = (options.heads,) if options.backbone == "gat" else ()
        q_net1 = q_kind(features, sizes, options.q_dropout, *heads)
        p_net = p_kind(features, sizes, options.p_dropout, *heads)
        self.networks = Networks(sizes, q_net1, QNet2(sizes), p_net).to(self.device)

    def start(self, graph: Graph, structural: bool) -> Course:
        self._build(graph.num_features, graph.num_classes)
        whole, p_net = self.batch(graph), self.networks.p_net
        val = graph.known_split.val
        if self.options.backbone == "gcn" and len(val):
            inputs, rows = GraphInputs.around(graph, val, self.device), slice(None)
        else:
            inputs, rows = whole.inputs, torch.tensor(val, device=self.device)  # type: ignore[assignment]
        return Course(whole, lambda epoch: whole, lambda z: p_net(inputs, p_net.encode(inputs), z)[rows])

    def restore(self, state: dict[str, Tensor], features: int, classes: int) -> None:
        self._build(features, classes)

    def batch(self, graph: Graph) -> Batch:
        inputs = GraphInputs.whole(graph, self.device, self.options.normalise_features)
        return Batch.whole(inputs, graph, self.device)
