"""A part of a graph in which one neighbour stands in for all that a node lost.

A record (serving/replay.py) supplies what the lost neighbours send. It can't supply what they would send back
of a change, and in a sparse graph many walks return that way. One edge can: a walk goes along edges of weight
``a`` to nodes of total weight ``d`` and straight back with a chance in proportion to the sum of a^2 / d, so
the stand-in's edge is made heavy enough to have that sum alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.growth import rebuilt
from pyro_gsnn.graph.parts import Relation
from pyro_gsnn.graph.surroundings import RowsByKind, cut_kind, cut_relation

_LAYERS = 3  # stand-ins get their own: a walk of eight steps that returns to a new node goes no further


class _Way(NamedTuple):
    """A relation's ``edges`` from the kind ``start`` to ``end``, and the total weight at each of the ends."""

    relation: Relation
    start: str
    end: str
    edges: sp.csr_array
    totals: np.ndarray
    is_reversed: bool


class _Links(NamedTuple):
    """From nodes to their stand-ins, with the factor on each edge's weight."""

    way: _Way
    starts: np.ndarray
    ends: np.ndarray
    factors: np.ndarray


def _ways(relation: Relation) -> Iterator[_Way]:
    """Within a kind the direction is dropped, as in the long walks that return most often."""
    source, target = relation.source, relation.target
    edges = relation.symmetric if source == target else relation.edges
    yield _Way(relation, source, target, edges, edges.sum(axis=0), False)
    if source != target:
        yield _Way(relation, target, source, sp.csr_array(edges.T), edges.sum(axis=1), True)


def _links(way: _Way, nodes: np.ndarray, present: np.ndarray) -> _Links:
    """For each of the ``nodes`` that has neighbours beyond the ``present`` ones."""
    edges = way.edges[nodes].tocoo()
    is_lost = ~np.isin(edges.col, present)
    rows, ends = edges.row[is_lost], edges.col[is_lost]
    returns = edges.data[is_lost].astype(np.float64) ** 2 / way.totals[ends]
    shares = returns / np.bincount(rows, returns)[rows]
    starts = np.unique(rows)
    # Each node's shares sum to 1, so this is the neighbour at the middle of them: seldom an unusual one.
    chosen = np.searchsorted(shares.cumsum(), np.arange(len(starts)) + 0.499)
    return _Links(way, nodes[starts], ends[chosen], shares[chosen] ** -0.5)


def _ends(layer: list[_Links], kind: str) -> np.ndarray:
    ends = [each.ends for each in layer if each.way.end == kind]
    return np.unique(np.concatenate([np.empty(0, int), *ends]))


@dataclass(frozen=True, eq=False)
class StandIns:
    """A graph, prepared so that a part costs only its own size."""

    graph: Graph
    ways: list[_Way]

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph, [way for relation in graph.relations for way in _ways(relation)])

    def part(self, rows: RowsByKind, most: int) -> Graph:
        """The graph on these nodes and their stand-ins. No layer of those is begun past ``most`` nodes."""
        links, newest = list[_Links](), rows
        for _ in range(_LAYERS):
            if sum(map(len, rows.values())) >= most:
                break
            layer = [_links(way, newest[way.start], rows[way.end]) for way in self.ways]
            newest = {kind: _ends(layer, kind) for kind in rows}
            rows = {kind: np.union1d(old, newest[kind]) for kind, old in rows.items()}
            links += layer
        kinds = [cut_kind(kind, rows[kind.name]) for kind in self.graph.kinds]
        return rebuilt(self.graph, kinds, (_heavier(each, rows, links) for each in self.graph.relations))


def _heavier(relation: Relation, rows: RowsByKind, links: list[_Links]) -> Relation:
    """The relation among the sorted ``rows``, with the factors on its edges to stand-ins."""
    part = cut_relation(relation, rows)
    edges = part.edges
    for way, starts, ends, factors in (each for each in links if each.way.relation is relation):
        places = np.searchsorted(rows[way.start], starts), np.searchsorted(rows[way.end], ends)
        more = sp.csr_array((factors - 1, places[::-1] if way.is_reversed else places), shape=edges.shape)
        edges = edges + part.edges * (more + more.T if way.start == way.end else more)
    return replace(part, edges=edges)
