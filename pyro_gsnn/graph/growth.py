"""Growing a graph by new nodes and edges."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.events import NO_NODE, Events
from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.matrices import Features
from pyro_gsnn.graph.parts import Kind, Relation


@dataclass(frozen=True)
class Edge:
    """One row of a relation, between two ids.

    Attributes:
        source, target: None is a null key.
        weight: None in an unweighted relation.
        features: (1, columns) as in the relation's events; None if it has none, or all are missing.
    """

    relation: str
    source: str | None
    target: str | None
    weight: float | None
    features: sp.csr_array | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Addition:
    """Nodes by the name of their kind, and edges among them and the nodes of a graph.

    An id that the graph has already means that node: it takes the new features, and keeps its edges.
    ``nearest`` are links to nearest neighbours, which hold both ways and add nothing to a heavier edge.
    In the relations that ``undirected`` names, a new edge holds both ways.
    """

    nodes: Mapping[str, Kind]
    edges: Sequence[Edge]
    nearest: Sequence[Edge] = ()
    undirected: Collection[str] = ()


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
        **{name: getattr(like, name) for name in ("kind", "classes", "task", "name", "encoding")},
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


def _events(relation: Relation, edges: Sequence[Edge], rows: Mapping[str, Mapping[str, int]]) -> Events:
    """Those of the edges that belong to the relation. ``rows`` has the row of each id, by kind."""
    edges = [edge for edge in edges if edge.relation == relation.name]
    starts, stops = rows[relation.source], rows[relation.target]
    source = np.array([NO_NODE if edge.source is None else starts[edge.source] for edge in edges], np.int32)
    target = np.array([NO_NODE if edge.target is None else stops[edge.target] for edge in edges], np.int32)
    weight = None
    if any(edge.weight is not None for edge in edges):
        weight = np.array([1 if edge.weight is None else edge.weight for edge in edges], np.float32)
    events = Events(source, target, (len(starts), len(stops)), weight)
    if relation.events is None or relation.events.features is None:
        return events
    missing = sp.csr_array(np.full((1, relation.events.features.shape[1]), np.nan, np.float32))
    features = [missing[:0], *(missing if edge.features is None else edge.features for edge in edges)]
    return replace(events, features=sp.vstack(features, format="csr"))


def _grown_relation(
    relation: Relation, addition: Addition, rows: Mapping[str, Mapping[str, int]], undirected: bool
) -> Relation:
    new = _events(relation, addition.edges, rows)
    old = relation.edges.copy()
    old.resize(new.shape)
    added = new.matrix().maximum(new.matrix().T) if undirected else new.matrix()
    edges = old.maximum(added) if new.weight is None else old + added
    if len(nearest := _events(relation, addition.nearest, rows)):
        edges = edges.maximum(nearest.matrix()).maximum(nearest.matrix().T)
    if relation.events is None:
        return replace(relation, edges=edges)
    return replace(
        relation, edges=edges, events=relation.events.followed_by([new.both_ways() if undirected else new])
    )


def grown(graph: Graph, addition: Addition) -> Graph:
    """The graph with the addition, and without labels. New nodes come after the old ones.

    The new edges count as further rows of the graph's tables would: see ``Events.matrix``.
    """
    kinds = [_grown_kind(kind, addition.nodes.get(kind.name)) for kind in graph.kinds]
    rows = {kind.name: {node: row for row, node in enumerate(kind.ids)} for kind in kinds}
    relations = (
        _grown_relation(each, addition, rows, each.name in addition.undirected) for each in graph.relations
    )
    return rebuilt(graph, kinds, relations)
