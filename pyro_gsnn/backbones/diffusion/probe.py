"""A closed-form stand-in for p_net, cheap enough to cross-fit under every setting of a parameter."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from pyro_gsnn.features.regression import solve_ridge
from pyro_gsnn.graph import Graph

_MOST_LABELS = 2000  # of each role; more would only slow the profile
# The constant column beside rows of length 1; set by hand, it decides how far the bias shrinks.
_INTERCEPT = 0.7
_BIAS_PRECISION = 2.0  # of a Normal prior, which keeps the bias of a class without labels finite
_USUAL_SHARPNESS, _SHARPNESS_SPREAD = 2.0, 1.0  # a log-normal prior on the factor from scores to logits
_LOGITS_AT_ONCE = 2**19  # 2 MB


def as_table(values: Tensor, centre: Tensor) -> Tensor:
    """What the probe reads: centred rows of unit length, and a constant for a penalised intercept."""
    return pad(normalize(values - centre, dim=1), (0, 1), value=_INTERCEPT)


def spread_of(scores: Tensor) -> Tensor:
    """The root mean square of (..., nodes, classes) scores, about each node's mean."""
    centred = scores - scores.mean(-1, keepdim=True)
    return centred.square().mean((-2, -1), keepdim=True).sqrt().clamp_min(1e-9)


def standardised(scores: Tensor) -> Tensor:
    """Scores with no offset within a node, and a spread of 1 in all."""
    return (scores - scores.mean(-1, keepdim=True)) / spread_of(scores)


def _at_most(nodes: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(nodes) <= _MOST_LABELS:
        return nodes
    one_a_class = nodes[np.unique(labels[nodes], return_index=True)[1]]
    return np.union1d(rng.choice(nodes, _MOST_LABELS, replace=False), one_a_class)


@dataclass(frozen=True, eq=False)
class Probe:
    """Class-balanced ridge regression, fitted once for each fold of the training labels and once on them all.

    Attributes:
        rows: the training nodes, then the validation nodes.
        targets: their one-hot labels.
        member: (fits, rows), 1 where a fit learns from a row. The last fit has every training row.
        judge: for each row, the fit that didn't learn from it.
        judged: 1 for the rows that count as evidence.
        penalty: multiplies the ridge penalty.
    """

    rows: Tensor
    targets: Tensor
    member: Tensor
    judge: Tensor
    judged: Tensor
    penalty: float = 1.0

    @classmethod
    def of(cls, graph: Graph, device: torch.device, seed: int, folds: list[np.ndarray]) -> Self:
        """``folds`` hold training nodes. Without any, only validation nodes are judged."""
        rng = np.random.default_rng(seed)
        train, val = (
            _at_most(nodes, graph.labels, rng) for nodes in (graph.known_split.train, graph.known_split.val)
        )
        rows = np.concatenate([train, val])
        labels = graph.labels[rows]
        folds = [np.flatnonzero(np.isin(train, fold)) for fold in folds]
        member = np.tile(np.arange(len(rows)) < len(train), (len(folds) + 1, 1))
        judge = np.full(len(rows), len(folds))
        for index, fold in enumerate(folds):
            member[index, fold], judge[fold] = False, index
        judged = ~member[judge, np.arange(len(rows))]
        rows_, labels_, member_, judge_, judged_ = (
            torch.tensor(part, device=device) for part in (rows, labels, member, judge, judged)
        )
        return cls(
            rows_, one_hot(labels_, graph.num_classes).float(), member_.float(), judge_, judged_.float()
        )

    @property
    def labels_a_class(self) -> float:
        return float(self.member[-1].sum()) / self.targets.shape[1]

    def weights(self, table: Tensor) -> Tensor:
        """(fits, width, classes), from the table's ``rows``."""
        size = int(self.member[-1].sum())
        table, targets, member = table[:size], self.targets[:size], self.member[:, :size]
        weight = member * ((member @ targets).clamp_min(1).reciprocal() @ targets.T)
        root = (weight / weight.sum(1, keepdim=True)).sqrt()[..., None]
        inputs, outputs = root * table, root * (targets - 1 / targets.shape[1])
        return solve_ridge(inputs, outputs, self.penalty * (2 / size + 0.002))

    def held_out(self, per_fit: Tensor) -> Tensor:
        """From (fits, rows, classes), each row as its judge sees it."""
        return per_fit[self.judge, torch.arange(len(self.rows), device=self.rows.device)]

    def scores(self, table: Tensor) -> Tensor:
        return self.held_out(table @ self.weights(table))

    def tuned(self, table: Tensor) -> Self:
        """With the posterior mean of the log penalty."""
        log_penalties = torch.tensor([-2.0, -1.0, 0.0, 1.0], device=table.device)
        probes = [replace(self, penalty=factor) for factor in log_penalties.exp().tolist()]
        evidence = torch.stack([probe.evidence(probe.scores(table))[0] for probe in probes])
        posterior = (evidence - (log_penalties + 0.3).square() / 2).softmax(0)
        return replace(self, penalty=math.exp(posterior @ log_penalties))

    def evening_bias(self, held_out: Tensor) -> Tensor:
        """The offsets under which held-out logits favour no class, if all classes are equally common.

        They are the mode of the class-balanced likelihood under a Normal prior.
        """
        judged = self.targets * self.judged[:, None]
        counts = judged.sum(0)
        weights = judged @ (counts.mean() / counts.clamp_min(1))
        wanted, bias = weights @ judged, torch.zeros_like(counts)
        for _ in range(20):
            probabilities = (held_out + bias).softmax(1)
            curvature = _BIAS_PRECISION + 2 * weights @ (probabilities * (1 - probabilities))
            bias += ((wanted - weights @ probabilities - _BIAS_PRECISION * bias) / curvature).clamp(-1, 1)
        return bias

    def skill(self, held_out: Tensor) -> float:
        """Mean held-out recall, scaled so that guessing scores 0 and perfection 1; 1 if nothing is judged."""
        judged = self.targets * self.judged[:, None]
        right = (judged * one_hot(held_out.argmax(1), judged.shape[1])).sum(0)
        present = judged.any(0)
        if not present.any():
            return 1.0
        chance = 1 / judged.shape[1]
        return max(0.0, (float((right / judged.sum(0))[present].mean()) - chance) / (1 - chance))

    def evidence(self, scores: Tensor, offset: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """The log-likelihood of held-out labels under logits ``sharpness * standardised(scores) + offset``.

        The sharpness is integrated out; its posterior mean is returned too.
        """
        steps = torch.linspace(-3.5, 2, 23, device=scores.device)
        sharpness = _USUAL_SHARPNESS * (_SHARPNESS_SPREAD * steps).exp()
        shares = (self.targets.sum(0) + 1).log()
        # Class by class, since a short last axis is slow; and a few factors at a time, to stay in the cache.
        by_class = standardised(scores).T.contiguous()
        fixed = (offset + shares).expand_as(scores).T.contiguous()
        labels = self.targets.argmax(1)[None, None]
        likelihoods = [
            torch.addcmul(fixed, factors[:, None, None], by_class)
            .log_softmax(1)
            .take_along_dim(labels, dim=1)[:, 0]
            for factors in sharpness.split(1 + _LOGITS_AT_ONCE // by_class.numel())
        ]
        joint = torch.cat(likelihoods) @ self.judged - steps.square() / 2
        return joint.logsumexp(0) - math.log(len(steps)), (joint.softmax(0) @ sharpness.log()).exp()
