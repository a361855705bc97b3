"""Predicting for nodes that join a graph, without a pass over all of it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.growth import Addition, grown
from pyro_gsnn.graph.surroundings import Surroundings
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.records import spelling
from pyro_gsnn.serving.requests import Ids, RequestReader

_REACH = 400  # nodes; docs/serving.md has what more and fewer give
_FEWEST_ASKED = 10  # a smaller request gets as large a part, since most of its cost is fixed
_WHOLE_UP_TO = 5  # times the part's size: the exact answer is then worth its cost


class NewNodePredictor:
    """Answers for nodes that join ``graph``, which is the fit's or a later one. The graph never changes.

    On a large graph the model sees only their surroundings: about ``reach`` nodes for each. With None it
    always sees the whole graph.
    """

    def __init__(self, classifier: Classifier[Any], graph: Any, *, reach: int | None = _REACH) -> None:
        classifier.require_fitted()
        if reach is not None and reach < 1:
            raise InputError(f"reach is {reach}; give at least 1, or None for the whole graph.")
        self.classifier, self.reach = classifier, reach
        self.graph = as_graph(graph, encoding=classifier.encoding_)

    def predict(self, nodes: Any, edges: Any = None) -> pd.DataFrame:
        """A row for each of ``nodes``, in their order, with the first columns of predictions.csv.

        Both are lists of dicts or DataFrames in the columns of the fit's tables; or for linked tables, dicts
        of those by kind and by table. An edge may end at a node of the graph.
        """
        addition, asked = self._reader.read(nodes, edges, self._ids)
        graph = grown(self._part(addition, asked), addition)
        rows = {node: row for row, node in enumerate(graph.ids)}
        prediction = self.classifier.predict_distribution(graph).take([rows[node] for node in asked])
        return answers(self.classifier, asked, prediction)

    def grown(self, nodes: Any, edges: Any = None) -> Graph:
        """The whole graph with these nodes and edges, and without labels. New nodes come last."""
        return grown(self.graph, self._reader.read(nodes, edges, self._ids)[0])

    def _part(self, addition: Addition, asked: list[str]) -> Graph:
        count = (self.reach or 0) * max(len(asked), _FEWEST_ASKED)
        if not count or sum(kind.size for kind in self.graph.kinds) <= _WHOLE_UP_TO * count:
            return self.graph
        starts: dict[str, list[int]] = {kind: [] for kind in self._rows}
        for kind, node in self._named(addition, asked):
            if node in self._rows[kind]:
                starts[kind].append(self._rows[kind][node])
        return self._surroundings.around(starts, count)

    def _named(self, addition: Addition, asked: list[str]) -> Iterator[tuple[str, str]]:
        """The kind and id of each node that the request mentions."""
        yield from ((self.graph.kind, node) for node in asked)
        yield from ((name, node) for name, kind in addition.nodes.items() for node in kind.ids)
        for edge in addition.edges:
            relation = self._reader.relations[edge.relation]
            yield from ((relation.source, edge.source), (relation.target, edge.target))

    @cached_property
    def _reader(self) -> RequestReader:
        return RequestReader.of(self.graph)

    @cached_property
    def _rows(self) -> dict[str, dict[str, int]]:
        return {kind.name: {node: row for row, node in enumerate(kind.ids)} for kind in self.graph.kinds}

    @cached_property
    def _ids(self) -> Ids:
        return {kind: {spelling(node): node for node in rows} for kind, rows in self._rows.items()}

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings.of(self.graph)
