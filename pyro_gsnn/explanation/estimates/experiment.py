"""Copies of a graph, each without a random part of its inputs, and what the model says of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.explanation.candidates import Columns
from pyro_gsnn.explanation.question import outputs_of
from pyro_gsnn.explanation.trials import graph_of, kind_starts
from pyro_gsnn.graph import Graph, Kind
from pyro_gsnn.graph.keys import copy_ids

_PARTS = 5  # a copy lacks one part; with more missing, a model would no longer know the graph as its own
_NODES_A_PREDICTION = 25_000  # bounds the memory


def are_removed(first: np.ndarray, second: np.ndarray, copy: int) -> np.ndarray:
    """Whether a copy lacks each input, named by two numbers. Of ``_PARTS`` copies in a row, one lacks it."""
    turn, part = divmod(copy, _PARTS)
    hashes = (first.astype(np.uint64) << np.uint64(32)) + second.astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9 + 2 * turn, 0x94D049BB133111EB):  # as in SplitMix64
        hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(29 + turn % 4)
    return hashes % np.uint64(_PARTS) == part


def are_cut(ends: np.ndarray, other_ends: np.ndarray, copy: int) -> np.ndarray:
    """The same for pairs of nodes, which are counted through all kinds."""
    return are_removed(np.maximum(ends, other_ends), np.minimum(ends, other_ends), copy)


def _only(matrix: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    result = sp.csr_array((matrix.data * kept, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    result.eliminate_zeros()
    return result


def _row_numbers(matrix: sp.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _removed_cells(kind: Kind, columns: Columns, copies: int) -> list[sp.csr_array]:
    if kind.features is None:
        return [sp.csr_array((kind.size, 0), dtype=np.float32)] * copies
    deviations = columns.deviations(kind.features)
    names = columns.inputs[deviations.indices], _row_numbers(deviations)
    return [_only(deviations, are_removed(~names[0], names[1], copy)) for copy in range(copies)]


class _Copy(NamedTuple):
    """The numbers of the parts of the cells and of the links that it lacks; None for no part."""

    cells: int | None = None
    links: int | None = None


def _side_by_side(graph: Graph, removed: list[list[sp.csr_array]], copies: list[_Copy]) -> Graph:
    kinds, relations = [], []
    for kind, cells in zip(graph.kinds, removed, strict=True):
        features: Any = kind.features
        if features is not None:
            parts = [features if at is None else features - cells[at] for at, _ in copies]
            features = sp.vstack(parts, format="csr") if sp.issparse(features) else np.concatenate(parts)
        ids = copy_ids(kind.ids.tolist(), range(len(copies)))
        kinds.append(Kind(kind.name, len(ids), features, kind.blocks, ids))
    first = dict(zip((kind.name for kind in graph.kinds), kind_starts(graph), strict=False))
    for relation in graph.relations:
        edges = relation.edges
        ends = _row_numbers(edges) + first[relation.source], edges.indices + first[relation.target]
        parts = [edges if at is None else _only(edges, ~are_cut(*ends, at)) for _, at in copies]
        relations.append(replace(relation, edges=sp.block_diag(parts, format="csr")))
    return graph_of(kinds, relations, graph)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Some copies lack cells and as many lack links, since the links' effects would drown those of cells.

    Attributes:
        answers: the prediction on the intact graph.
        removed: what each copy takes from the (nodes of all kinds, columns of all kinds) features.
        without_cells, without_links: (copies, nodes, width) the changes of the outputs.
    """

    answers: Any
    removed: list[sp.csr_array]
    without_cells: np.ndarray
    without_links: np.ndarray

    @classmethod
    def run(
        cls, classifier: Classifier[Any], graph: Graph, columns: list[Columns], answers: Any, count: int
    ) -> Self:
        """Make ``count`` copies of each sort.

        Args:
            columns: for each kind, what removing an input means.
            answers: the prediction on the graph, or None to make it.
        """
        removed = [_removed_cells(*pair, count) for pair in zip(graph.kinds, columns, strict=True)]
        copies = [_Copy()] * (answers is None)
        copies += [each for at in range(count) for each in (_Copy(links=at), _Copy(cells=at))]
        at_once, outputs = max(_NODES_A_PREDICTION // kind_starts(graph)[-1], 1), []
        for start in range(0, len(copies), at_once):
            joined = _side_by_side(graph, removed, copies[start : start + at_once])
            prediction = classifier.predict_distribution(joined, np.arange(joined.num_nodes))
            answers = prediction.take(slice(graph.num_nodes)) if answers is None else answers
            outputs.append(outputs_of(prediction, np.float32))
        before = outputs_of(answers, np.float32)
        changes = np.concatenate(outputs).reshape(-1, *before.shape)[-2 * count :] - before
        by_copy = [sp.block_diag(parts, format="csr") for parts in zip(*removed, strict=True)]
        return cls(answers, by_copy, changes[1::2], changes[::2])
