"""Growing a graph by new nodes and edges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.matrices import Features
from pyro_gsnn.graph.parts import Kind, Relation


@dataclass(frozen=True)
class Edge:
    """One edge of a relation, between two ids."""

    relation: str
    source: str
    target: str
    weight: float


@dataclass(frozen=True, eq=False)
class Addition:
    """Nodes by the name of their kind, and edges among them and the nodes of a graph.

    An id that the graph has already means that node: it takes the new features, and keeps its edges.
    """

    nodes: Mapping[str, Kind]
    edges: Sequence[Edge]


def rebuilt(like: Graph, kinds: Sequence[Kind], relations: Iterable[Relation]) -> Graph:
    """A graph for the same question as ``like``, of other nodes and edges, and without labels."""
    own, *others = kinds
    return Graph(
        features=own.features,
        blocks=own.blocks,
        node_ids=own.node_ids,
        relations=list(relations),
        num_nodes=own.size,
        other_kinds=others,
        **{field: getattr(like, field) for field in ("kind", "classes", "task", "name", "encoding")},
    )


def stacked(old: Features, new: Features) -> Features:
    if isinstance(old, np.ndarray):
        return np.vstack([old, new if isinstance(new, np.ndarray) else new.toarray()])
    return sp.vstack([old, sp.csr_array(new)], format="csr")


def _grown_kind(kind: Kind, new: Kind | None) -> Kind:
    if new is None:
        return kind
    # A repeated key keeps its first place and takes its last value.
    rows = {node: row for row, node in enumerate([*kind.ids, *new.ids])}
    features = kind.features
    if features is not None and new.features is not None:
        features = stacked(features, new.features)[list(rows.values())]
    return replace(kind, size=len(rows), features=features, node_ids=np.array(list(rows), dtype=object))


def _grown_relation(
    relation: Relation, edges: Sequence[Edge], rows: Mapping[str, Mapping[str, int]]
) -> Relation:
    starts, stops = rows[relation.source], rows[relation.target]
    shape, old = (len(starts), len(stops)), relation.edges.tocoo()
    ends = np.array([(starts[edge.source], stops[edge.target]) for edge in edges], np.int32).reshape(-1, 2)
    new = sp.csr_array((np.array([edge.weight for edge in edges], np.float32), tuple(ends.T)), shape=shape)
    return replace(relation, edges=new.maximum(sp.csr_array((old.data, (old.row, old.col)), shape=shape)))


def grown(graph: Graph, addition: Addition) -> Graph:
    """The graph with the addition, and without labels. New nodes come after the old ones.

    Repeats of a new edge add their weights. A pair that was linked already keeps the larger weight.
    """
    kinds = [_grown_kind(kind, addition.nodes.get(kind.name)) for kind in graph.kinds]
    rows = {kind.name: {node: row for row, node in enumerate(kind.ids)} for kind in kinds}
    relations = (
        _grown_relation(each, [edge for edge in addition.edges if edge.relation == each.name], rows)
        for each in graph.relations
    )
    return rebuilt(graph, kinds, relations)
