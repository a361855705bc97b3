"""What GSNN asks of a backbone."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor

from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.keys import id_keys
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.plan import TrainingPlan


def digest_of(graph: Graph, tensors: Iterable[Tensor] = ()) -> str:
    """A hash of all that a prediction depends on: edges, features, ids and these tensors."""
    digest = hashlib.sha256(graph.fingerprint().encode() + id_keys(graph).tobytes())
    for tensor in tensors:
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


class Backbone(ABC):
    networks: Networks

    def __init__(self, options: GSNNOptions, device: torch.device) -> None:
        self.options, self.device = options, device

    @abstractmethod
    def start(self, graph: Graph, structural: bool, parallel: bool) -> TrainingPlan:
        """Build fresh networks for a graph with a split.

        ``structural``: its features were made from its edges. ``parallel``: several processes train.
        """

    @abstractmethod
    def restore(self, state: dict[str, Tensor], features: int, classes: int) -> None:
        """Build networks that ``state`` fits."""

    @abstractmethod
    def batch(self, graph: Graph) -> Batch:
        """Any graph as a whole batch for the networks as they are."""

    def embed(self, graph: Graph) -> Tensor | None:
        """A dense, label-free embedding of the features, if the backbone makes one."""
        return None
