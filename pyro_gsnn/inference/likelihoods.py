"""Likelihoods p(y_v | p_net's outputs for v): all that the model knows of what a label is."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.inference.distributions import Labels, LabelSets, OneANode, PathNormal
from pyro_gsnn.nn.functional import log_softmax, softmax

# A member's estimate of a share is taken as this much nearer the base rate, and never as 0.
_TO_BASE_RATE, _FLOOR = 0.05, 0.01


class Likelihood(ABC):
    """Subclass the one of your task to change how labels are scored; see docs/ablations.md.

    *Targets* are labels as (nodes, width) numbers. *Evidence* has that shape too: it is what a classifier
    adds to the ``base`` that holds when nothing is known of a node.
    """

    task: ClassVar[str]

    @staticmethod
    @abstractmethod
    def targets(labels: np.ndarray, classes: int, warp: TargetTransform, device: torch.device) -> Tensor: ...

    @abstractmethod
    def base(self, mean: Tensor) -> Tensor:
        """From the mean target."""

    @abstractmethod
    def evidence(self, estimates: Tensor, mean: Tensor) -> Tensor:
        """From estimates of the targets, such as a regression's."""

    def outputs(self, evidence: Tensor, base: Tensor, log_trust: Tensor, free: Tensor) -> Tensor:
        """``log_trust`` is a node's own, and ``free`` is a coordinate of z that the likelihood may use."""
        # Members that are each unsure of a rare class leave its base rate a little off.
        return log_trust.exp() * evidence + (1 + 0.2 * free) * base

    def parameters(self, outputs: Tensor) -> Tensor:
        """What ``distribution`` takes."""
        return outputs

    @abstractmethod
    def distribution(self, parameters: Tensor, temperature: float = 1.0, stop: str | None = None) -> Any:
        """Over the targets, with reparameterised draws. ``stop`` is as in ``Labels``."""

    def loss(self, evidence: Tensor, base: Tensor, targets: Tensor) -> Tensor:
        """Each node's, for members that train by gradients."""
        return -self.distribution(self.parameters(evidence + base)).log_prob(targets)

    @abstractmethod
    def moments(self, outputs: Tensor) -> Tensor:
        """What Eq. 11 averages over z."""

    def alone(self, outputs: Tensor, errors: Tensor) -> Tensor:
        """The moments of one member's evidence plus the base, given its errors on held-out targets."""
        return self.moments(outputs)

    @abstractmethod
    def entropy(self, moments: Tensor) -> Tensor:
        """Of each node, in nats."""


def _surprise(probabilities: Tensor) -> Tensor:
    return -probabilities.clamp_min(1e-30).log_().mul_(probabilities).sum(-1)


class Categorical(Likelihood):
    """One class a node."""

    task = "class"

    @staticmethod
    def targets(labels: np.ndarray, classes: int, warp: TargetTransform, device: torch.device) -> Tensor:
        return one_hot(torch.tensor(labels, device=device), classes).float()

    def base(self, mean: Tensor) -> Tensor:
        return mean.clamp_min(1e-6).log()

    def evidence(self, estimates: Tensor, mean: Tensor) -> Tensor:
        shares = estimates.clamp(0, 1) + _TO_BASE_RATE * mean + _FLOOR / len(mean)
        ratios = (shares.log() - self.base(mean)) * (mean > 0)
        return ratios - ratios.mean(-1, keepdim=True)

    def parameters(self, outputs: Tensor) -> Tensor:
        return log_softmax(outputs)

    def distribution(self, parameters: Tensor, temperature: float = 1.0, stop: str | None = None) -> Any:
        return Labels(parameters, temperature, stop)

    def moments(self, outputs: Tensor) -> Tensor:
        return softmax(outputs)

    def entropy(self, moments: Tensor) -> Tensor:
        return _surprise(moments)


class Bernoulli(Likelihood):
    """Any set of classes a node, each independent of the others given z."""

    task = "multi-label"

    @staticmethod
    def targets(labels: np.ndarray, classes: int, warp: TargetTransform, device: torch.device) -> Tensor:
        return torch.tensor(labels, device=device)

    def base(self, mean: Tensor) -> Tensor:
        return mean.logit(1e-5)

    def evidence(self, estimates: Tensor, mean: Tensor) -> Tensor:
        return estimates.clamp(0, 1).lerp(mean, 2 * _TO_BASE_RATE).logit(1e-5) - self.base(mean)

    def distribution(self, parameters: Tensor, temperature: float = 1.0, stop: str | None = None) -> Any:
        return LabelSets(parameters, temperature, stop)

    def moments(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def entropy(self, moments: Tensor) -> Tensor:
        return _surprise(moments) + _surprise(1 - moments)


class Gaussian(Likelihood):
    """A number a node, on the scale of its warp. The outputs are a mean and a log spread."""

    task = "number"

    @staticmethod
    def targets(labels: np.ndarray, classes: int, warp: TargetTransform, device: torch.device) -> Tensor:
        return torch.tensor(warp(labels)[:, None], dtype=torch.float32, device=device)

    def base(self, mean: Tensor) -> Tensor:
        return mean

    def evidence(self, estimates: Tensor, mean: Tensor) -> Tensor:
        return estimates - mean

    def outputs(self, evidence: Tensor, base: Tensor, log_trust: Tensor, free: Tensor) -> Tensor:
        # The targets' spread is 1, and the prior expects about half of that to be left.
        return torch.cat(torch.broadcast_tensors(evidence + base, free - math.log(2) - log_trust), dim=-1)

    def distribution(self, parameters: Tensor, temperature: float = 1.0, stop: str | None = None) -> Any:
        kind = PathNormal if stop == "all" else dist.Normal
        return OneANode(kind(parameters[..., :1], parameters[..., 1:].exp()), 1)

    def loss(self, evidence: Tensor, base: Tensor, targets: Tensor) -> Tensor:
        return (evidence + base - targets).square().sum(-1)

    def moments(self, outputs: Tensor) -> Tensor:
        """The first and the second."""
        mean, log_spread = outputs.unbind(-1)
        return torch.stack([mean, mean.square() + (2 * log_spread).exp()], dim=-1)

    def alone(self, outputs: Tensor, errors: Tensor) -> Tensor:
        return torch.cat([outputs, outputs.square() + errors.square().mean()], dim=1)

    def entropy(self, moments: Tensor) -> Tensor:
        """Of the Normal with these moments."""
        return (2 * math.pi * math.e * variance(moments)).log() / 2


def variance(moments: Tensor) -> Tensor:
    return (moments[..., 1] - moments[..., 0].square()).clamp_min(1e-6)


LIKELIHOODS: dict[str, type[Likelihood]] = {kind.task: kind for kind in (Categorical, Bernoulli, Gaussian)}
