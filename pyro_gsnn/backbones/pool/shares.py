"""The classes' shares where labels were picked evenly by class, by what the table's members predict."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.shares import Shares, estimate_shares, stated_shares
from pyro_gsnn.backbones.pool.members import Members, prior_weights
from pyro_gsnn.backbones.pool.sparse import Bag
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly

_NODES_ASKED = 2500  # they fix a share to a hundredth


class Poll(NamedTuple):
    """The members' pooled logits for the judged labels, whose ``truth`` is one-hot, and for other nodes."""

    held_out: Tensor
    truth: Tensor
    others: Tensor

    @classmethod
    def of(
        cls, graph: Graph, data: TrainingSet, members: Members, held_out: list[Tensor], found: list[Bag]
    ) -> Self | None:
        """None if the labels tell the shares themselves, or if there is nobody to ask."""
        if graph.task != "class" or not held_out or len(held_out[0]) <= graph.num_classes:
            return None
        others = np.setdiff1d(np.arange(graph.num_nodes), data.nodes, assume_unique=True)
        counts = np.bincount(graph.labels[data.nodes], minlength=graph.num_classes)
        if not len(others) or not picked_evenly(counts):
            return None
        asked = others[torch.randperm(len(others), device="cpu")[:_NODES_ASKED].numpy()].tolist()
        weights = prior_weights(members.names, data.mean.device)
        on_labels, on_asked = (
            torch.tensordot(weights, torch.stack(evidence), dims=1)
            for evidence in (held_out, members(data.table, asked, found, data.likelihood))
        )
        return cls(on_labels, data.targets[torch.cat([fit.held_out for fit in data.fits])], on_asked)

    def estimate(self, graph: Graph) -> Shares:
        # EM overshoots on logits that are too timid, so they get the factor that suits the held-out labels.
        factors = torch.logspace(-2, 2, 17, base=2, device=self.truth.device)
        fits = ((factors[:, None, None] * self.held_out).log_softmax(-1) * self.truth).sum((1, 2))
        right = float((self.held_out.argmax(1) == self.truth.argmax(1)).float().mean())
        chance = 1 / graph.num_classes
        skill = max(right - chance, 0) / (1 - chance)
        return estimate_shares(graph, factors[fits.argmax()] * self.others, skill)

    @property
    def shift(self) -> float:
        """The part of the gap between the mean predictions for the two that isn't noise (James and Stein)."""
        chances, (size, classes) = self.held_out.softmax(1), self.truth.shape
        by_class = self.truth.T @ chances / self.truth.sum(0).clamp_min(1)[:, None]
        noise = float((chances - self.truth @ by_class).square().sum()) / (size - classes) / size
        gap = float((chances.mean(0) - self.others.softmax(1).mean(0)).square().sum())
        return 1 - noise / gap if gap > noise else 0.0

    def shrunk(self, shares: Shares) -> Shares:
        """Even labels may come from even classes, and a weak classifier's estimate is then far off."""
        if shares.reliability:
            return shares
        of_labels = shares.predicted.sum() * self.truth.mean(0)
        return Shares(shares.counted, of_labels.lerp(shares.predicted, self.shift))


def mean_target(graph: Graph, data: TrainingSet, poll: Poll | None, stated: dict[str, float]) -> Tensor:
    """Over all nodes, for a pool without the diffusion member, which has an estimate of its own."""
    if stated:
        return stated_shares(stated, graph, data.mean.device).mean
    return poll.shrunk(poll.estimate(graph)).mean if poll else data.mean
