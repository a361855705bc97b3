"""What a cell does. A task takes an unfitted classifier, a graph and task_args, and returns metrics."""

from typing import Any

from pyro_gsnn.core.metrics import score
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph import Graph


def fit(classifier: Classifier[Any], graph: Graph) -> dict[str, float]:
    """Train once, and score the test and validation nodes."""
    probabilities = classifier.fit(graph).predict_proba(graph)
    metrics = {"epochs": len(classifier.history_.records), "fit_seconds": classifier.fit_seconds_}
    for role, rows in graph.split.parts().items() if graph.split else ():
        if role in ("val", "test"):
            scores = score(probabilities[rows], graph.labels[rows])
            metrics |= {f"{role}_{name}": value for name, value in scores.items()}
    return metrics | classifier.summary_
