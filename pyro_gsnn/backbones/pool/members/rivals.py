"""What a member adds to those before it, so that a dear one can give up early."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.features.evidence import MOST_ROWS
from pyro_gsnn.training.optimiser import adam

_STEPS, _RATE = 60, 0.3  # the loss is then within a fraction of a nat of its least


@dataclass(frozen=True, eq=False)
class Rivals:
    """Finished members, on the labels that judge the first fit: its fold, or else the validation labels.

    Attributes:
        inputs: of that fit.
        targets, evidence: (nodes, width) and (members, nodes, width).
    """

    inputs: Inputs
    nodes: np.ndarray
    targets: Tensor
    evidence: Tensor

    @classmethod
    def of(cls, data: TrainingSet, trainings: list[Training]) -> Self | None:
        """None if no member is finished, or if no label is held out."""
        fit = data.fits[0]
        nodes = (fit.held_out if len(fit.held_out) else data.graph.known_split.val)[:MOST_ROWS]
        finished = [each for each in trainings if each.networks is None]
        if not finished or not len(nodes):
            return None
        evidence = torch.stack([each.evidence(data)[: len(nodes)] for each in finished])
        return cls(fit.inputs, nodes, data.tabulation.targets(data.graph, nodes, fit.inputs.device), evidence)

    def gain(self, member: Member) -> float:
        """The nats by which this member, of the first fit, lowers the loss of the best weighted sum."""
        evidence = member.evidence(self.inputs, self.nodes.tolist())
        return self._least_loss(self.evidence) - self._least_loss(torch.cat([self.evidence, evidence[None]]))

    @torch.enable_grad()
    def _least_loss(self, evidence: Tensor) -> float:
        log_weights = evidence.new_full((len(evidence),), -np.log(len(evidence)), requires_grad=True)
        optimiser = adam([log_weights], _RATE, betas=(0.7, 0.9))
        for step in range(_STEPS):
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimiser.zero_grad()
            pooled = torch.tensordot(log_weights.exp(), evidence, dims=1)
            loss = self.inputs.likelihood.loss(pooled, self.inputs.base, self.targets).sum()
            loss.backward()
            optimiser.step()
        return float(loss.detach())
