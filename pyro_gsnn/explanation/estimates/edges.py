"""What links do. Each carries a message, and a node's score moves with the weighted mean of its messages.

A message is a linear function of what the model says at both ends, and of the labels there and around.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import lsqr

from pyro_gsnn.explanation.estimates.experiment import are_cut
from pyro_gsnn.explanation.links import Links
from pyro_gsnn.explanation.question import Questions
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.sparse import SparseMatrix

_PENALTY = 0.1  # of the shared weights, in equations
_DAMPING = 1.5  # of the offsets; the root of their penalty
_STEPS = 20  # of LSQR


@dataclass(frozen=True, eq=False)
class NodeStates:
    """What a link can carry from each node of any kind. It is 0 where a node has no prediction or label.

    Attributes:
        vectors: (nodes, width) each: the outputs, the training label, and their means over the neighbours.
        numbers: (nodes, 3): 1, the inverse degree, and whether it is labelled.
        classes: (nodes,) its training label plus 1, in the task "class".
        names: (nodes,) its number in the whole graph.
    """

    vectors: list[np.ndarray]
    numbers: np.ndarray
    classes: np.ndarray
    names: np.ndarray

    @classmethod
    def of(cls, links: Links, outputs: np.ndarray, targets: np.ndarray, names: np.ndarray) -> Self:
        """``outputs`` and ``targets`` are (nodes to label, width), and centred."""
        others, step = (0, len(names) - len(outputs)), SparseMatrix(unit_sum_rows(links.edges))
        vectors = [np.pad(each, (others, (0, 0))) for each in (outputs, targets)]
        inverse_degrees = 1 / np.maximum(np.diff(links.edges.indptr), 1)
        numbers = np.column_stack([np.ones(len(names)), inverse_degrees, links.labelled]).astype(np.float32)
        classes = np.pad(links.graph.strata + 1, others) * links.labelled
        around = [(step @ torch.from_numpy(each)).numpy() for each in vectors]
        return cls([*vectors, *around], numbers, classes, names)


@dataclass(frozen=True, eq=False)
class Edges:
    """Those of some nodes, in both directions. The arrays after ``rows`` are (edges,).

    Attributes:
        rows: (nodes,) those nodes.
        node: a position in ``rows``.
        other: the other end, counted through all kinds.
        way: twice the relation's position, plus 1 against its direction.
        ways: how many of those the graph has.
    """

    rows: np.ndarray
    node: np.ndarray
    other: np.ndarray
    way: np.ndarray
    weight: np.ndarray
    ways: int

    @classmethod
    def of(cls, links: Links, rows: np.ndarray) -> Self:
        parts = [(np.empty(0, np.int64),) * 4]
        for way, (edges, first) in links.by_way.items():
            part = edges[rows].tocoo()
            parts.append((part.row, part.col + first, np.full(part.nnz, way), part.data))
        node, other, ways, weight = map(np.concatenate, zip(*parts, strict=True))
        return cls(rows, node, other, ways, weight, max(2 * len(links.graph.relations), 1))

    @cached_property
    def means(self) -> list[tuple[np.ndarray, float]]:
        """A node takes a mean over each way, and one over all its edges and a loop: their edges and loop."""
        return [(self.node * self.ways + self.way, 1e-9), (self.node, 1.0)]

    def shares(self, kept: np.ndarray | bool = True) -> list[np.ndarray]:
        """Each edge's share of each of those means."""
        weights = self.weight * kept
        return [weights / (np.bincount(groups, weights)[groups] + loop) for groups, loop in self.means]

    def descriptions(self, states: NodeStates, questions: Questions) -> np.ndarray:
        """(edges, terms) of which a message is a weighted sum. Each is along the node's slopes."""
        slopes, at_other = questions.slopes[self.node], states.numbers[self.other]
        there = np.column_stack([np.einsum("ew,ew->e", slopes, each[self.other]) for each in states.vectors])
        here = np.column_stack([(questions.slopes * each[self.rows]).sum(axis=1) for each in states.vectors])
        products = (here[self.node, :, None] * at_other[:, None]).reshape(len(there), 12)
        return np.hstack([there, there * np.sqrt(at_other[:, 1:2]), products])

    def offset_keys(self, states: NodeStates, questions: Questions) -> np.ndarray:
        """(edges, 4): a message has an offset for its way, its other end's label, that end, and itself.

        Each is specific to the class that the node is asked about.
        """
        other, node = states.names[self.other], states.names[self.rows[self.node]]
        keys = [self.way, states.classes[self.other] * self.ways + self.way, other, other * 2**27 + node]
        asked = questions.classes[self.node, :1]
        return (np.column_stack(keys) * questions.slopes.shape[1] + asked) * len(keys) + np.arange(len(keys))

    def changes(self, messages: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
        """The change of a node's score on cutting each group of its edges. Groups are numbered from 0."""
        changes = np.zeros(groups.max(initial=-1) + 1)
        for (of_mean, _), shares, each in zip(self.means, self.shares(), messages, strict=True):
            pairs = groups * self.ways + of_mean % self.ways
            _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
            cut, lost = np.bincount(places, shares), np.bincount(places, shares * each)
            mean = np.bincount(of_mean, shares * each)[of_mean[firsts]]
            rest = np.divide(mean - lost, 1 - cut, out=np.zeros(len(cut)), where=cut < 1 - 1e-6)
            changes += np.bincount(groups[firsts], rest - mean, len(changes))
        return changes


@dataclass(frozen=True, eq=False)
class MessageWeights:
    """The fitted linear function.

    Attributes:
        shared: (means, ways, terms) the weights of ``Edges.descriptions``.
        keys, offsets: (offsets,) and (means, offsets), for ``Edges.offset_keys``.
    """

    shared: np.ndarray
    keys: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, edges: Edges, states: NodeStates, questions: Questions, changes: np.ndarray) -> Self:
        """Ridge regressions of the (copies, nodes) changes of score: the shared weights, then the offsets."""
        (copies, nodes), count = changes.shape, len(edges.node)
        terms, before = edges.descriptions(states, questions), edges.shares()
        after = [edges.shares(~are_cut(edges.rows[edges.node], edges.other, copy)) for copy in range(copies)]
        places = (np.arange(copies)[:, None] * nodes + edges.node).ravel(), np.tile(np.arange(count), copies)
        moved = [
            sp.csr_array(((np.stack(new) - old).ravel(), places), (changes.size, count), np.float32)
            for old, *new in zip(before, *after, strict=True)
        ]
        width = terms.shape[1]
        by_way = _one_hot(edges.way[:, None] * width + np.arange(width), terms, edges.ways * width)
        design = sp.hstack([each @ by_way for each in moved], format="csr")
        gram = _gram(design) + _PENALTY * np.eye(design.shape[1])
        shared = np.linalg.solve(gram, design.T @ changes.ravel())
        residuals = changes.ravel() - design @ shared

        named = edges.offset_keys(states, questions)
        keys, columns = np.unique(named, return_inverse=True)
        flags = _one_hot(columns.reshape(named.shape), np.ones(named.shape, np.float32), len(keys))
        design = sp.hstack([each @ flags for each in moved], format="csr")
        offsets = lsqr(design, residuals, _DAMPING, iter_lim=_STEPS)[0]
        return cls(
            shared.reshape(len(moved), edges.ways, width), keys, offsets.reshape(len(moved), len(keys))
        )

    def messages(self, edges: Edges, states: NodeStates, questions: Questions) -> list[np.ndarray]:
        """(edges,) for each of ``Edges.means``."""
        terms, places = (
            edges.descriptions(states, questions),
            rows_of(self.keys, edges.offset_keys(states, questions)),
        )
        return [
            (terms * shared[edges.way]).sum(axis=1) + np.append(offsets, 0)[places].sum(axis=1)
            for shared, offsets in zip(self.shared, self.offsets, strict=True)
        ]


def _one_hot(columns: np.ndarray, values: np.ndarray, width: int) -> sp.csr_array:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sp.csr_array((values.ravel(), columns.ravel(), starts), (len(columns), width))


def _gram(design: sp.csr_array, rows_at_once: int = 8192) -> np.ndarray:
    parts = (
        design[start : start + rows_at_once].toarray() for start in range(0, design.shape[0], rows_at_once)
    )
    return sum((part.astype(np.float64).T @ part.astype(np.float64) for part in parts), np.zeros(()))
