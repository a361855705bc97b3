"""The part of a large graph that lies around a few nodes, found without visiting the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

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

Rows = Sequence[tuple[str, int]]
"""Nodes, each as its kind and its row."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A graph, prepared so that a part costs only its own size.

    Attributes:
        links, labelled: over the nodes of all kinds, the graph's own first.
        ids: each kind's.
        weights: for each relation within the graph's own kind, each node's total out and in.
        usual: the mean of its features, as a row.
    """

    graph: Graph
    links: sp.csr_array
    labelled: np.ndarray
    ids: Mapping[str, np.ndarray]
    weights: Mapping[str, tuple[np.ndarray, np.ndarray]]
    usual: np.ndarray | None

    @classmethod
    def of(cls, graph: Graph, labelled: np.ndarray) -> Self:
        """``labelled`` has the rows whose labels the model knows."""
        links = merged_adjacency(graph)
        within = (each for each in graph.relations if each.source == each.target == graph.kind)
        return cls(
            graph,
            links,
            np.isin(np.arange(links.shape[0]), labelled),
            {kind.name: kind.ids for kind in graph.kinds},
            {each.name: (each.edges.sum(axis=1), each.edges.sum(axis=0)) for each in within},
            None if graph.features is None else np.asarray(graph.features.mean(axis=0))[None],
        )

    def around(self, starts: Rows, kept: Rows, count: int) -> Graph:
        """The graph on the ``starts``, the nodes near them, and those to be ``kept`` in any case.

        The near ones are at most ``count``, and some more labelled ones. Two last nodes of the graph's own
        kind stand for the rest of it.
        """
        kinds = self.graph.kinds
        firsts = dict(zip(self.ids, np.cumsum([0, *(kind.size for kind in kinds)]), strict=False))
        first, besides = (
            np.array([firsts[kind] + row for kind, row in each], int) for each in (starts, kept)
        )
        near = np.union1d(self._nearest(first, count), besides)
        parts = np.split(near, np.searchsorted(near, list(firsts.values())[1:]))
        rows = {kind: part - firsts[kind] for kind, part in zip(firsts, parts, strict=True)}
        return rebuilt(
            self.graph,
            [self._cut_kind(kind, rows[kind.name]) for kind in kinds],
            (self._cut_relation(each, rows[each.source], rows[each.target]) for each in self.graph.relations),
        )

    def _nearest(self, starts: np.ndarray, count: int) -> np.ndarray:
        # A gap among the starts' own neighbours costs the most accuracy; past those, more nodes add little.
        count = int(np.clip(len(starts) + self.links[starts].nnz, count // 2, count))
        ranked = local_pagerank(self.links, starts, count, _HOPS, _DAMPING)[0]
        further = ranked[count:]
        labelled = further[self.labelled[further]][: int(_MORE_LABELLED * count)]
        return np.unique(np.concatenate([starts, ranked[:count], labelled]))

    def _cut_kind(self, kind: Kind, rows: np.ndarray) -> Kind:
        features, ids = None if kind.features is None else kind.features[rows], self.ids[kind.name][rows]
        if kind.name == self.graph.kind:
            ids = np.append(ids, np.array(_REST, object))
            if features is not None and self.usual is not None:
                features = stacked(features, self.usual.repeat(len(_REST), axis=0))
        return replace(kind, size=len(ids), features=features, node_ids=ids)

    def _cut_relation(self, relation: Relation, sources: np.ndarray, targets: np.ndarray) -> Relation:
        """Cut edges within the own kind go to the rest, whose heavy edge to its twin keeps a walk away.

        Without that, walks would circle in the part, and near nodes would count for too much. Edges to
        another kind are left as a sample, since those of a hub would drown in the rest.
        """
        edges = relation.edges[sources][:, targets]
        more = [len(_REST) * (kind == self.graph.kind) for kind in (relation.source, relation.target)]
        shape = len(sources) + more[0], len(targets) + more[1]
        # A node keeps all its rows, so that the aggregates of their columns are those of the whole graph.
        events = (
            None
            if relation.events is None
            else replace(relation.events.around(sources, targets), shape=shape)
        )
        if relation.name not in self.weights:
            edges.resize(shape)
            return replace(relation, edges=edges, events=events)
        out, into = self.weights[relation.name]
        blocks = [
            [edges, _to_the_rest(out[sources], edges.sum(axis=1))],
            [_to_the_rest(into[targets], edges.sum(axis=0)).T, sp.coo_array(out.sum() * (1 - np.eye(2)))],
        ]
        return replace(relation, edges=sp.block_array(blocks, format="csr"), events=events)


def _to_the_rest(whole: np.ndarray, kept: np.ndarray) -> sp.coo_array:
    """A column of the weight that each node lost, and an empty one for the twin."""
    lost = np.where(np.isclose(whole, kept, rtol=1e-4, atol=0), 0, whole - kept)
    return sp.coo_array(np.column_stack([lost, np.zeros_like(lost)]))
