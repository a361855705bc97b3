"""The file that MLflow copies into a logged model and runs to load it. It uses the public API alone."""

import os
from collections.abc import Mapping
from typing import Any

import mlflow
import pandas as pd

import pyro_gsnn


class NodeClassifier(mlflow.pyfunc.PythonModel):
    """Labels every node of one graph."""

    def load_context(self, context: Any) -> None:
        self.classifier = pyro_gsnn.load_model(context.artifacts["model"])

    # MLflow warns of a missing hint or of Any, and enforces a list; DataFrame lets every input through.
    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """One row a node. The input is a graph, an .npz file, or a dict of ``read_tables``'s arguments."""
        if isinstance(model_input, Mapping):
            graph = pyro_gsnn.read_tables(**model_input, encoding=self.classifier.encoding_)
        elif isinstance(model_input, str | os.PathLike):
            graph = pyro_gsnn.read_npz(model_input)
        else:
            graph = pyro_gsnn.as_graph(model_input, encoding=self.classifier.encoding_)
        prediction, classes = self.classifier.predict_distribution(graph), self.classifier.classes_
        probabilities = prediction.probabilities
        return pd.DataFrame(
            {
                "node": graph.ids,
                "label": classes[probabilities.argmax(axis=1)],
                "confidence": probabilities.max(axis=1),
                **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
                "entropy": prediction.entropy,
                "mutual_information": prediction.mutual_information,
            }
        )


mlflow.models.set_model(NodeClassifier())
