"""The node embedding in which novelty, label_next and suspect labels are worked out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.normalise import mean_weight, symmetric_normalised
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.uncertainty.ridge import Ridge

_WIDTH, _WIDTH_WHEN_LARGE, _LARGE = 128, 64, 200_000
_HOPS = 10
_COLUMNS_A_BLOCK = 32
_MOST_LABELS_TO_CHOOSE = 2000


@dataclass(frozen=True, eq=False)
class NodeEmbedding:
    """Each node's features, diffused unless the edges mislead.

    Attributes:
        points: centred rows of unit length.
        norms: the lengths that they had.
        edges: what they were diffused along; None if the labels are better predicted without.
    """

    points: np.ndarray
    norms: np.ndarray
    edges: sp.csr_array | None

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """The mean over each node's neighbours; with none, or where edges mislead, its own value."""
        if self.edges is None:
            return values
        degrees = self.edges.sum(axis=1).reshape(-1, *(1,) * (values.ndim - 1))
        return np.divide(self.edges @ values, degrees, out=values.copy(), where=degrees > 0)


def _normalised(points: np.ndarray, edges: sp.csr_array | None) -> NodeEmbedding:
    """Works in place."""
    points -= points.mean(axis=0, dtype=np.float64).astype(np.float32)
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    points /= np.maximum(norms, 1e-12)[:, None]
    return NodeEmbedding(points, norms, edges)


def _components(classifier: Classifier[Any], graph: Graph) -> np.ndarray:
    """The leading principal components of the features."""
    width = _WIDTH_WHEN_LARGE if graph.num_nodes > _LARGE else _WIDTH
    if (points := classifier.embed(graph)) is None:
        features, cpu = classifier.with_features(graph).features, torch.device("cpu")
        with isolated(classifier.options.seed, cpu), torch.no_grad():
            embedding = Embedding.fit(features, width, cpu, already_scaled=graph.features is None)
            points = embedding(features).numpy()
    return points[:, :width].copy()


def _diffused(points: np.ndarray, edges: sp.csr_array) -> np.ndarray:
    """The sum of S^0 ... S^K, a few columns at a time to bound the memory."""
    operator, result = SparseMatrix(symmetric_normalised(edges / mean_weight(edges))), np.empty_like(points)
    for first in range(0, points.shape[1], _COLUMNS_A_BLOCK):
        columns = slice(first, first + _COLUMNS_A_BLOCK)
        total = start = torch.tensor(points[:, columns])
        for _ in range(_HOPS):
            total = (operator @ total).add_(start)
        result[:, columns] = total.numpy()
    return result


def embed_nodes(classifier: Classifier[Any], graph: Graph) -> NodeEmbedding:
    """The graph's visible labels decide whether the edges are used."""
    points = _components(classifier, graph)
    diffused = _normalised(_diffused(points, graph.adjacency), graph.adjacency)
    rows = graph.known_split.visible
    if not len(rows := rows[:: 1 + len(rows) // _MOST_LABELS_TO_CHOOSE]):
        return diffused
    own, labels = _normalised(points, None), graph.labels[rows]
    alone, linked = (
        Ridge.fit(each.points[rows], labels, graph.num_classes).left_out.argmax(axis=1) == labels
        for each in (own, diffused)
    )
    # Edges usually help, so it takes two standard errors of a sign test to give them up.
    return own if alone.sum() - linked.sum() > 2 * np.sqrt((alone != linked).sum()) else diffused
