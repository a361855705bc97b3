"""What the members learn from: one fit for each judged fold, and one on all training labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.folds import Folds
from pyro_gsnn.backbones.pool.tabulation import Inputs, Tabulation
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.evidence import MOST_ROWS, evidence, relative_weights
from pyro_gsnn.features.table import Table
from pyro_gsnn.graph import Graph

_MOST_ROWS_A_FIT = 30_000  # members this small gain next to nothing from more
_SAMPLE_OF_U = 64  # nodes; they only teach q_net1
_MOST_STEPS = 60  # of a member's gradient descent; more only fit the noise


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit of a member. Nothing in it depends on the labels of ``held_out``.

    Attributes:
        inputs: the graph and the table, with this fit's training labels alone.
        learnt: (rows,) the nodes to learn from, in random order.
        targets: (rows, width) their labels: one-hot, 0 or 1 for each of several labels, or a scaled number.
        held_out: the nodes that this fit is judged on; none for the fit on all labels.
        centre, spread: (columns,) the mean and standard deviation of the table over all nodes.
        options: the model's.
    """

    inputs: Inputs
    learnt: np.ndarray
    targets: Tensor
    held_out: np.ndarray
    centre: Tensor
    spread: Tensor
    options: GSNNOptions

    @property
    def steps(self) -> int:
        """How many steps a quick member takes, so that fewer --epochs shorten every member."""
        return min(self.options.epochs, _MOST_STEPS)

    def centred_rows(self, nodes: np.ndarray) -> Tensor:
        """(nodes, columns) of the table."""
        return self.inputs.table.rows(nodes) - self.centre

    @cached_property
    def unit(self) -> Tensor:
        """(columns,) factors that give each view rows of unit length.

        Columns keep their relative sizes within a view, but for degrees, which have no common unit.
        """
        factors = (self.spread > 0).float()
        for view in self.inputs.table.views:
            spread = self.spread[view.span]
            if view.of == "degrees":
                factors[view.span] /= spread.clamp_min(1e-20)
            factors[view.span] /= (factors[view.span] * spread).norm().clamp_min(1e-20)
        return factors

    @cached_property
    def factors(self) -> Tensor:
        """(columns,) ``unit``, times the weight that this fit's labels give to each view."""
        views = self.inputs.table.views
        rows, targets = self.centred_rows(self.learnt[:MOST_ROWS]) * self.unit, self.targets[:MOST_ROWS]
        weights = relative_weights([evidence(rows[:, view.span], targets).worth for view in views])
        widths = [view.span.stop - view.span.start for view in views]
        return self.unit * self.unit.new_tensor(np.repeat(weights, widths))


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The fits that every member makes.

    Attributes:
        graph: with its training and validation labels.
        fits: one without each judged fold, and then the one on all training labels.
        unseen: the validation nodes, and then a sample of the unlabelled ones.
        parallel: whether several processes train.
        notes: sentences for the summary, to which members may add.
    """

    graph: Graph
    tabulation: Tabulation
    folds: Folds
    fits: list[Fit]
    unseen: np.ndarray
    options: GSNNOptions
    parallel: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool = False) -> Self:
        """Draw the folds, choose the paths and columns, and make each fit's table."""
        aggregator, folds = Aggregator.of(graph, device), Folds.of(graph, options.seed)
        tabulation = Tabulation.fit(aggregator, folds, options.rank, options.directed)
        return replace(cls.given(aggregator, tabulation, folds, options), parallel=parallel)

    @classmethod
    def given(
        cls, aggregator: Aggregator, tabulation: Tabulation, folds: Folds, options: GSNNOptions
    ) -> Self:
        """With the folds and the choices of a tabulation already made."""
        graph, split = aggregator.graph, aggregator.graph.known_split
        whole, *of_folds = tabulation.inputs_of_fits(aggregator, folds.learnt)
        shuffled, moments = _shuffled(split.train), _moments(whole.table.parts)

        def fit_of(inputs: Inputs, held_out: np.ndarray) -> Fit:
            learnt = shuffled[np.isin(shuffled, inputs.graph.known_split.train)][:_MOST_ROWS_A_FIT]
            targets = tabulation.targets(inputs.graph, learnt, inputs.device)
            centre, spread = _moments_beside(inputs.table, whole.table, moments)
            return Fit(inputs, learnt, targets, held_out, centre, spread, options)

        fits = [fit_of(inputs, held_out) for inputs, held_out in zip(of_folds, folds.judged, strict=True)]
        fits.append(fit_of(whole, split.train[:0]))
        others = np.setdiff1d(np.arange(graph.num_nodes), split.train, assume_unique=True)
        unseen = np.concatenate([split.val, _shuffled(others)[:_SAMPLE_OF_U]])
        return cls(graph, tabulation, folds, fits, unseen, options)

    @property
    def whole(self) -> Fit:
        """The fit on all training labels."""
        return self.fits[-1]

    @property
    def links_alone(self) -> bool:
        """Whether the graph is of linked tables, and the kind to label came without features."""
        return self.graph.is_linked and not self.tabulation.encoder.has_own_columns

    def unjudged(self, tabulation: Tabulation) -> Self:
        """With no fold held out, and the table of another tabulation."""
        aggregator = self.whole.inputs.aggregator.relabelled(self.graph)
        fresh = self.given(aggregator, tabulation, Folds(self.folds.all, [], []), self.options)
        return replace(self, tabulation=tabulation, folds=fresh.folds, fits=fresh.fits)


def _shuffled(nodes: np.ndarray) -> np.ndarray:
    return nodes[torch.randperm(len(nodes), device="cpu").numpy()]


def _moments(parts: list[Tensor]) -> list[Tensor]:
    """For each part of a table, its (2, columns) mean and spread, from evenly spaced rows."""
    moments = []
    for part in parts:
        rows = part[:: 1 + len(part) // _MOST_ROWS_A_FIT].float()
        spread, centre = torch.std_mean(rows, dim=0, correction=0)
        is_constant = spread <= 1e-6 * centre.abs() + 1e-9  # but for rounding
        moments.append(torch.stack([centre, spread.masked_fill(is_constant, 0)]))
    return moments


def _moments_beside(table: Table, other: Table, of_other: list[Tensor]) -> Tensor:
    """(2, columns). The parts that the two tables share are not read again."""
    by_part = [
        known if part is shared else _moments([part])[0]
        for part, shared, known in zip(table.parts, other.parts, of_other, strict=True)
    ]
    return torch.cat(by_part, dim=1)
