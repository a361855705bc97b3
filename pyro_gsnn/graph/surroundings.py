"""The part of a large graph that lies around a few nodes, found without visiting the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.growth import rebuilt, stacked
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.graph.pagerank import local_pagerank
from pyro_gsnn.graph.parts import Kind, Relation

_HOPS, _DAMPING = 10, 0.85  # the default model's longest diffusion, and PageRank's usual value
_MORE_LABELLED = 0.3  # times the part's size: labels act over more hops than features do
_REST = "\x1frest", "\x1frest of the rest"  # no id that a user can type holds this separator

RowsByKind = Mapping[str, np.ndarray]
"""Sorted rows of each kind, in the graph's order of kinds."""


def cut_kind(kind: Kind, rows: np.ndarray) -> Kind:
    features = None if kind.features is None else kind.features[rows]
    return replace(kind, size=len(rows), features=features, node_ids=np.array(kind.ids_at(rows), object))


def cut_relation(relation: Relation, rows: RowsByKind) -> Relation:
    """A node keeps all its events, so that the aggregates of their columns are those of the whole graph."""
    sources, targets = rows[relation.source], rows[relation.target]
    events = None if relation.events is None else relation.events.around(sources, targets)
    return replace(relation, edges=relation.edges[sources][:, targets], events=events)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A graph, prepared on first use so that a part costs only its own size.

    Attributes:
        labelled: the rows whose labels the model knows.
    """

    graph: Graph
    labelled: np.ndarray

    def near(self, starts: RowsByKind, count: int) -> RowsByKind:
        """The ``starts``, and up to ``count`` nodes of most personalised PageRank from them."""
        numbers = self._numbers(starts)
        return self._rows(np.union1d(numbers, self._ranked(numbers, count)[:count]))

    def with_neighbours(self, rows: RowsByKind, of: RowsByKind) -> RowsByKind:
        """The ``rows``, and the neighbours ``of`` some nodes."""
        return self._rows(np.union1d(self._numbers(rows), self._links[self._numbers(of)].indices))

    def around(self, starts: RowsByKind, count: int) -> Graph:
        """The graph on the ``starts``, at most ``count`` nodes near them, and some more labelled ones.

        Two last nodes of the graph's own kind stand for the rest of it.
        """
        numbers = self._numbers(starts)
        # A gap among the starts' own neighbours costs the most accuracy; past those, more nodes add little.
        count = int(np.clip(len(numbers) + self._links[numbers].nnz, count // 2, count))
        nearest, further = np.split(self._ranked(numbers, count), [count])
        labelled = further[np.isin(further, self.labelled)][: int(_MORE_LABELLED * count)]
        rows = self._rows(np.unique(np.concatenate([numbers, nearest, labelled])))
        own, *others = (cut_kind(kind, rows[kind.name]) for kind in self.graph.kinds)
        relations = (self._led_to_the_rest(each, rows) for each in self.graph.relations)
        return rebuilt(self.graph, [self._with_the_rest(own), *others], relations)

    @cached_property
    def _links(self) -> sp.csr_array:
        """Over the nodes of all kinds, which are numbered kind after kind."""
        return merged_adjacency(self.graph)

    @cached_property
    def _firsts(self) -> dict[str, int]:
        kinds = self.graph.kinds
        firsts = np.cumsum([0, *(kind.size for kind in kinds[:-1])])
        return {kind.name: int(first) for kind, first in zip(kinds, firsts, strict=True)}

    def _numbers(self, rows: RowsByKind) -> np.ndarray:
        return np.concatenate([self._firsts[kind] + part for kind, part in rows.items()])

    def _rows(self, numbers: np.ndarray) -> RowsByKind:
        parts = np.split(numbers, np.searchsorted(numbers, list(self._firsts.values())[1:]))
        return {kind: part - first for (kind, first), part in zip(self._firsts.items(), parts, strict=True)}

    def _ranked(self, starts: np.ndarray, count: int) -> np.ndarray:
        return local_pagerank(self._links, starts, count, _HOPS, _DAMPING)[0]

    @cached_property
    def _weights(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each relation within the graph's own kind, each node's total out and in."""
        within = (each for each in self.graph.relations if each.source == each.target == self.graph.kind)
        return {each.name: (each.edges.sum(axis=1), each.edges.sum(axis=0)) for each in within}

    @cached_property
    def _usual_features(self) -> np.ndarray:
        assert self.graph.features is not None
        return np.tile(self.graph.features.mean(axis=0), (len(_REST), 1))

    def _with_the_rest(self, own: Kind) -> Kind:
        ids = np.append(own.ids, np.array(_REST, object))
        features = None if own.features is None else stacked(own.features, self._usual_features)
        return replace(own, size=len(ids), features=features, node_ids=ids)

    def _led_to_the_rest(self, relation: Relation, rows: RowsByKind) -> Relation:
        """Cut edges within the own kind go to the rest, whose heavy edge to its twin keeps a walk away.

        Without that, walks would circle in the part, and near nodes would count for too much. Edges to
        another kind are left as a sample, since those of a hub would drown in the rest.
        """
        part, sources, targets = cut_relation(relation, rows), rows[relation.source], rows[relation.target]
        more = [len(_REST) * (kind == self.graph.kind) for kind in (relation.source, relation.target)]
        edges, shape = part.edges, (len(sources) + more[0], len(targets) + more[1])
        events = None if part.events is None else replace(part.events, shape=shape)
        if relation.name not in self._weights:
            edges.resize(shape)
            return replace(relation, edges=edges, events=events)
        out, into = self._weights[relation.name]
        blocks = [
            [edges, _to_the_rest(out[sources], edges.sum(axis=1))],
            [_to_the_rest(into[targets], edges.sum(axis=0)).T, sp.coo_array(out.sum() * (1 - np.eye(2)))],
        ]
        return replace(relation, edges=sp.block_array(blocks, format="csr"), events=events)


def _to_the_rest(whole: np.ndarray, kept: np.ndarray) -> sp.coo_array:
    """A column of the weight that each node lost, and an empty one for the twin."""
    lost = np.where(np.isclose(whole, kept, rtol=1e-4, atol=0), 0, whole - kept)
    return sp.coo_array(np.column_stack([lost, np.zeros_like(lost)]))
