"""The table, the targets and the folds that every member learns from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.features.evidence import MOST_ROWS, evidence, relative_weights
from pyro_gsnn.features.table import Table
from pyro_gsnn.graph import Graph, stratified_folds
from pyro_gsnn.inference.likelihoods import Likelihood

FOLDS = 4
"""A member is judged with three quarters of its labels. More folds cost more than they gain."""
_ENOUGH_TO_JUDGE = 1000  # labels; they fix a weight to about a tenth
_ENOUGH_VALIDATION_LABELS = 400  # to spare the refits, which are most of a fit's cost
_MOST_ROWS_A_FIT = 30_000


class Folds(NamedTuple):
    """``all`` hold every training node but a class's only one. Refits leave ``judged`` ones out."""

    all: list[np.ndarray]
    judged: list[np.ndarray]

    @classmethod
    def of(cls, graph: Graph, seed: int) -> Self:
        split, strata = graph.known_split, graph.strata
        a_class = len(split.train) // len(np.unique(strata[split.train]))
        folds = stratified_folds(strata, split.train, min(max(a_class, 2), FOLDS), seed)
        if len(split.val) >= _ENOUGH_VALIDATION_LABELS or not folds:
            return cls(folds, [])
        return cls(folds, folds[: max(1, round(_ENOUGH_TO_JUDGE / len(folds[0])))])

    def numbers(self, train: np.ndarray) -> np.ndarray:
        """The fold of each training node. Those in none have one to themselves."""
        numbers = np.full(len(train), len(self.all))
        for at, fold in enumerate(self.all):
            numbers[np.searchsorted(train, fold)] = at
        return numbers


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit of a member.

    Attributes:
        learnt, held_out: positions among the training nodes.
        factors: for each column. They give a view rows of unit length, times its weight by this fit's labels.
    """

    learnt: Tensor
    held_out: Tensor
    factors: Tensor


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training nodes' ``rows`` of the table, less the ``centre`` of all nodes' rows.

    Attributes:
        unit: factors that give each view rows of unit length.
        fits: those without a judged fold, then the one on all labels.
    """

    likelihood: Likelihood
    table: Table
    nodes: np.ndarray
    rows: Tensor
    centre: Tensor
    spread: Tensor
    unit: Tensor
    targets: Tensor
    fits: list[Fit]
    all_folds_judged: bool

    @classmethod
    def of(cls, graph: Graph, table: Table, targets: Tensor, folds: Folds, likelihood: Likelihood) -> Self:
        train, device = graph.known_split.train, targets.device
        sample = table.rows(slice(None, None, 1 + graph.num_nodes // _MOST_ROWS_A_FIT))
        centre, spread = sample.mean(0), sample.std(0, correction=0)
        spread = spread * (spread > 1e-6 * centre.abs() + 1e-9)
        rows, unit = table.rows(train.tolist()) - centre, _unit_factors(table, spread)
        order, numbers = torch.randperm(len(train), device="cpu").numpy(), folds.numbers(train)

        def without(fold: int) -> Fit:
            learnt = torch.tensor(order[numbers[order] != fold][:_MOST_ROWS_A_FIT], device=device)
            some, wanted = rows[learnt[:MOST_ROWS]] * unit, targets[learnt[:MOST_ROWS]]
            weights = relative_weights([evidence(some[:, v.span], wanted).worth for v in table.views])
            by_column = np.repeat(weights, [view.span.stop - view.span.start for view in table.views])
            held_out = torch.tensor(np.flatnonzero(numbers == fold), device=device)
            return Fit(learnt, held_out, unit * unit.new_tensor(by_column))

        fits = [*map(without, range(len(folds.judged))), without(-1)]
        every = len(folds.judged) == len(folds.all) > 1
        return cls(likelihood, table, train, rows, centre, spread, unit, targets, fits, every)

    @property
    def mean(self) -> Tensor:
        return self.targets.mean(0)


def _unit_factors(table: Table, spread: Tensor) -> Tensor:
    """Columns keep their relative sizes within a view, but for degrees, which have no common unit."""
    factors = (spread > 0).float()
    for view in table.views:
        if view.of == "degrees":
            factors[view.span] /= spread[view.span].clamp_min(1e-20)
        factors[view.span] /= (factors[view.span] * spread[view.span]).norm().clamp_min(1e-20)
    return factors
