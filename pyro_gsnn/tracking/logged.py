"""What a logged model does with its input. Logged models call ``LoggedModel``, so its interface must last."""

import os
import threading
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.data.database.load import read_database
from pyro_gsnn.data.database.snapshot import read_snapshot
from pyro_gsnn.data.npz import read_npz
from pyro_gsnn.data.tables import read_tables
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.registry import load_model
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.new_nodes import NewNodePredictor
from pyro_gsnn.serving.new_rows import NewRowPredictor
from pyro_gsnn.tracking.server import guard_scoring_server

_FORM = 'Send {"inputs": {"nodes": [{...}, ...], "edges": [{...}, ...]}}.'
_TIMED_FORM = 'Send {"inputs": {"nodes": [ID, ...], "rows": {TABLE: [{...}, ...]}, "at": TIME}}.'
_KEYS, _TIMED_KEYS = {"nodes", "edges", "exact"}, {"nodes", "rows", "at"}


def _is_request(given: Any) -> bool:
    """Whether its nodes are records, or lists of them by kind. A whole graph has paths or DataFrames."""
    nodes = given.get("nodes") if isinstance(given, Mapping) else None
    tables = nodes.values() if isinstance(nodes, Mapping) else [nodes]
    return any(isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows) for rows in tables)


class LoggedModel:
    """It has ``new_nodes`` if it was logged with its graph, or ``new_rows`` with its tables and times."""

    def __init__(
        self,
        classifier: Classifier[Any],
        new_nodes: NewNodePredictor | None,
        new_rows: NewRowPredictor | None = None,
    ) -> None:
        self.classifier, self.new_nodes, self.new_rows = classifier, new_nodes, new_rows
        self._turn = threading.Lock()  # A server answers in threads, and Pyro's handler stack is global.

    @classmethod
    def load(cls, model: str, graph: str | None = None, tables: str | None = None) -> Self:
        """From the paths of the saved ``model`` and of its ``graph`` or ``tables``, if either was logged."""
        guard_scoring_server()
        classifier = load_model(model)
        if tables:
            return cls(classifier, None, NewRowPredictor(classifier, read_snapshot(tables)))
        return cls(classifier, NewNodePredictor(classifier, read_npz(graph)) if graph else None)

    def predict(self, given: Any) -> pd.DataFrame:
        """A row for each node of a request or of a whole graph. It reads the paths in ``given``."""
        is_timed_request = isinstance(given, Mapping) and not given.keys() & {"database", "edges"}
        if is_timed_request if self.classifier.history_plan_ else _is_request(given):
            return self.answer(given)
        with self._turn:
            return self._for_whole_graph(given)

    def answer(self, request: Any) -> pd.DataFrame:
        """A row for each node of a request, as in docs/serving.md. It never reads a file."""
        keys, form = (_TIMED_KEYS, _TIMED_FORM) if self.classifier.history_plan_ else (_KEYS, _FORM)
        if not isinstance(request, Mapping):
            raise InputError(f"The request is of type {type(request).__name__}. {form}")
        if unknown := request.keys() - keys:
            raise InputError(f"The request has the key {min(map(str, unknown))!r}. {form}")
        if self.new_rows:
            with self._turn:
                return self.new_rows.predict(**request)
        if self.classifier.history_plan_:
            raise InputError(
                "This model was logged without its tables, by --no-log-graph or because they are too large. "
                "Use pyro-gsnn predict on the database."
            )
        if self.new_nodes is None:
            raise InputError("This model was logged without its graph. Fit it again with --log-graph.")
        if not isinstance(exact := request.get("exact", False), bool):
            raise InputError(f"exact is of type {type(exact).__name__}; give true or false.")
        with self._turn:
            return self.new_nodes.predict(request.get("nodes"), request.get("edges"), exact=exact)

    def _for_whole_graph(self, given: Any) -> pd.DataFrame:
        if isinstance(given, Mapping):
            read = read_database if self.classifier.history_plan_ else read_tables
            graph = read(**given, encoding=self.classifier.encoding_)
        else:
            is_path = isinstance(given, str | os.PathLike)
            graph = read_npz(given) if is_path else as_graph(given, encoding=self.classifier.encoding_)
        return answers(
            self.classifier, graph.timeline or graph.ids, self.classifier.predict_distribution(graph)
        )
