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
from pyro_gsnn.tracking.store import import_mlflow

_FORM = 'Send {"inputs": {"nodes": [{...}, ...], "edges": [{...}, ...]}}.'


def _is_served() -> bool:
    return os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "").lower() == "true"


def _holds_records(given: Any) -> bool:
    """As against the paths and DataFrames of a whole graph, and lists or dicts of those."""
    if isinstance(given, Mapping):
        return any(map(_holds_records, given.values()))
    return isinstance(given, list) and all(isinstance(item, Mapping) for item in given)


class LoggedModel:
    """``new_nodes`` is None if the model was logged without its graph."""

    def __init__(self, classifier: Classifier[Any], new_nodes: NewNodePredictor | None) -> None:
        self.classifier, self.new_nodes = classifier, new_nodes
        self._turn = threading.Lock()  # A server answers in threads, and Pyro's handler stack is global.

    @classmethod
    def load(cls, model: str, graph: str | None = None) -> Self:
        classifier = load_model(model)
        return cls(classifier, NewNodePredictor(classifier, read_npz(graph)) if graph else None)

    def predict(self, given: Any) -> pd.DataFrame:
        """A client of a server may only bring new nodes: it must not name the server's files."""
        with self._turn:
            if not _is_served():
                is_request = isinstance(given, Mapping) and _holds_records(given.get("nodes"))
                return self._for_new_nodes(given) if is_request else self._for_whole_graph(given)
            try:
                return self._for_new_nodes(given)
            except InputError as error:  # MLflow would hide the cause of any other kind of error
                raise import_mlflow().MlflowException.invalid_parameter_value(str(error)) from error

    def _for_new_nodes(self, request: Any) -> pd.DataFrame:
        if not isinstance(request, Mapping):
            raise InputError(f"The request is of type {type(request).__name__}. {_FORM}")
        if unknown := request.keys() - {"nodes", "edges", "exact"}:
            raise InputError(f"The request has the key {min(map(str, unknown))!r}. {_FORM}")
        if self.new_nodes is None:
            raise InputError("This model was logged without its graph. Fit it again with --log-graph.")
        if not isinstance(exact := request.get("exact", False), bool):
            raise InputError(f"exact is {exact!r}; give true or false.")
        return self.new_nodes.predict(request.get("nodes"), request.get("edges"), exact=exact)

    def _for_whole_graph(self, given: Any) -> pd.DataFrame:
        if isinstance(given, Mapping):
            graph = read_tables(**given, encoding=self.classifier.encoding_)
        else:
            is_path = isinstance(given, str | os.PathLike)
            graph = read_npz(given) if is_path else as_graph(given, encoding=self.classifier.encoding_)
        return answers(self.classifier, graph.ids, self.classifier.predict_distribution(graph))
