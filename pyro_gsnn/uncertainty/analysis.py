"""A fitted classifier on one graph: what the sets, novelty, label_next and suspect labels all start from."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.graph import UNKNOWN, Graph, Split
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.graph.normalise import symmetric_normalised
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.uncertainty.ridge import Ridge

_WIDTH, _WIDTH_WHEN_LARGE, _LARGE = 128, 64, 200_000
_HOPS = 10
_COLUMNS_A_BLOCK = 32
_MOST_LABELS_TO_CHOOSE = 2000


def standard_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(float(values.std()), 1e-6)


def _as_directions(points: np.ndarray) -> np.ndarray:
    """Centre the rows and give them unit length, in place. Returns the lengths that they had."""
    points -= points.mean(axis=0, dtype=np.float64).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    points /= np.maximum(lengths, 1e-12)[:, None]
    return lengths


class Analysis:
    """Each part is worked out once, on first use. No test label is read."""

    def __init__(self, classifier: Classifier[Any], graph: Any, probabilities: np.ndarray | None = None):
        classifier._require_fitted()
        self.classifier, self.graph = classifier, as_graph(graph, encoding=classifier.encoding_)
        self.probabilities = classifier.predict_proba(self.graph) if probabilities is None else probabilities
        self.num_classes = len(classifier.classes_)

    @cached_property
    def offered(self) -> Graph:
        """The graph with its own labels outside the test set, where they are of the model's classes."""
        labels, split = labels_among(self.classifier.classes_, self.graph), self.graph.known_split
        parts = {role: rows[labels[rows] >= 0] for role, rows in split.parts().items() if role != "test"}
        labels[~np.isin(np.arange(len(labels)), np.concatenate(list(parts.values())))] = UNKNOWN
        return self.graph.replace(labels=labels, classes=self.classifier.classes_, split=Split(**parts))

    @cached_property
    def taught(self) -> Graph:
        """The graph with the fit's labels and roles; with its own, if it has none of the fit's nodes."""
        memory = self.classifier.given_labels_
        restored = memory and memory.restored(self.graph, self.classifier.classes_)
        return restored if restored and (restored.labels >= 0).any() else self.offered

    @cached_property
    def labels(self) -> np.ndarray:
        """The graph's given labels, and the fit's for the other nodes."""
        return np.where(self.offered.labels >= 0, self.offered.labels, self.taught.labels)

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """The rows without a given label of any class. Test nodes are among them."""
        split = self.graph.known_split
        return np.setdiff1d(
            np.flatnonzero(self.labels < 0), np.concatenate([split.visible, split.calibration])
        )

    @property
    def table(self) -> np.ndarray:
        """A row of unit length for each node: its features, diffused unless the edges mislead."""
        return self._table[0]

    @property
    def lengths(self) -> np.ndarray:
        """Of the table's rows, before they were made 1."""
        return self._table[1]

    @property
    def edges_help(self) -> bool:
        return self._table[2]

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """The mean over each node's neighbours; with none, or where edges mislead, its own value."""
        if not self.edges_help:
            return values
        degrees = self.graph.adjacency.sum(axis=1).reshape(-1, *(1,) * (values.ndim - 1))
        return np.divide(self.graph.adjacency @ values, degrees, out=values.copy(), where=degrees > 0)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, bool]:
        own = self._embedding()
        diffused = self._diffused(own)
        own_lengths, lengths = _as_directions(own), _as_directions(diffused)
        rows = self.taught.known_split.visible
        rows = rows[:: 1 + len(rows) // _MOST_LABELS_TO_CHOOSE]
        if len(rows):
            labels = self.taught.labels[rows]
            alone, linked = (
                Ridge.fit(table, labels, self.num_classes).left_out.argmax(axis=1) == labels
                for table in (own[rows], diffused[rows])
            )
            # Edges usually help, so it takes two standard errors of a sign test to give them up.
            if alone.sum() - linked.sum() > 2 * np.sqrt((alone != linked).sum()):
                return own, own_lengths, False
        return diffused, lengths, True

    def _embedding(self) -> np.ndarray:
        width = _WIDTH_WHEN_LARGE if self.graph.num_nodes > _LARGE else _WIDTH
        if (points := self.classifier.embed(self.graph)) is None:
            features, cpu = self.classifier.with_features(self.graph).features, torch.device("cpu")
            with isolated(self.classifier.options.seed, cpu), torch.no_grad():
                embedding = Embedding.fit(features, width, cpu, already_scaled=self.graph.features is None)
                points = embedding(features).numpy()
        return points[:, :width].copy()

    def _diffused(self, points: np.ndarray) -> np.ndarray:
        """The sum of S^0 ... S^K, a few columns at a time to bound the memory."""
        operator, result = SparseMatrix(symmetric_normalised(self.graph.adjacency)), np.empty_like(points)
        for first in range(0, points.shape[1], _COLUMNS_A_BLOCK):
            columns = slice(first, first + _COLUMNS_A_BLOCK)
            total = start = torch.tensor(points[:, columns])
            for _ in range(_HOPS):
                total = (operator @ total).add_(start)
            result[:, columns] = total.numpy()
        return result
