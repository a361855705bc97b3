"""The members for graphs with times. They read the features as of each example's time, column by column."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.stats import rankdata
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.features.table import Rows
from pyro_gsnn.nn.boosting import BoostedTrees, Schedule, boost
from pyro_gsnn.nn.forest import Forest, grow

_RECENCY = 1.5  # the latest label weighs e to this power times the earliest
_MOST_ROWS = 40_000  # of a fit; they bound its time and memory
_ROWS_A_CHUNK = 16_384  # of a prediction; they bound its memory

_BOOSTING = Schedule(trees=160, depth=4, rate=0.05, prior_rows=20)
_BOOSTED_FOR_A_FOLD = 80  # trees; their sum is a little rougher than the last fit's, which flatters nothing
_BOOSTED_A_STEP = 3  # trees; so that fewer --epochs shorten every member
_ROWS_AT_THAT_RATE = 10_000  # more labels bear larger steps, by the root of their number
_HIGHEST_RATE = 0.15  # fewer trees take larger steps, but a round of them stays short of a whole Newton step

_FURTHEST = 5.0  # standard deviations; more would let a rare flag decide, and fewer cut large amounts off
_PRIOR_ROWS = 10.0  # the penalty, as a number of labels; the weighted columns have a total variance of 1
_MOST_LINEAR_STEPS = 25  # of L-BFGS, which starts with the curvature at the base rate

_SUBSPACE = 24  # columns a tree
_SMALLEST_LEAF, _ROWS_A_LEAF_ROW = 6, 2000  # a leaf holds one more label for each this many


def _features(inputs: Inputs, rows: np.ndarray) -> Tensor:
    features = inputs.graph.features
    assert isinstance(features, np.ndarray)
    return torch.from_numpy(features[rows]).to(inputs.device)


def _times(inputs: Inputs) -> np.ndarray:
    assert inputs.graph.timeline is not None
    return inputs.graph.timeline.examples.time.view(np.int64)


@dataclass(frozen=True, eq=False)
class Sample:
    """The labelled examples of one fit, or a weighted sample of them, in random order.

    Attributes:
        table, targets: (rows, columns) and (rows, width).
        weights: (rows, 1), larger for later labels.
        chances: (rows,) with which each was kept.
    """

    fit: Fit
    table: Tensor
    targets: Tensor
    weights: Tensor
    chances: Tensor

    @classmethod
    def of(cls, fit: Fit, data: TrainingSet, rows: np.ndarray) -> Self:
        """Of too many ``rows``, the rare and the extreme are likeliest to be kept, and then weigh less."""
        rows = rows[torch.randperm(len(rows), device="cpu").numpy()]
        targets = data.tabulation.targets(data.graph, rows, fit.inputs.device)
        lateness = rankdata(_times(fit.inputs)[rows]) / len(rows)
        weights = targets.new_tensor(np.exp(_RECENCY * lateness))
        errors = (targets - targets.mean(0)).norm(dim=1)
        sizes = errors + errors.mean() + 1e-9
        chances = (_MOST_ROWS * sizes / sizes.sum()).clamp(float(len(rows) <= _MOST_ROWS), 1)
        kept = torch.rand_like(chances) < chances
        table, weights = _features(fit.inputs, rows[kept.cpu().numpy()]), (weights / chances)[kept, None]
        return cls(fit, table, targets[kept], weights / weights.mean(), chances[kept])

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """(columns,) each: the weighted mean and standard deviation. A constant column's is infinite."""
        shares = self.weights[:, 0] / self.weights.sum()
        centre = shares @ self.table
        spread = (shares @ (self.table - centre).square_()).sqrt()
        return centre, spread.masked_fill(spread < 1e-4, torch.inf)

    @cached_property
    def relevance(self) -> Tensor:
        """(columns,) shares, in proportion to the size of each one's correlation with the targets."""
        errors = self.weights * (self.targets - (self.weights * self.targets).mean(0))
        sizes = (errors.T @ self.table).norm(dim=0) / self.moments[1] + 1e-12
        return sizes / sizes.sum()

    def derivatives(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, width) each: the weighted log likelihood's gradient, and the size of its curvature."""
        likelihood, outputs = self.fit.inputs.likelihood, evidence + self.fit.inputs.base
        if likelihood.task == "number":
            return self.weights * (self.targets - outputs), self.weights
        expected = likelihood.moments(outputs)
        return self.weights * (self.targets - expected), self.weights * expected * (1 - expected)


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedMember(Member):
    """Each fit chooses its columns by its own labels.

    Validation labels are the latest, and so the most informative. They are learnt too, for later examples.

    Attributes:
        without_validation: the fit that answers up to ``validated_until``; None without validation labels.
        validated_until: the time of the last validation label, in microseconds.
    """

    without_validation: Member | None = None
    validated_until: int = 0

    usual_weight = 0.2

    @classmethod
    def serves(cls, data: TrainingSet) -> bool:
        return data.graph.timeline is not None

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        members = [cls.learnt(Sample.of(fit, data, fit.inputs.graph.known_split.train)) for fit in data.fits]
        if len((split := data.graph.known_split).val):
            on_all = cls.learnt(Sample.of(data.whole, data, split.visible))
            until = int(_times(data.whole.inputs)[split.val].max())
            members[-1] = replace(on_all, without_validation=members[-1], validated_until=until)
        return [Training.of(members, data)]

    @classmethod
    @abstractmethod
    def learnt(cls, sample: Sample) -> Self:
        """Fit it."""

    @abstractmethod
    def evidence_from(self, table: Tensor, inputs: Inputs) -> Tensor:
        """(rows, width), from (rows, columns) features."""

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        places = np.arange(inputs.graph.num_nodes)[rows]
        chunks = np.array_split(places, 1 + len(places) // _ROWS_A_CHUNK)
        evidence = torch.cat([self.evidence_from(_features(inputs, chunk), inputs) for chunk in chunks])
        earlier = np.flatnonzero(_times(inputs)[places] <= self.validated_until)
        if self.without_validation and len(earlier):
            evidence[earlier.tolist()] = self.without_validation.evidence(inputs, places[earlier].tolist())
        return evidence


@dataclass(frozen=True, eq=False)
class Boosting(TimedMember):
    """Finds thresholds and interactions, and columns that matter only beside others."""

    trees: BoostedTrees

    description = "boosted trees"
    usual_weight = 0.3  # alone, it is the strongest

    @property
    def title(self) -> str:
        """It stands in for the static member of this name, which the verdict compares with."""
        return "trees"

    @classmethod
    def learnt(cls, sample: Sample) -> Self:
        most = _BOOSTED_FOR_A_FOLD if len(sample.fit.held_out) else _BOOSTING.trees
        trees = min(most, _BOOSTED_A_STEP * sample.fit.steps)
        rate = _BOOSTING.rate * max(len(sample.table) / _ROWS_AT_THAT_RATE, 1) ** 0.5
        schedule = _BOOSTING._replace(trees=trees, rate=min(rate * _BOOSTING.trees / trees, _HIGHEST_RATE))
        if sample.fit.inputs.likelihood.task != "class" or sample.targets.shape[1] != 2:
            return cls(boost(sample.table, sample.derivatives, sample.targets.shape[1], schedule))

        def of_log_odds(log_odds: Tensor) -> tuple[Tensor, Tensor]:
            gradients, curvatures = sample.derivatives(_of_two_classes(log_odds))
            return gradients[:, 1:], curvatures[:, 1:]

        return cls(boost(sample.table, of_log_odds, 1, schedule))

    def evidence_from(self, table: Tensor, inputs: Inputs) -> Tensor:
        outputs = self.trees(table)
        return outputs if outputs.shape[1] == len(inputs.mean) else _of_two_classes(outputs)


def _of_two_classes(log_odds: Tensor) -> Tensor:
    """Two classes need one output, which halves the work."""
    return torch.cat([-log_odds, log_odds], dim=1) / 2


@dataclass(frozen=True, eq=False)
class Linear(TimedMember):
    """A linear or logistic regression, in which a weight's prior variance is its column's relevance.

    Attributes:
        centre, spread: (columns,) standardise the features.
        weights: (columns + 1, width); the last row is the bias.
    """

    centre: Tensor
    spread: Tensor
    weights: Tensor

    description = "a linear model of the history"

    @classmethod
    def learnt(cls, sample: Sample) -> Self:
        inputs, (centre, spread) = sample.fit.inputs, sample.moments
        prior_spreads = torch.cat([sample.relevance.sqrt(), centre.new_tensor([10.0])])  # the bias is free
        rows = _standardised(sample.table, centre, spread).mul_(prior_spreads)
        curvature = sample.derivatives(torch.zeros_like(sample.targets))[1].mean()
        penalty = _PRIOR_ROWS * curvature * (2 if inputs.likelihood.task == "class" else 1)
        # In these coordinates the loss is nearly round, so a few steps reach its minimum.
        hessian = (curvature * ((rows * sample.weights).T @ rows)).double()
        hessian.diagonal().add_(penalty)
        root = torch.linalg.cholesky(hessian)
        identity = torch.eye(len(root), device=root.device)
        whitening = torch.linalg.solve_triangular(root.float(), identity, upper=False).T

        def weights_at(point: np.ndarray) -> Tensor:
            return whitening @ rows.new_tensor(point).view(len(whitening), -1)

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_at(point)
            evidence = rows @ weights
            losses = inputs.likelihood.loss(evidence, inputs.base, sample.targets)
            losses = losses / 2 if inputs.likelihood.task == "number" else losses  # a squared error
            loss = sample.weights[:, 0].double() @ losses.double() + penalty * weights.square().sum() / 2
            gradient = penalty * weights - (sample.derivatives(evidence)[0].T @ rows).T
            return float(loss), (whitening.T @ gradient).flatten().double().cpu().numpy()

        start = np.zeros(len(whitening) * sample.targets.shape[1])
        options = {"maxiter": _MOST_LINEAR_STEPS, "ftol": 1e-6}
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        return cls(centre, spread, prior_spreads[:, None] * weights_at(best))

    def evidence_from(self, table: Tensor, inputs: Inputs) -> Tensor:
        return _standardised(table, self.centre, self.spread) @ self.weights


def _standardised(table: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    """With a last column of ones."""
    scores = (table - centre).div_(spread).clamp_(-_FURTHEST, _FURTHEST)
    return torch.nn.functional.pad(scores, (0, 1), value=1.0)


@dataclass(frozen=True, eq=False)
class HistoryForest(TimedMember):
    """Extremely randomised trees, each on columns that are drawn by their relevance."""

    forest: Forest

    usual_weight = 0.1  # alone, it is the weakest of the three

    @property
    def title(self) -> str:
        """As for ``Boosting``."""
        return "trees"

    @classmethod
    def learnt(cls, sample: Sample) -> Self:
        trees = sample.fit.steps  # one a step, so that fewer --epochs shorten every member
        chances = sample.relevance.square().expand(trees, -1) + 1e-12
        subspaces = torch.multinomial(chances, min(_SUBSPACE, chances.shape[1])).cpu().numpy()
        leaf = _SMALLEST_LEAF + len(sample.table) // _ROWS_A_LEAF_ROW
        of_classes = sample.fit.inputs.likelihood.task == "class"
        # The trees take no weights. Those for lateness gained nothing, but those of sampling must be undone.
        kept = torch.rand_like(sample.chances) * sample.chances < sample.chances.min()
        return cls(grow(sample.table[kept], sample.targets[kept], subspaces, of_classes, leaf))

    def evidence_from(self, table: Tensor, inputs: Inputs) -> Tensor:
        return inputs.evidence_of(self.forest(table))
