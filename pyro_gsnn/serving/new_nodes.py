"""Predicting for nodes that join a graph, without a pass over all of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.growth import Addition, grown
from pyro_gsnn.graph.surroundings import Surroundings
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.records import spelling
from pyro_gsnn.serving.requests import Ids, RequestReader

_REACH = 400  # nodes: two steps from a node of a graph whose nodes have 20 edges each
_FEWEST_ASKED = 10  # a smaller request gets as large a part, since most of its cost is fixed
_WHOLE_UP_TO = 5  # times the part's size: the exact answer is then worth its cost
_CLOSE = 0.15  # between the two likeliest classes; nearly all labels that a small part gets wrong are closer

Node = tuple[str, str]
"""A kind and an id."""


def _close_calls(prediction: Prediction) -> np.ndarray:
    second, first = np.sort(prediction.probabilities, axis=1)[:, -2:].T
    return np.flatnonzero(first - second < _CLOSE)


def _reached(linked: Mapping[Node, list[Node]], starts: list[Node]) -> list[Node]:
    """The starts, and all that a chain of links joins to them."""
    found, seen = list(starts), set(starts)
    for node in found:
        found += (new := [other for other in dict.fromkeys(linked.get(node, ())) if other not in seen])
        seen.update(new)
    return found


class NewNodePredictor:
    """Answers for nodes that join ``graph``, which is the fit's or a later one. The graph never changes.

    On a large graph the model sees only their surroundings: up to about ``reach`` nodes for each, and more
    for a close call between two classes. With None it always sees the whole graph.
    """

    def __init__(self, classifier: Classifier[Any], graph: Any, *, reach: int | None = _REACH) -> None:
        classifier.require_fitted()
        if classifier.history_plan_:
            raise InputError("The model was fitted with times, so it takes new rows. Use NewRowPredictor.")
        if reach is not None and reach < 1:
            raise InputError(f"reach is {reach}; give at least 1, or None for the whole graph.")
        self.classifier, self.reach = classifier, reach
        self.graph = as_graph(graph, encoding=classifier.encoding_)

    def predict(self, nodes: Any, edges: Any = None, *, exact: bool = False) -> pd.DataFrame:
        """A row for each of ``nodes``, in their order, with the first columns of predictions.csv.

        Both are lists of dicts or DataFrames in the columns of the fit's tables; or for linked tables, dicts
        of those by kind and by table. An edge may end at a node of the graph. With ``exact`` the model sees
        the whole graph.
        """
        addition, asked = self._reader.read(nodes, edges, self._ids)
        count = (self.reach or 0) * max(len(asked), _FEWEST_ASKED)
        if exact or not count or sum(map(len, self._rows.values())) <= _WHOLE_UP_TO * count:
            return answers(self.classifier, asked, self._predict_on(self.graph, addition, asked))
        prediction = self._predict_around(addition, asked, count)
        if isinstance(prediction, Prediction) and len(close := _close_calls(prediction)):
            again = self._predict_around(addition, [asked[row] for row in close], 2 * count)
            rows = np.arange(len(asked))
            rows[close] = len(asked) + np.arange(len(close))
            prediction = Prediction.concatenate([prediction, again]).take(rows)
        return answers(self.classifier, asked, prediction)

    def grown(self, nodes: Any, edges: Any = None) -> Graph:
        """The whole graph with these nodes and edges, and without labels. New nodes come last."""
        return grown(self.graph, self._reader.read(nodes, edges, self._ids)[0])

    def _predict_on(self, graph: Graph, addition: Addition, asked: list[str]) -> Any:
        graph = grown(graph, addition)
        rows = {node: row for row, node in enumerate(graph.ids)}
        return self.classifier.predict_distribution(graph, np.array([rows[node] for node in asked]))

    def _predict_around(self, addition: Addition, asked: list[str], count: int) -> Any:
        linked: dict[Node, list[Node]] = defaultdict(list)
        for edge in (*addition.edges, *addition.nearest):
            relation = self._reader.relations[edge.relation]
            ends = ((relation.source, edge.source), (relation.target, edge.target))
            nodes = [(kind, node) for kind, node in ends if node is not None]
            for node, other in zip(nodes, reversed(nodes), strict=True):
                linked[node].append(other)
        starts = _reached(linked, [(self.graph.kind, node) for node in asked])
        others = [*linked, *((name, node) for name, kind in addition.nodes.items() for node in kind.ids)]
        part = self._surroundings.around(self._old_rows(starts), self._old_rows(others), count)
        return self._predict_on(part, addition, asked)

    def _old_rows(self, nodes: Iterable[Node]) -> list[tuple[str, int]]:
        return [(kind, self._rows[kind][node]) for kind, node in nodes if node in self._rows[kind]]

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
        given = self.classifier.given_labels_
        labelled = np.flatnonzero(np.isin(self.graph.keys, given.keys if given else []))
        return Surroundings.of(self.graph, labelled)
