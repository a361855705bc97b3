"""From a request's nodes and edges to an addition to the fitted graph."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyro_gsnn.data.tables.cells import listed, texts
from pyro_gsnn.data.tables.edges.neighbours import nearest_among
from pyro_gsnn.data.tables.keys import reads_as_null
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Kind, Relation
from pyro_gsnn.graph.growth import Addition, Edge
from pyro_gsnn.graph.normalise import mean_weight
from pyro_gsnn.serving.edges import EdgeForm, edge_forms, form_of
from pyro_gsnn.serving.nodes import NodeForm
from pyro_gsnn.serving.records import Record, read_records, spelling

Ids = Mapping[str, Mapping[str, str]]
"""By kind, each id as the graph or the request writes it, under its one spelling."""


@dataclass(frozen=True, eq=False)
class RequestReader:
    """Reads requests as the fit read its tables. ``knn`` is the fit's --knn, or 0."""

    graph: Graph
    nodes: Mapping[str, NodeForm]
    edges: list[EdgeForm]
    relations: Mapping[str, Relation]
    knn: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        schema = as_schema(graph.encoding) if graph.encoding and "version" in graph.encoding else None
        nodes = {kind.name: NodeForm.of(kind, schema) for kind in graph.kinds}
        relations = {relation.name: relation for relation in graph.relations}
        return cls(
            graph, nodes, edge_forms(graph, schema), relations, (schema and schema["options"]["knn"]) or 0
        )

    def read(self, nodes: Any, edges: Any, old: Ids) -> tuple[Addition, list[str]]:
        """The addition, and the ids that are asked about. ``old`` has the graph's ids."""
        records = self._by_kind(read_records(nodes, "nodes"), old)
        if not records[self.graph.kind]:
            example = {self.nodes[self.graph.kind].id_key: "..."}
            raise InputError(
                f"The request has no {self.graph.kind!r} to label. Give nodes, as in [{example}]."
            )
        added, placed = {}, []
        for kind, by_id in records.items():
            form = self.nodes[kind]
            if new := {
                n: each for n, each in by_id.items() if spelling(n) not in old[kind] or form.describes(each)
            }:
                added[kind], linked = form.read(list(new.values()), list(new))
                placed += [(edge, new[str(edge.source)].place) for edge in linked]
        by_form: dict[EdgeForm, list[Record]] = defaultdict(list)
        for record in read_records(edges, "edges"):
            by_form[form_of(record, self.edges)].append(record)
        for table, rows in by_form.items():
            placed += zip(table.read(rows, self._mean_weights), (row.place for row in rows), strict=True)

        new_ids = {kind: {spelling(node): node for node in records[kind]} for kind in self.nodes}
        found = [self._resolved(edge, place, old, new_ids) for edge, place in placed]
        for kind, ids in new_ids.items():
            if len(ids) > len(records[kind]):  # a kind without features gets its nodes from the edges
                added[kind] = Kind(kind, len(ids), node_ids=np.array(list(ids.values()), object))
        own = added.get(self.graph.kind)
        nearest = list(self._nearest(own)) if self.knn and own else []
        addition = Addition(added, self._as_fitted(found), nearest, self._undirected)
        return addition, list(records[self.graph.kind])

    @cached_property
    def _mean_weights(self) -> dict[str, float]:
        return {name: mean_weight(relation.edges) for name, relation in self.relations.items()}

    @cached_property
    def _weighted(self) -> set[str]:
        """A table with a column of weights has weights, even if all were 1."""
        from_tables = self.graph.encoding and self.graph.encoding.get("edges")
        forms = [form for form in self.edges if form.weight_key and from_tables]
        return {
            name
            for name, relation in self.relations.items()
            if (relation.edges.data != 1).any() or any(form.holds(relation) for form in forms)
        }

    @cached_property
    def _undirected(self) -> set[str]:
        within = (each for each in self.relations.values() if each.source == each.target)
        return {each.name for each in within if not each.directed}

    def _by_kind(self, records: Iterable[Record], old: Ids) -> dict[str, dict[str, Record]]:
        found: dict[str, dict[str, Record]] = {kind: {} for kind in self.nodes}
        for record in records:
            if (kind := record.group or self.graph.kind) not in found:
                raise InputError(
                    f"{record.place}: the model has no kind {kind!r}. Give nodes as a list of objects, or as "
                    f"such lists under {listed(list(found))}."
                )
            node = self.nodes[kind].id_of(record)
            if (node := old[kind].get(spelling(node), node)) in found[kind]:
                raise InputError(
                    f"{record.place} repeats the id {node!r} of {found[kind][node].place}. Give it once."
                )
            found[kind][node] = record
        return found

    def _resolved(self, edge: Edge, place: str, old: Ids, new: Mapping[str, dict[str, str]]) -> Edge:
        relation, ends = self.relations[edge.relation], list[str | None]()
        for kind, node in ((relation.source, edge.source), (relation.target, edge.target)):
            if node is None or self._is_null(node, kind, old[kind], new[kind]):
                ends.append(None)
                continue
            needs_a_record = kind == self.graph.kind or self.nodes[kind].kind.features is not None
            if (key := spelling(node)) not in old[kind] and key not in new[kind] and needs_a_record:
                raise InputError(
                    f"{place} names the {kind} {node!r}, which is neither in the request nor in the fitted "
                    "graph. Add it to the nodes, or correct the id."
                )
            ends.append(old[kind].get(key) or new[kind].setdefault(key, node))
        return replace(edge, source=ends[0], target=ends[1])

    def _is_null(self, node: str, kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
        """Whether an id that names no node is a word such as NULL, which links nothing, as in a table."""
        if spelling(node) in old or spelling(node) in new or not any(form.nullable for form in self.edges):
            return False
        has_table = kind == self.graph.kind or self.nodes[kind].kind.features is not None
        return bool(reads_as_null(texts([node, *itertools.islice(old, 1)]), has_table)[0])

    def _as_fitted(self, edges: list[Edge]) -> list[Edge]:
        """Without weights in the relations that have none, where a repeated edge counts once."""
        weighted = self._weighted | {edge.relation for edge in edges if edge.weight != 1}
        return [edge if edge.relation in weighted else replace(edge, weight=None) for edge in edges]

    def _nearest(self, own: Kind) -> Iterator[Edge]:
        """The edges of --knn, to the graph's nodes. They joined the last relation, at its median weight."""
        relation, ids = self.graph.relations[-1], self.graph.ids
        weight = float(np.median(relation.edges.data)) if relation.edges.nnz else 1.0
        for node, rows in zip(
            own.ids, nearest_among(self.graph.features, own.features, self.knn), strict=True
        ):
            yield from (Edge(relation.name, node, other, weight) for other in ids[rows])

    def example(self) -> dict[str, list[dict[str, Any]]]:
        """A request for one made-up node, with an edge to a node of the graph if a list can hold one."""
        own, node = self.graph.kind, "new node"
        request = {"nodes": [self.nodes[own].example(node)]}
        for form in self.edges:
            alike = [
                each
                for each in self.edges
                if each.source_key == form.source_key and each.target_key == form.target_key
            ]
            for relation in self.relations.values() if len(alike) == 1 else ():
                if form.holds(relation) and relation.source == own and relation.edges.nnz:
                    target = self.nodes[relation.target].kind.ids[relation.edges.indices[0]]
                    return request | {"edges": [form.example(relation, node, target)]}
        return request
