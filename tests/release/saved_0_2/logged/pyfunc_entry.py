"""The file that MLflow copies into a logged model and runs to load it."""

from typing import Any

import mlflow
import pandas as pd

from pyro_gsnn.tracking.logged import LoggedModel


class NodeClassifier(mlflow.pyfunc.PythonModel):
    """Labels the new nodes of a request, or every node of a whole graph."""

    def load_context(self, context: Any) -> None:
        self.model = LoggedModel.load(**context.artifacts)

    # MLflow warns of a missing hint or of Any, and enforces a list; DataFrame lets every input through.
    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return self.model.predict(model_input)


mlflow.models.set_model(NodeClassifier())
