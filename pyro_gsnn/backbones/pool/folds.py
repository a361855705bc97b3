"""Which training labels each fit of a member learns from, and which it is judged on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, stratified_folds
from pyro_gsnn.graph.forward import forward_folds
from pyro_gsnn.graph.timeline import Examples, iso_times

FOLDS = 4
"""A member is judged with three quarters of its labels. More folds cost more than they gain."""
_ENOUGH_TO_JUDGE = 1000  # labels; they fix a weight to about a tenth
_ENOUGH_VALIDATION_LABELS = 400  # to spare the refits, which are most of a fit's cost


@dataclass(frozen=True, eq=False)
class Folds:
    """Sorted rows of training nodes.

    Attributes:
        all: a partition of the training nodes, but for a class's only one. A training node's label features
            leave out its own part. There is none with times, where the features are made as of each time.
        judged: the folds that are held out, each from one fit.
        learnt: for each judged fold, the nodes whose labels that fit may read.
    """

    all: list[np.ndarray]
    judged: list[np.ndarray]
    learnt: list[np.ndarray]

    @classmethod
    def of(cls, graph: Graph, seed: int) -> Self:
        """Stratified random folds; or forward folds, if the graph has times."""
        if graph.timeline:
            return cls._forward(graph, graph.timeline.examples)
        split, strata = graph.known_split, graph.strata
        a_class = len(split.train) // len(np.unique(strata[split.train]))
        folds = stratified_folds(strata, split.train, min(max(a_class, 2), FOLDS), seed)
        if len(split.val) >= _ENOUGH_VALIDATION_LABELS or not folds:
            return cls(folds, [], [])
        judged = folds[: max(1, round(_ENOUGH_TO_JUDGE / len(folds[0])))]
        return cls(folds, judged, [np.setdiff1d(split.train, fold, assume_unique=True) for fold in judged])

    @classmethod
    def _forward(cls, graph: Graph, examples: Examples) -> Self:
        split = graph.known_split
        if len(split.val) >= _ENOUGH_VALIDATION_LABELS:
            return cls([], [], [])
        folds = forward_folds(examples, graph.labels, split.train)
        if not folds and not len(split.val):
            dates = iso_times(np.unique(examples.time[split.train]))
            raise InputError(
                f"The labels lie on {len(dates):,} date(s), from {dates[0]} to {dates[-1]}, which is too few "
                "for a forward fold: the model is judged on labels that are dated after the horizons of "
                "earlier, varied ones have ended. Add labels at earlier dates, or shorten --horizon."
            )
        return cls([], [fold.held_out for fold in folds], [fold.learnt for fold in folds])

    @property
    def judged_nodes(self) -> np.ndarray:
        """Fold after fold."""
        return np.concatenate([np.empty(0, np.int64), *self.judged])

    @property
    def judge_all(self) -> bool:
        """Whether every part of a partition is held out once, so that the fits together cover all labels."""
        return len(self.judged) == len(self.all) > 1

    def numbers(self, train: np.ndarray) -> np.ndarray:
        """The part of each of the sorted training nodes. Those in none have one to themselves."""
        numbers = np.full(len(train), len(self.all))
        for at, fold in enumerate(self.all):
            numbers[np.searchsorted(train, fold)] = at
        return numbers
