"""What GSNN asks of a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.nn.networks import Networks
from pyro_gsnn.options.gsnn import GSNNOptions


@dataclass(eq=False)
class Course:
    """How one fit proceeds.

    Attributes:
        whole: the whole graph.
        batch_for: the batch of an epoch.
        validation_logits: p_net's logits on the validation nodes for a z.
        held_out_guess: labelled rows and cross-fitted probabilities for them, if those came free.
        decay_factor: multiplies the weight decay.
        findings: what was inferred, in words.
    """

    whole: Batch
    batch_for: Callable[[int], Batch]
    validation_logits: Callable[[Tensor], Tensor]
    held_out_guess: tuple[Tensor, Tensor] | None = None
    decay_factor: float = 1.0
    findings: list[str] = field(default_factory=list)


class Backbone(ABC):
    networks: Networks

    def __init__(self, options: GSNNOptions, device: torch.device) -> None:
        self.options, self.device = options, device

    @abstractmethod
    def start(self, graph: Graph, structural: bool) -> Course:
        """Build fresh networks for a graph with a split. ``structural`` says that its features are made up."""

    @abstractmethod
    def restore(self, state: dict[str, Tensor], features: int, classes: int) -> None:
        """Build networks that ``state`` fits."""

    @abstractmethod
    def batch(self, graph: Graph) -> Batch:
        """Any graph as a whole batch for the networks as they are."""

    def embed(self, graph: Graph) -> Tensor | None:
        """A dense, label-free embedding of the features, if the backbone makes one."""
        return None
