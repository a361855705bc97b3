"""Many changed copies of small parts of a graph as one graph, so that one prediction answers for all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.explanation.candidates import Removal
from pyro_gsnn.graph import Graph, Kind, Relation
from pyro_gsnn.graph.keys import copy_ids


@dataclass(frozen=True, eq=False)
class Trial:
    """One copy of ``nodes`` as they are, and one more without each group of inputs.

    ``nodes`` are counted through all kinds. They hold the explained ``node``, and some of every kind.
    """

    node: int
    nodes: np.ndarray
    groups: Sequence[Sequence[Removal]]

    @property
    def copies(self) -> int:
        return 1 + len(self.groups)


def kind_starts(graph: Graph) -> np.ndarray:
    """The number of each kind's first node, and then that of all nodes."""
    return np.cumsum([0, *(kind.size for kind in graph.kinds)])


def _with_cells(features: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    if not sp.issparse(features):
        features[rows, columns] = values
        return features
    if not len(rows):
        return features
    # Taking the old values out first leaves exact zeros.
    old = sp.csr_array((features[rows, columns], (rows, columns)), shape=features.shape)
    return features - old + sp.csr_array((values, (rows, columns)), shape=features.shape)


def _features(trial: Trial, place: int, kind: Kind, rows: np.ndarray) -> Any:
    """Of the copies of a kind's ``rows``."""
    assert kind.features is not None
    cells: list[tuple[np.ndarray, ...]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))
    ]
    for copy, group in enumerate(trial.groups, 1):
        for removal in group:
            if len(removal.columns) and place == (removal.nearby_kind or 0):
                changed = trial.node if removal.nearby_kind is None else removal.nearby_rows
                at = copy * len(rows) + np.flatnonzero(np.isin(rows, changed))
                cells.append(
                    (
                        at.repeat(len(removal.columns)),
                        *(np.tile(x, len(at)) for x in (removal.columns, removal.values)),
                    )
                )
    copied = kind.features[np.tile(rows, trial.copies)]
    return _with_cells(copied, *(np.concatenate(part) for part in zip(*cells, strict=True)))


def _edges(trial: Trial, place: int, relation: Relation, sides: list[tuple[int, np.ndarray]]) -> sp.csr_array:
    """``sides`` has, for the source and the target, the kind's first number and its rows."""
    (source_start, sources), (target_start, targets) = sides
    part = relation.edges[sources][:, targets].tocoo()
    ends = np.stack([sources[part.row] + source_start, targets[part.col] + target_start])
    at_node, kept = (ends == trial.node).any(axis=0), np.ones((trial.copies, part.nnz), bool)
    for copy, group in enumerate(trial.groups, 1):
        for removal in group:
            if removal.relation == place:
                kept[copy, at_node] = False
            elif removal.neighbour is not None:
                kept[copy, (ends == removal.neighbour).any(axis=0) & (at_node | bool(removal.reason.via))] = (
                    False
                )
    copy_of, edge = np.nonzero(kept)
    places = part.row[edge] + copy_of * len(sources), part.col[edge] + copy_of * len(targets)
    return sp.csr_array((part.data[edge], places), shape=np.multiply(part.shape, trial.copies))


def _kind(kind: Kind, place: int, trials: Sequence[Trial], rows: list[np.ndarray]) -> Kind:
    pairs, ids, first = list(zip(trials, rows, strict=True)), [], 0
    for trial, own in pairs:
        ids.append(copy_ids(kind.ids_at(own), range(first, first := first + trial.copies)))
    features = None
    if kind.features is not None:
        parts = [_features(trial, place, kind, own) for trial, own in pairs]
        features = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)
    return Kind(kind.name, sum(map(len, ids)), features, kind.blocks, np.concatenate(ids))


def copies_of(graph: Graph, trials: Sequence[Trial]) -> tuple[Graph, list[np.ndarray]]:
    """The graph of all copies, and for each trial the explained node's row in each of its copies."""
    starts, kinds = kind_starts(graph), graph.kinds
    rows = {
        kind.name: [
            np.unique(t.nodes[(t.nodes >= start) & (t.nodes < start + kind.size)]) - start for t in trials
        ]
        for kind, start in zip(kinds, starts, strict=False)
    }
    first = {kind.name: int(start) for kind, start in zip(kinds, starts, strict=False)}
    own, *others = (_kind(kind, place, trials, rows[kind.name]) for place, kind in enumerate(kinds))
    relations = []
    for place, relation in enumerate(graph.relations):
        parts = [
            _edges(
                trial, place, relation, [(first[k], rows[k][at]) for k in (relation.source, relation.target)]
            )
            for at, trial in enumerate(trials)
        ]
        relations.append(replace(relation, edges=sp.block_diag(parts, format="csr")))
    places, start = [], 0
    for trial, nodes in zip(trials, rows[graph.kind], strict=True):
        places.append(start + np.searchsorted(nodes, trial.node) + len(nodes) * np.arange(trial.copies))
        start += len(nodes) * trial.copies
    return graph_of([own, *others], relations, graph), places


def graph_of(kinds: Sequence[Kind], relations: Sequence[Relation], like: Graph) -> Graph:
    """A graph without labels, whose first kind is the one to label and which is read as ``like`` is."""
    own, *others = kinds
    return Graph(
        features=own.features,
        blocks=own.blocks,
        node_ids=own.node_ids,
        num_nodes=own.size,
        relations=relations,
        other_kinds=others,
        kind=like.kind,
        encoding=like.encoding,
    )
