"""The file that MLflow copies into a logged model and runs to load it."""

import sys
from importlib.util import find_spec
from typing import Any

import mlflow
import pandas as pd


class NodeClassifier(mlflow.pyfunc.PythonModel):
    """Labels the new nodes of a request, or every node of a whole graph."""

    def load_context(self, context: Any) -> None:
        if find_spec("pyro_gsnn") is None:
            sys.path.append(context.artifacts["code"])
        from pyro_gsnn.tracking.logged import LoggedModel

        self.model = LoggedModel.load(*map(context.artifacts.get, ("model", "graph", "tables")))

    # MLflow warns of a missing hint or of Any, and enforces a list; DataFrame lets every input through.
    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """For the caller's own input, since it reads the paths in it."""
        return self.model.predict(model_input)

    def answer(self, request: Any) -> pd.DataFrame:
        """For other people's input, such as ``{"nodes": [...], "edges": [...]}``. It never reads a file."""
        return self.model.answer(request)


mlflow.models.set_model(NodeClassifier())
