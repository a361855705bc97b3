"""The rows of an edge table, never merged, and the one rule that makes a matrix of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.blocks import Block
from pyro_gsnn.graph.limits import check_size

NO_NODE = -1
"""The end of a row whose foreign key is null, or whose node lies outside a part of the graph."""


def number_features(values: np.ndarray) -> sp.csr_array:
    """(rows, columns) of numbers as ``Events.features``. What is infinite in float32 is missing."""
    finite = abs(values.astype(np.float64, copy=False)) <= np.finfo(np.float32).max
    return sp.csr_array(np.where(finite, values, np.nan).astype(np.float32))


@dataclass(frozen=True, eq=False)
class Events:
    """Rows that each link a node to another, such as purchases. A pair may have many.

    Attributes:
        source, target: (rows,) row numbers of the two kinds of node, or ``NO_NODE``.
        shape: the numbers of nodes in those kinds.
        weight: (rows,) not negative; None if the rows are unweighted.
        features: (rows, columns) the other columns, unscaled, with an indicator for each category.
            NaN is a missing value.
        blocks: where those came from. Each names its features.
    """

    source: np.ndarray
    target: np.ndarray
    shape: tuple[int, int]
    weight: np.ndarray | None = None
    features: sp.csr_array | None = None
    blocks: tuple[Block, ...] = ()

    def __post_init__(self) -> None:
        check_size("edges", len(self))
        parts = (self.target, self.weight, self.features)
        if any(part is not None and part.shape[0] != len(self) for part in parts):
            raise InputError("The ends, weights and columns of the edges differ in length. Give one of each.")
        for end, size in zip((self.source, self.target), self.shape, strict=True):
            if end.size and not NO_NODE <= end.min() <= end.max() < size:
                raise InputError(f"Edge ends must be whole row numbers from 0 to {size - 1}.")

    def __len__(self) -> int:
        return len(self.source)

    def matrix(self) -> sp.csr_array:
        """The edges, of ``shape``. A repeated pair counts once or, with weights, at their sum.

        A row that lacks an end, or has the weight 0, makes no edge.
        """
        values = np.ones(len(self), bool) if self.weight is None else self.weight
        links = (self.source != NO_NODE) & (self.target != NO_NODE) & (values != 0)
        ends = self.source[links], self.target[links]
        return sp.csr_array((values[links], ends), shape=self.shape).astype(np.float32, copy=False)

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions, in their order."""
        return replace(
            self,
            source=self.source[rows],
            target=self.target[rows],
            weight=None if self.weight is None else self.weight[rows],
            features=None if self.features is None else self.features[rows],
        )

    def followed_by(self, others: Sequence["Events"]) -> Self:
        """These rows and then the others, which have the same columns, in the largest of their shapes."""
        parts: list[Events] = [self, *others]
        if not others:
            return self
        weights = [np.ones(len(part), np.float32) if part.weight is None else part.weight for part in parts]
        return replace(
            self,
            source=np.concatenate([part.source for part in parts]),
            target=np.concatenate([part.target for part in parts]),
            shape=(max(part.shape[0] for part in parts), max(part.shape[1] for part in parts)),
            weight=np.concatenate(weights) if any(part.weight is not None for part in parts) else None,
            features=None if self.features is None else sp.vstack([p.features for p in parts], format="csr"),
        )

    def both_ways(self) -> Self:
        """Within one kind, with the reverse of each row whose pair is not given in reverse already."""
        forth = self.source.astype(np.int64) * (self.shape[0] + 1) + self.target
        back = self.target.astype(np.int64) * (self.shape[0] + 1) + self.source
        lone = self.take(np.flatnonzero(~np.isin(back, forth)))
        return self.followed_by([replace(lone, source=lone.target, target=lone.source)])

    @cached_property
    def incidence(self) -> tuple[sp.csr_array, sp.csr_array]:
        """(sources, rows) and (targets, rows), with a 1 where a row starts, or ends, at a node."""

        def at(end: np.ndarray, size: int) -> sp.csr_array:
            rows = np.flatnonzero(end != NO_NODE)
            return sp.csr_array((np.ones(len(rows), np.float32), (end[rows], rows)), shape=(size, len(self)))

        return at(self.source, self.shape[0]), at(self.target, self.shape[1])

    def around(self, sources: np.ndarray, targets: np.ndarray) -> Self:
        """The rows that touch these nodes, which are numbered anew in their order. Other ends are cut."""
        starting, ending = self.incidence
        part = self.take(np.union1d(starting[sources].indices, ending[targets].indices))
        return replace(
            part,
            source=_places(part.source, sources),
            target=_places(part.target, targets),
            shape=(len(sources), len(targets)),
        )

    def among(self, sources: np.ndarray, targets: np.ndarray) -> Self:
        """As ``around``, but without the rows that link to any other node."""
        inside = np.isin(self.source, np.append(sources, NO_NODE))
        inside &= np.isin(self.target, np.append(targets, NO_NODE))
        return self.take(np.flatnonzero(inside)).around(sources, targets)


def _places(ends: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Where each end is among the nodes, or ``NO_NODE``."""
    order = np.append(np.argsort(nodes), NO_NODE)
    slots = np.searchsorted(nodes, ends, sorter=order[:-1])
    return np.where(np.isin(ends, nodes), order[slots], NO_NODE).astype(np.int32)
