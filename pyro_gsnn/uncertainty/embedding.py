"""The node embedding in which novelty, label_next and suspect labels are worked out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.features.structural import StructuralFeatures
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.iterations import power_series
from pyro_gsnn.graph.merged import merged
from pyro_gsnn.graph.normalise import mean_weight
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.uncertainty.ridge import Ridge, left_out

_WIDTH, _WIDTH_WHEN_LARGE, _LARGE = 128, 32, 200_000  # memory is nodes times width
_HOPS = 10  # as far as the diffusion reaches
_KEPT_COMPONENTS = 16  # undiffused; few, as they stay in memory
_COLUMNS_A_BLOCK = 16  # bounds the memory of the hops
_MOST_LABELS_TO_CHOOSE = 2000  # more would not change the choice


@dataclass(frozen=True, eq=False)
class NodeEmbedding:
    """Each node's features, diffused unless the edges mislead.

    Attributes:
        points: centred rows of unit length.
        norms: the lengths that they had.
        components: the leading few of the features, as they were before diffusion.
        edges: what they were diffused along; None if the labels are better predicted without.
    """

    points: np.ndarray
    norms: np.ndarray
    components: np.ndarray
    edges: sp.csr_array | None

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """The mean over each node's neighbours; with none, or where edges mislead, its own value.

        A neighbour of another kind stands for the mean of its own neighbours.
        """
        if self.edges is None:
            return values
        count = len(values)
        if self.edges.shape[0] == count:
            return _neighbour_mean(self.edges, values, values)
        across = self.edges[count:, :count]
        others = _neighbour_mean(across, values, np.zeros((across.shape[0], *values.shape[1:]), values.dtype))
        return _neighbour_mean(self.edges[:count], np.concatenate([values, others]), values)


def _neighbour_mean(edges: sp.csr_array, values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    degrees = edges.sum(axis=1).reshape(-1, *(1,) * (values.ndim - 1))
    return np.divide(edges @ values, degrees, out=otherwise.copy(), where=degrees > 0)


def _normalised(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres the rows and gives them unit length, in place. Also returns the lengths that they had."""
    points -= points.mean(axis=0, dtype=np.float64).astype(np.float32)
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    points /= np.maximum(norms, 1e-12)[:, None]
    return points, norms


def _components(classifier: Classifier[Any], graph: Graph) -> np.ndarray:
    """The leading principal components of the features, for the nodes of every kind."""
    whole, cpu = merged(graph), torch.device("cpu")
    width = _WIDTH_WHEN_LARGE if whole.num_nodes > _LARGE else _WIDTH
    if whole is graph and (points := classifier.embed(graph)) is not None:
        return points[:, :width].copy()
    features = (classifier.with_features(graph) if whole is graph else whole).features
    if features is None:
        features = StructuralFeatures.fit(whole).transform(whole)
    with isolated(classifier.options.seed, cpu), torch.no_grad():
        return Embedding.fit(features, width, cpu, already_scaled=whole.features is None)(features).numpy()


def _diffused(points: np.ndarray, edges: sp.csr_array) -> np.ndarray:
    """The sum of S^0 ... S^K. S is never built, and takes a few columns at a time, to bound the memory."""
    operator, unit, result = SparseMatrix(edges), mean_weight(edges), np.empty_like(points)
    scale = torch.from_numpy((edges.sum(axis=1) / unit + 1) ** -0.5).float()[:, None]

    def step(values: Tensor) -> Tensor:
        return values.mul_(scale).add_(operator @ values, alpha=1 / unit).mul_(scale)

    weights = scale.new_ones(_HOPS + 1)
    for first in range(0, points.shape[1], _COLUMNS_A_BLOCK):
        columns = slice(first, first + _COLUMNS_A_BLOCK)
        result[:, columns] = power_series(step, torch.tensor(points[:, columns]), weights).numpy()
    return result


def _losses(points: np.ndarray, graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Of predicting each of these rows' labels from the others."""
    labels = graph.labels[rows]
    if graph.task == "class":
        return 1.0 * (Ridge.fit(points[rows], labels, graph.num_classes).left_out.argmax(axis=1) != labels)
    targets = TargetTransform.fit(labels)(labels)[:, None] if graph.task == "number" else labels
    return np.square(left_out(points[rows], targets) - targets).sum(axis=1)


def embed_nodes(classifier: Classifier[Any], graph: Graph, edges: sp.csr_array) -> NodeEmbedding:
    """``edges`` are those of all relations. The graph's visible labels decide whether they are used."""
    points, own = _components(classifier, graph), slice(graph.num_nodes)
    components = points[own, :_KEPT_COMPONENTS].copy()
    diffused = NodeEmbedding(*_normalised(_diffused(points, edges)[own]), components, edges)
    rows = graph.known_split.visible
    if not len(rows := rows[:: 1 + len(rows) // _MOST_LABELS_TO_CHOOSE]):
        return diffused
    alone = NodeEmbedding(*_normalised(points[own]), components, None)
    harm = _losses(diffused.points, graph, rows) - _losses(alone.points, graph, rows)
    # Edges usually help, so it takes two standard errors of a paired test to give them up.
    return alone if harm.sum() > 2 * np.sqrt(harm @ harm) else diffused
