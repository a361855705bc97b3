"""A fitted classifier on one graph: what the sets, novelty, label_next and suspect labels all start from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.uncertainty.embedding import NodeEmbedding, embed_nodes


@dataclass(frozen=True, eq=False)
class Analysis:
    """It holds no test label.

    Attributes:
        current: the graph with its own labels and roles, where they are of the model's classes.
        fitted: the graph with the fit's labels and roles; ``current`` if it has none of the fit's nodes.
        labels: those of ``current``, and the fit's for the other nodes.
        unlabelled: the rows without a given label of any class. Test nodes are among them.
    """

    current: Graph
    fitted: Graph
    labels: np.ndarray
    unlabelled: np.ndarray
    probabilities: np.ndarray
    embedding: NodeEmbedding


def _in_model_classes(classifier: Classifier[Any], graph: Graph) -> Graph:
    labels, split = labels_among(classifier.classes_, graph), graph.known_split
    parts = {role: rows[labels[rows] >= 0] for role, rows in split.parts().items() if role != "test"}
    labels = only_at(labels, np.concatenate(list(parts.values())))
    return graph.replace(labels=labels, classes=classifier.classes_, split=Split(**parts))


def analyse(classifier: Classifier[Any], graph: Any, probabilities: np.ndarray | None = None) -> Analysis:
    """``probabilities`` spare predicting again."""
    classifier.require_fitted()
    graph = as_graph(graph, encoding=classifier.encoding_)
    current, split = _in_model_classes(classifier, graph), graph.known_split
    restored = classifier.given_labels_ and classifier.given_labels_.restored(graph, classifier.classes_)
    fitted = restored if restored and restored.known.any() else current
    labels = np.where(current.known, current.labels, fitted.labels)
    unlabelled = np.setdiff1d(np.flatnonzero(labels < 0), np.concatenate([split.visible, split.calibration]))
    probabilities = classifier.predict_proba(graph) if probabilities is None else probabilities
    return Analysis(current, fitted, labels, unlabelled, probabilities, embed_nodes(classifier, fitted))
