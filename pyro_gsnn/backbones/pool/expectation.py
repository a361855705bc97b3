"""What the learned prior expects of z in one fit of the pool."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member
from pyro_gsnn.backbones.pool.prior_network import PriorNetwork, features
from pyro_gsnn.backbones.pool.statistics import ROLES, graph_statistics, role_of
from pyro_gsnn.backbones.pool.training_set import TrainingSet

_MOST_LABELS = 400  # the network has seen no more than 160, and this many leave a prior little to say


@dataclass(frozen=True, eq=False)
class Expectation:
    """The graph's ``statistics``, taken while the tables are there, and the members' ``roles``."""

    statistics: dict[str, float]
    roles: list[str]

    @classmethod
    def of(cls, data: TrainingSet, members: list[Member]) -> Self | None:
        """None if another prior is asked for, or if the network wasn't trained for such a fit."""
        graph, options, roles = data.graph, data.options, [role_of(member) for member in members]
        if options.prior != "learned" or options.pins_all or set(roles).isdisjoint(ROLES):
            return None
        if graph.task != "class" or graph.timeline or not data.whole.inputs.aggregator.has_edges:
            return None
        # No fold is held out with one label a class, nor if the training nodes' edges look poisoned.
        if not data.folds.judged or len(graph.known_split.visible) > _MOST_LABELS:
            return None
        return cls(graph_statistics(data), roles)

    @torch.no_grad()
    def moments(self, evidence: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """z's mean and spread, from the members' final (members, rows, width) evidence and usual weights."""
        network = PriorNetwork.load().to(evidence.device)
        return network(features(self.statistics, evidence, self.roles), self.roles, weights)
