"""How alike the labels of linked nodes are: Newman's (2003) assortativity, for every task and relation."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph import Graph


@dataclass(frozen=True)
class Affinity:
    """The mean product of the label vectors of linked pairs, of unrelated ends, and of an end with itself.

    For classes, ``observed`` is the edge homophily and ``chance`` what those ends would give at random.
    """

    pairs: int
    observed: float
    chance: float
    best: float

    @property
    def correlation(self) -> float | None:
        """1 if linked nodes always agree and 0 at chance; None if all their labels are the same."""
        spread = self.best - self.chance
        return (self.observed - self.chance) / spread if spread > 1e-9 else None


def label_vectors(graph: Graph, rows: np.ndarray) -> sp.csr_array:
    """Indicators of the classes of these labelled nodes, or the rank of each one's number."""
    labels = graph.labels[rows]
    if graph.task == "class":
        return sp.csr_array(
            (np.ones(len(rows)), (np.arange(len(rows)), labels)), (len(rows), graph.num_classes)
        )
    if graph.task == "number":
        ordered = np.sort(labels)
        ranks = np.searchsorted(ordered, labels) + np.searchsorted(ordered, labels, side="right")
        labels = ranks[:, None] / (2 * len(rows))
    return sp.csr_array(labels, dtype=np.float64)


def _affinity(vectors: sp.csr_array, partners: np.ndarray, product: float) -> Affinity | None:
    """``partners`` counts each node's pairs; ``product`` sums over them in both orders."""
    if not (ends := partners.sum()):
        return None
    mean, squares = partners @ vectors / ends, vectors.multiply(vectors).sum(axis=1)
    return Affinity(int(ends) // 2, product / ends, float(mean @ mean), float(partners @ squares / ends))


def along_edges(edges: sp.csr_array, vectors: sp.csr_array) -> Affinity | None:
    """Over the symmetric ``edges`` among the labelled nodes; None if there is none."""
    links = edges.astype(bool).astype(np.float64)
    return _affinity(vectors, links.sum(axis=1), float((links @ vectors).multiply(vectors).sum()))


def through_neighbours(edges: sp.csr_array, vectors: sp.csr_array) -> Affinity | None:
    """Over pairs of labelled rows that share a column, from each column's sums: no pair is listed."""
    links = edges.astype(bool).astype(np.float64)
    own = links.sum(axis=1) @ vectors.multiply(vectors).sum(axis=1)
    sums = links.T @ vectors
    return _affinity(vectors, links @ (links.sum(axis=0) - 1), float(sums.multiply(sums).sum() - own))
