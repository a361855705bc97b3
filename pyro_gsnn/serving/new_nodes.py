"""Predicting for nodes that join a graph, without a pass over all of it."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.growth import Addition, grown
from pyro_gsnn.graph.keys import id_keys
from pyro_gsnn.graph.stand_ins import StandIns
from pyro_gsnn.graph.surroundings import RowsByKind, Surroundings
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.records import spelling
from pyro_gsnn.serving.replay import Record
from pyro_gsnn.serving.requests import Ids, RequestReader

_REACH = 400  # nodes: two steps from a node of a graph whose nodes have 20 edges each
_FEWEST_ASKED = 10  # a smaller request gets as large a part, since most of its cost is fixed
_WHOLE_UP_TO = 5  # times the part's size: the exact answer is then worth its cost
_NEAR_SHARE = 0.05  # of the reach, beside a record; stand-ins for further nodes do more for the same cost
_ANY_ROW = np.zeros(1, int)  # for the passes whose answers nobody reads

Node = tuple[str, str | None]
"""A kind and an id."""


class _Recorded(NamedTuple):
    """A record, and what tells the fit and the device that it was made with."""

    history: object
    device: object
    record: Record

    def is_of(self, classifier: Classifier[Any]) -> bool:
        return self.history is classifier.history_ and self.device == classifier.device_


class NewNodePredictor:
    """Answers for nodes that join ``graph``, which is the fit's or a later one. The graph never changes.

    On a large graph the model sees only their surroundings, up to about ``reach`` nodes for each. For the
    default model the rest comes from a record of one pass over the graph, which the first request makes.
    With None it always sees the whole graph.
    """

    def __init__(self, classifier: Classifier[Any], graph: Any, *, reach: int | None = _REACH) -> None:
        classifier.require_fitted()
        if classifier.history_plan_:
            raise InputError("The model was fitted with times, so it takes new rows. Use NewRowPredictor.")
        if reach is not None and reach < 1:
            raise InputError(f"reach is {reach}; give at least 1, or None for the whole graph.")
        self.classifier, self.reach = classifier, reach
        self.graph = as_graph(graph, encoding=classifier.encoding_)
        self._recorded: _Recorded | None = None

    def predict(self, nodes: Any, edges: Any = None, *, exact: bool = False) -> pd.DataFrame:
        """A row for each of ``nodes``, in their order, with the first columns of predictions.csv.

        Both are lists of dicts or DataFrames in the columns of the fit's tables; or for linked tables, dicts
        of those by kind and by table. An edge may end at a node of the graph. With ``exact`` the model sees
        the whole graph.
        """
        addition, asked = self._reader.read(nodes, edges, self._ids)
        count = (self.reach or 0) * max(len(asked), _FEWEST_ASKED)
        if exact or not count or sum(map(len, self._rows.values())) <= _WHOLE_UP_TO * count:
            prediction = self._predict_on(self.graph, addition, asked)
        elif not self.classifier.completes_parts:
            part = self._surroundings.around(self._touched(addition, asked), count)
            prediction = self._predict_on(part, addition, asked)
        elif np.isin(id_keys(np.array(asked), len(asked)), self.classifier.training_keys).any():
            # A training node's own fold is hidden from it, and recording that too would double the record.
            prediction = self._predict_on(self.graph, addition, asked)
        else:
            prediction = self._predict_by_record(addition, asked, count)
        return answers(self.classifier, asked, prediction)

    def grown(self, nodes: Any, edges: Any = None) -> Graph:
        """The whole graph with these nodes and edges, and without labels. New nodes come last."""
        return grown(self.graph, self._reader.read(nodes, edges, self._ids)[0])

    @property
    def record(self) -> Record:
        """Of the model on the graph. It is made on first use, and again if the model was fitted again."""
        model = self.classifier
        # A pass that moves from a full GPU to the CPU starts over, so that record has entries twice.
        while not (self._recorded and self._recorded.is_of(model)):
            self._recorded = None  # so that two never fill the memory
            whole_pass = partial(model.predict_distribution, self.graph, _ANY_ROW)
            self._recorded = _Recorded(model.history_, model.device_, Record(whole_pass))
        return self._recorded.record

    def _predict_on(self, graph: Graph, addition: Addition, asked: list[str]) -> Any:
        graph = grown(graph, addition)
        rows = {node: row for row, node in enumerate(graph.ids)}
        return self.classifier.predict_distribution(graph, np.array([rows[node] for node in asked]))

    def _predict_by_record(self, addition: Addition, asked: list[str], count: int) -> Any:
        own = self.graph.kind
        near = self._surroundings.near(self._touched(addition, asked), int(np.ceil(_NEAR_SHARE * count)))
        # Some members read an asked node's neighbours one by one.
        rows = self._surroundings.with_neighbours(near, self._old_rows((own, node) for node in asked))
        part = self._stand_ins.part({**rows, own: np.union1d(rows[own], _ANY_ROW)}, count)
        return self.record.replayed(
            partial(self.classifier.predict_distribution, part, _ANY_ROW),
            partial(self._predict_on, part, addition, asked),
        )

    def _touched(self, addition: Addition, asked: list[str]) -> RowsByKind:
        """The graph's nodes that the request names."""

        def named() -> Iterator[Node]:
            yield from ((self.graph.kind, node) for node in asked)
            yield from ((name, node) for name, kind in addition.nodes.items() for node in kind.ids)
            for edge in (*addition.edges, *addition.nearest):
                relation = self._reader.relations[edge.relation]
                yield from ((relation.source, edge.source), (relation.target, edge.target))

        return self._old_rows(named())

    def _old_rows(self, nodes: Iterable[Node]) -> RowsByKind:
        found: dict[str, set[int]] = {kind: set() for kind in self._rows}
        for kind, node in nodes:
            if node is not None and node in self._rows[kind]:
                found[kind].add(self._rows[kind][node])
        return {kind: np.array(sorted(rows), int) for kind, rows in found.items()}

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
        return Surroundings(self.graph, np.flatnonzero(np.isin(self.graph.keys, given.keys if given else [])))

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns.of(self.graph)
