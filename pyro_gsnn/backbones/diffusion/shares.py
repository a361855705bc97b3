"""The classes' shares of all nodes: stated, counted from labels drawn at random, or estimated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.filters import SHARE_SCALE
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly

_CERTAIN = 10_000.0  # the labels that a stated share is worth
_MOST_NODES = 20_000  # a sample of this size gives a share to under half a point
_MOST_DRAWN = 1000  # the shares count as this many nodes at most, since they are estimates themselves


@dataclass(frozen=True, eq=False)
class Shares:
    """Evidence for the shares as class counts: ``counted`` labels, and what predictions are worth."""

    counted: Tensor
    predicted: Tensor

    @property
    def counts(self) -> Tensor:
        return self.counted + self.predicted

    @property
    def mean(self) -> Tensor:
        return (self.counts + 1) / (self.counts + 1).sum()

    @property
    def reliability(self) -> float:
        """The part of the evidence that comes from labels and not from the model's own predictions."""
        return float(self.counted.sum() / self.counts.sum().clamp_min(1e-9))

    @property
    def evenness(self) -> float:
        """The chance that two nodes differ in class, over what it is with even shares."""
        return float(1 - self.mean.square().sum()) / (1 - 1 / len(self.mean))

    def with_drawn_labels(self, nodes: int) -> Tensor:
        """The counts that z answers to. q(z) is given Y_U, whose draws are held near the mean."""
        return self.counts + min(nodes, _MOST_DRAWN) * self.mean

    def normal(self, nodes: int) -> tuple[Tensor, Tensor]:
        """Laplace's approximation to the posterior of the shares' coordinates of z."""
        log_mean = self.mean.log()
        precision = 1 + SHARE_SCALE**2 * self.with_drawn_labels(nodes).sum() * self.mean * (1 - self.mean)
        return (log_mean - log_mean.mean()) / SHARE_SCALE, precision.rsqrt()


def stated_shares(stated: Mapping[str, float], graph: Graph, device: torch.device) -> Shares:
    """From ``--class-prior``. Classes that it leaves out divide what is left of 1 evenly."""
    names = graph.class_names
    if unknown := [name for name in stated if name not in names]:
        raise InputError(f"--class-prior names the class {unknown[0]!r}; the classes are {', '.join(names)}.")
    left, unnamed = 1 - sum(stated.values()), len(names) - len(stated)
    if unnamed and left <= 0:
        raise InputError(
            "--class-prior leaves nothing for the other classes. Name them all, or sum to less than 1."
        )
    shares = torch.tensor([stated.get(name, left / max(unnamed, 1)) for name in names], device=device)
    return Shares(_CERTAIN * shares / shares.sum(), torch.zeros_like(shares))


def label_shift(shares: Shares, graph: Graph) -> Tensor:
    """The log ratio of each class's share among the training labels to its share of all nodes."""
    counts = np.bincount(graph.labels[graph.known_split.train], minlength=graph.num_classes)
    picked = shares.counted.new_tensor(counts / counts.sum()).clamp_min(1e-6)
    # Correcting for shares that the model itself estimated would feed its errors back to it.
    return (picked / shares.mean).log() * shares.reliability


def estimate_shares(graph: Graph, logits: Tensor, skill: float) -> Shares:
    """Count the labels that look randomly drawn, and add the mixture weights that best explain ``logits``.

    The latter is the EM of Saerens et al. (2002). It is only as good as the classifier, so it counts for no
    more than the labels that trained that, and for less if that has little ``skill``.
    """
    split, classes = graph.known_split, graph.num_classes
    by_role = [np.bincount(graph.labels[nodes], minlength=classes) for nodes in (split.train, split.val)]
    counted = logits.new_tensor(sum((c for c in by_role if not picked_evenly(c)), np.zeros(classes)))
    a_class = len(split.train) / classes
    worth = len(split.train) * (a_class + 1) / (a_class + 3) * min(2 * skill, 1)
    likelihood = (
        logits[torch.randperm(len(logits), device=logits.device)[:_MOST_NODES]].T.contiguous().softmax(0)
    )
    shares = Shares(counted, torch.zeros_like(counted))
    for _ in range(50):
        joint = likelihood * shares.mean[:, None]
        shares = Shares(counted, worth * (joint / joint.sum(0)).mean(1))
    return shares
