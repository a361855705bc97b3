"""What GSNN asks of a backbone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class Start:
    """A backbone with fresh networks, the plan of their fit, and what was learnt in making them.

    Attributes:
        findings, figures: in words and in numbers.
        probe_guess: labelled rows, and a simpler model's cross-fitted probabilities for them.
        held_out_nodes: the training nodes whose out-of-fold outputs ``Backbone.held_out`` has.
        whole: the fit's graph as a batch, if that needs no training and would be dear to make again.
    """

    backbone: "Backbone"
    plan: TrainingPlan
    findings: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    probe_guess: tuple[Tensor, Tensor] | None = None
    held_out_nodes: np.ndarray | None = None
    whole: Batch | None = None


class Backbone(ABC):
    """The three networks, and the way from a graph to their inputs."""

    networks: Networks
    tasks: ClassVar[tuple[str, ...]] = ("class",)
    knows_relations: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def start(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> Start:
        """For a graph with features and a split. ``parallel``: several processes train."""

    @classmethod
    @abstractmethod
    def restore(
        cls, state: dict[str, Tensor], options: GSNNOptions, device: torch.device, features: int, classes: int
    ) -> Self:
        """From the ``state_dict`` of its networks, and its own ``state``."""

    @abstractmethod
    def batch(self, graph: Graph, labelled: Graph) -> Batch:
        """Any graph as a whole batch. ``labelled`` is that graph with the fit's labels for its own."""

    def batch_at(self, graph: Graph, labelled: Graph, rows: np.ndarray) -> tuple[Batch, np.ndarray]:
        """A batch that has at least these nodes, and their places in it."""
        return self.batch(graph, labelled), rows

    def state(self) -> dict[str, Tensor]:
        """What it holds beside its networks."""
        return {}

    @property
    def warp(self) -> TargetTransform:
        """The scale on which it models a number."""
        return TargetTransform()

    def held_out(self, count: int | None = None) -> Batch:
        """The labels that z answers to, ``Start.held_out_nodes`` first."""
        raise NotImplementedError

    def members_alone(self, batch: Batch) -> dict[str, Tensor]:
        """The moments by single members, if it has any."""
        return {}

    def describe(self, z: Tensor, prior: object) -> tuple[list[str], dict[str, float]]:
        """What these draws of z say, beside the program's ``prior``, in words and in numbers."""
        return [], {}

    def embed(self, graph: Graph) -> Tensor | None:
        """A dense, label-free embedding of the features, if the backbone makes one."""
        return None
