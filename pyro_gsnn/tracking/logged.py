"""What a logged model does with its input. Logged models call ``LoggedModel``, so its interface must last."""

import os
import threading
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.data.npz import read_npz
from pyro_gsnn.data.tables import read_tables
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.registry import load_model
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.new_nodes import NewNodePredictor
from pyro_gsnn.tracking.server import guard_scoring_server

_FORM = 'Send {"inputs": {"nodes": [{...}, ...], "edges": [{...}, ...]}}.'


def _is_request(given: Any) -> bool:
    """Whether its nodes are records, or lists of them by kind. A whole graph has paths or DataFrames."""
    nodes = given.get("nodes") if isinstance(given, Mapping) else None
    tables = nodes.values() if isinstance(nodes, Mapping) else [nodes]
    return any(isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows) for rows in tables)


class LoggedModel:
    """``new_nodes`` is None if the model was logged without its graph."""

    def __init__(self, classifier: Classifier[Any], new_nodes: NewNodePredictor | None) -> None:
        self.classifier, self.new_nodes = classifier, new_nodes
        self._turn = threading.Lock()  # A server answers in threads, and Pyro's handler stack is global.

    @classmethod
    def load(cls, model: str, graph: str | None = None) -> Self:
        """From the paths of the saved ``model`` and of its ``graph``, if that was logged."""
        guard_scoring_server()
        classifier = load_model(model)
        return cls(classifier, NewNodePredictor(classifier, read_npz(graph)) if graph else None)

    def predict(self, given: Any) -> pd.DataFrame:
        """A row for each node of a request or of a whole graph. It reads the paths in ``given``."""
        if _is_request(given):
            return self.answer(given)
        with self._turn:
            return self._for_whole_graph(given)

    def answer(self, request: Any) -> pd.DataFrame:
        """A row for each node of ``{"nodes": [...], "edges": [...]}``. It never reads a file."""
        if not isinstance(request, Mapping):
            raise InputError(f"The request is of type {type(request).__name__}. {_FORM}")
        if unknown := request.keys() - {"nodes", "edges", "exact"}:
            raise InputError(f"The request has the key {min(map(str, unknown))!r}. {_FORM}")
        if self.new_nodes is None:
            raise InputError("This model was logged without its graph. Fit it again with --log-graph.")
        if not isinstance(exact := request.get("exact", False), bool):
            raise InputError(f"exact is of type {type(exact).__name__}; give true or false.")
        with self._turn:
            return self.new_nodes.predict(request.get("nodes"), request.get("edges"), exact=exact)

    def _for_whole_graph(self, given: Any) -> pd.DataFrame:
        if isinstance(given, Mapping):
            graph = read_tables(**given, encoding=self.classifier.encoding_)
        else:
            is_path = isinstance(given, str | os.PathLike)
            graph = read_npz(given) if is_path else as_graph(given, encoding=self.classifier.encoding_)
        return answers(self.classifier, graph.ids, self.classifier.predict_distribution(graph))
