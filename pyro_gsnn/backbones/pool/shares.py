"""The classes' shares where labels were picked evenly by class, by what the table's members predict."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.shares import Shares, estimate_shares, stated_shares
from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.backbones.pool.weights import prior_weights
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly

_SAMPLE = 2500  # nodes; they fix a share to a hundredth


class ShareEstimate(NamedTuple):
    """The members' pooled logits for the judged labels, whose ``truth`` is one-hot, and for other nodes."""

    held_out: Tensor
    truth: Tensor
    others: Tensor

    @classmethod
    def of(cls, data: TrainingSet, members: list[Member], held_out: list[Tensor]) -> Self | None:
        """None if the labels tell the shares themselves, or if no member or node is there to estimate from.

        Args:
            held_out: each member's (judged nodes, classes) out-of-fold evidence.
        """
        graph, inputs = data.graph, data.whole.inputs
        if graph.task != "class" or not held_out or len(held_out[0]) <= graph.num_classes:
            return None
        train = graph.known_split.train
        others = np.setdiff1d(np.arange(graph.num_nodes), train, assume_unique=True)
        if not len(others) or not picked_evenly(
            np.bincount(graph.labels[train], minlength=graph.num_classes)
        ):
            return None
        sample = others[torch.randperm(len(others), device="cpu")[:_SAMPLE].numpy()]
        weights = prior_weights(members, inputs.device)
        on_labels = torch.tensordot(weights, torch.stack(held_out), dims=1)
        on_sample = torch.tensordot(
            weights, torch.stack([each.evidence(inputs, sample) for each in members]), dims=1
        )
        return cls(
            on_labels, data.tabulation.targets(graph, data.folds.judged_nodes, inputs.device), on_sample
        )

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

    def shrunk(self, shares: Shares, links_alone: bool) -> Shares:
        """Even labels may come from even classes, and a weak classifier's estimate is then far off."""
        if shares.reliability:
            return shares
        of_labels = shares.predicted.sum() * self.truth.mean(0)
        if links_alone:  # The nodes at one hub then look the same, and EM gives them all to one class.
            return Shares(shares.counted, of_labels)
        return Shares(shares.counted, of_labels + self.shift * (shares.predicted - of_labels))


def mean_target(
    data: TrainingSet, trainings: list[Training], evidence: list[Tensor]
) -> tuple[Tensor, list[str], dict[str, float]]:
    """The (width,) mean target over all nodes; and the findings of the member that estimated it, if one did.

    Args:
        evidence: each training's.
    """
    judged, others = (
        len(data.folds.judged_nodes),
        [at for at, each in enumerate(trainings) if not each.shares],
    )
    estimate = ShareEstimate.of(
        data, [trainings[at].member for at in others], [evidence[at][:judged] for at in others]
    )
    inputs = data.whole.inputs
    for training in trainings:
        if training.shares:
            shares = estimate.shrunk(training.shares, data.links_alone) if estimate else training.shares
            return shares.mean, *training.findings(shares)
    if stated := dict(data.options.class_prior):
        return stated_shares(stated, data.graph, inputs.device).mean, [], {}
    if estimate is None:
        return inputs.mean, [], {}
    return estimate.shrunk(estimate.estimate(data.graph), data.links_alone).mean, [], {}
