"""A fitted classifier on one graph: what the sets, novelty, label_next and suspect labels all start from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.tasks import BaseTask, task_of
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.uncertainty.embedding import NodeEmbedding, embed_nodes


@dataclass(frozen=True, eq=False)
class Analysis:
    """It holds no test label.

    Attributes:
        current: the graph with its own labels and roles, where they are of the model's classes.
        fitted: the graph with the fit's labels and roles; ``current`` if it has none of the fit's nodes.
        labels: those of ``current``, and the fit's for the other nodes.
        unlabelled: the rows without a given label of any class. Test nodes are among them. With times, the
            graph alone decides, so that an example which it asks about is ranked even if the fit knew it.
        edges: of every relation. Nodes of other kinds follow the graph's own.
    """

    classifier: Classifier[Any]
    task: BaseTask[Any]
    current: Graph
    fitted: Graph
    labels: np.ndarray
    unlabelled: np.ndarray
    prediction: Any
    edges: sp.csr_array

    @cached_property
    def embedding(self) -> NodeEmbedding:
        """It is fitted on all rows, so with times nothing may use it."""
        return embed_nodes(self.classifier, self.fitted, self.edges)

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.edges.indptr)[: self.current.num_nodes]

    @property
    def has_fit_nodes(self) -> bool:
        return self.fitted is not self.current


def refuse_times(classifier: Classifier[Any], name: str) -> None:
    """For a function that sets every row against all the others."""
    classifier.require_fitted()
    if classifier.timed_fit_:
        raise InputError(
            f"{name} can't serve a model with times, as it would judge earlier examples by later ones. "
            "Use the entropy of predict_distribution, or the errors in held_out_."
        )


def analyse(
    classifier: Classifier[Any], graph: Any, prediction: Any = None, task: BaseTask[Any] | None = None
) -> Analysis:
    """``prediction`` spares predicting again, and ``task`` is by default the fit's."""
    task = task or task_of(classifier)
    graph = as_graph(graph, encoding=classifier.encoding_)
    current = task.relabelled(graph)
    split = replace(current.known_split, test=np.empty(0, np.int64))
    current = current.replace(
        labels=only_at(current.labels, np.union1d(split.visible, split.calibration)), split=split
    )
    restored = classifier.given_labels_ and classifier.given_labels_.restored(current, classifier.classes_)
    fitted = restored if restored and restored.known.any() else current
    labels = fitted.labels.copy()
    labels[current.known] = current.labels[current.known]
    given = current.known if graph.timeline else current.known | fitted.known
    given[graph.known_split.visible] = given[graph.known_split.calibration] = True
    prediction = prediction or classifier.predict_distribution(graph)
    unlabelled, edges = np.flatnonzero(~given), merged_adjacency(graph)
    return Analysis(classifier, task, current, fitted, labels, unlabelled, prediction, edges)
