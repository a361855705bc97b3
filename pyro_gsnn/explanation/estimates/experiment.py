"""Copies of a graph, each without a random part of its inputs, and what the model says of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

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


def _side_by_side(graph: Graph, removed: list[list[sp.csr_array]], copies: np.ndarray) -> Graph:
    """One graph of these copies. Copy -1 is intact."""
    kinds, relations = [], []
    for kind, cells in zip(graph.kinds, removed, strict=True):
        features = None
        if kind.features is not None:
            parts: list[Any] = [kind.features - cells[copy] if copy >= 0 else kind.features for copy in copies]
            features = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)
        ids = copy_ids(kind.ids.tolist(), range(len(copies)))
        kinds.append(Kind(kind.name, len(ids), features, kind.blocks, ids))
    first = dict(zip((kind.name for kind in graph.kinds), kind_starts(graph), strict=False))
    for relation in graph.relations:
        edges = relation.edges
        ends = _row_numbers(edges) + first[relation.source], edges.indices + first[relation.target]
        parts = [_only(edges, ~are_cut(*ends, int(copy))) if copy >= 0 else edges for copy in copies]
        relations.append(replace(relation, edges=sp.block_diag(parts, format="csr")))
    return graph_of(kinds, relations, graph)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Attributes:
    answers: the prediction on the intact graph.
    removed: for each copy, what it takes from the (nodes of all kinds, columns of all kinds) features.
    changes: (copies, nodes, width) of the outputs.
    """

    answers: Any
    removed: list[sp.csr_array]
    changes: np.ndarray

    @classmethod
    def run(cls, classifier: Classifier[Any], graph: Graph, columns: list[Columns], copies: int) -> Self:
        """``columns`` says for each kind what removing an input means."""
        removed = [_removed_cells(*pair, copies) for pair in zip(graph.kinds, columns, strict=True)]
        numbers, at_once = np.arange(-1, copies), max(_NODES_A_PREDICTION // kind_starts(graph)[-1], 1)
        predictions = []
        for start in range(0, len(numbers), at_once):
            joined = _side_by_side(graph, removed, numbers[start : start + at_once])
            predictions.append(classifier.predict_distribution(joined, np.arange(joined.num_nodes)))
        outputs = np.concatenate([outputs_of(each).astype(np.float32) for each in predictions])
        outputs = outputs.reshape(len(numbers), graph.num_nodes, -1)
        by_copy = [sp.block_diag(parts, format="csr") for parts in zip(*removed, strict=True)]
        return cls(predictions[0].take(slice(graph.num_nodes)), by_copy, outputs[1:] - outputs[0])
