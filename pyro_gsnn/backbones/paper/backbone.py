"""The paper's two-layer networks: ``gcn`` and ``gat``. They always train on the whole graph."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Start
from pyro_gsnn.backbones.paper.gat import GATPNet, GATQNet1
from pyro_gsnn.backbones.paper.gcn import GCNPNet, GCNQNet1, GraphInputs
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks, PNet, Sizes
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.inference.q_net2 import QNet2


class PaperPlan(TrainingPlan):
    def __init__(self, graph: Graph, whole: Batch, p_net: PNet) -> None:
        val, device = graph.known_split.val, whole.labels.device
        self._whole, self._p_net = whole.for_many_steps(), p_net
        self.validation_nodes = torch.tensor(val, device=device)
        self._around = (
            GraphInputs.around(graph, val, device) if isinstance(p_net, GCNPNet) and len(val) else None
        )

    def batch_for(self, epoch: int) -> Batch:
        return self._whole

    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        inputs = self._around or self._whole.inputs
        padded, squared_length = self._p_net.encode(inputs)
        # Draws of z are far longer than their mean, and p_net divides by the length of [h_v, z].
        logits = self._p_net(inputs, (padded, squared_length + variance.sum()), z)
        return logits if self._around else logits[self.validation_nodes]


def _networks(options: GSNNOptions, device: torch.device, features: int, classes: int) -> Networks:
    sizes = Sizes(classes, options.hidden, options.latent)
    q_kind, p_kind = (GATQNet1, GATPNet) if options.backbone == "gat" else (GCNQNet1, GCNPNet)
    heads = (options.heads,) if options.backbone == "gat" else ()
    with torch.device(device):
        q_net1 = q_kind(features, sizes, options.q_dropout, *heads)
        p_net = p_kind(features, sizes, options.p_dropout, *heads)
        return Networks(sizes, q_net1, QNet2(sizes), p_net)


@dataclass(frozen=True, eq=False)
class PaperBackbone(Backbone):
    networks: Networks
    normalise_features: bool
    device: torch.device

    @classmethod
    def start(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> Start:
        networks = _networks(options, device, graph.num_features, graph.num_classes)
        backbone = cls(networks, options.normalise_features, device)
        return Start(backbone, PaperPlan(graph, backbone.batch(graph, graph), networks.p_net))

    @classmethod
    def restore(
        cls, state: dict[str, Tensor], options: GSNNOptions, device: torch.device, features: int, classes: int
    ) -> Self:
        networks = _networks(options, device, features, classes)
        networks.load_state_dict(state)
        return cls(networks, options.normalise_features, device)

    def batch(self, graph: Graph, labelled: Graph) -> Batch:
        return Batch.whole(GraphInputs.whole(graph, self.device, self.normalise_features), graph, self.device)
