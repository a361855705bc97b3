"""Edges for nodes that have only features."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import voyager  # unlike Faiss, it brings no second OpenMP runtime, which beside torch's crashes on macOS

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features

_EXACT_UP_TO = 10_000  # rows; the exact search is the quicker up to about here
_SPARSE_EXACT_UP_TO = 50_000  # wide sparse rows are quick to compare, and slow to index
_TREE_WIDTH = 6  # up to this many signed columns, scikit-learn's exact k-d tree is the quicker at any size
_INDEX_WIDTH = 128  # the index is dense, so wider sparse rows are projected to this many columns
_CHECKED_ROWS = 500  # enough to know the approximate search's recall to a few points
_LEAST_RECALL = 0.965  # on the checked rows: about three standard errors above the promised 0.95
_BREADTHS = (4, 6, 9, 14, 20, 32)  # candidates for each neighbour; past these, the index gains little
_WORKING_MEGABYTES = 128  # scikit-learn's own default is a gigabyte
_PAIRS_A_BLOCK = 50_000  # bounds the memory of the gathered rows


def _squared_distances(points: Features, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each row to its own list of others."""
    gaps = points[np.repeat(rows, others.shape[1])] - points[others.ravel()]
    return (gaps * gaps).sum(axis=1).reshape(others.shape)


@dataclass(frozen=True)
class _Index:
    """A hierarchical navigable small world (HNSW) over ``dense``, which stands for ``points``."""

    points: Features
    dense: np.ndarray
    world: voyager.Index

    def nearest(self, rows: np.ndarray, k: int, breadth: int) -> np.ndarray:
        """The best of the index's candidates, by their true distance."""
        explored = min(max(k, 10) * breadth, len(self.dense))
        kept = explored if _needs_projection(self.points) else k + 1
        found = []
        for block in np.array_split(rows, 1 + len(rows) * kept // _PAIRS_A_BLOCK):
            candidates = self.world.query(self.dense[block], kept, query_ef=explored)[0].astype(np.int64)
            distances = _squared_distances(self.points, block, candidates)
            distances[candidates == block[:, None]] = np.inf
            found.append(np.take_along_axis(candidates, distances.argsort(kind="stable")[:, :k], axis=1))
        return np.vstack(found)


def _needs_projection(points: Features) -> bool:
    return sp.issparse(points) and points.shape[1] > 2 * _INDEX_WIDTH


def _build_index(points: Features) -> tuple[_Index, np.ndarray]:
    """The index, and the order in which it holds the rows. One thread makes it the same on every run."""
    from scipy.spatial import KDTree
    from sklearn.decomposition import TruncatedSVD

    dense: Any = points
    if _needs_projection(points):
        dense = TruncatedSVD(_INDEX_WIDTH, n_iter=2, random_state=0).fit_transform(points)
    dense = dense.toarray() if sp.issparse(dense) else dense
    # Equal rows would link only to each other, and cut the index apart.
    dense = dense + np.random.default_rng(0).standard_normal(dense.shape, np.float32) * (1e-4 * dense.std())
    order = KDTree(dense).indices  # near rows in turn stay in the processor's cache
    dense = dense[order]
    world = voyager.Index(voyager.Space.Euclidean, dense.shape[1], M=16, ef_construction=100, random_seed=0)
    world.add_items(dense, num_threads=1)
    return _Index(points[order], dense, world), order


def _approximate(points: Features, k: int) -> np.ndarray | None:
    """Each row's neighbours by the narrowest search that a sample shows to be good enough, if any is."""
    from sklearn.neighbors import NearestNeighbors

    index, order = _build_index(points)
    points, rows = index.points, np.arange(len(order))
    checked = np.random.default_rng(0).permutation(rows)[:_CHECKED_ROWS]
    true = NearestNeighbors(algorithm="brute").fit(points).kneighbors(points[checked], k + 1)[1]
    reach = _squared_distances(points, checked, true).max(axis=1, keepdims=True) * (1 + 1e-5)
    for breadth in _BREADTHS:
        with suppress(voyager.RecallError):  # it found too few candidates
            found = index.nearest(checked, k, breadth)
            if (_squared_distances(points, checked, found) <= reach).mean() >= _LEAST_RECALL:
                return order[index.nearest(rows, k, breadth)][order.argsort()]
    return None


def _neighbours(points: Features, k: int, cosine: bool) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    narrow = points.shape[1] <= _TREE_WIDTH and not (cosine or sp.issparse(points))
    if points.shape[0] > (_SPARSE_EXACT_UP_TO if _needs_projection(points) else _EXACT_UP_TO) and not narrow:
        found = _approximate(normalize(points) if cosine else points, k)  # unit rows rank as cosines do
        if found is not None:
            return found
    search = NearestNeighbors(n_neighbors=k, metric="cosine" if cosine else "euclidean")
    return search.fit(sp.csr_matrix(points) if sp.issparse(points) else points).kneighbors()[1]


def nearest_neighbours(features: Features | None, k: int) -> sp.csr_array:
    """A link from each node to its ``k`` nearest: by cosine if no feature is negative, else Euclidean."""
    if features is None:
        raise InputError("--knn needs features, and there are none. Give feature columns, or --edges.")
    if k >= features.shape[0]:
        raise InputError(f"--knn is {k}, but there are only {features.shape[0]} nodes. Lower it.")
    import sklearn

    cosine = features.min() >= 0
    # A row of zeros has no direction, so it would be linked to whichever nodes come first.
    rows = np.flatnonzero(features.sum(axis=1) > 0) if cosine else np.arange(features.shape[0])
    shape = features.shape[0], features.shape[0]
    if len(rows) < 2:
        return sp.csr_array(shape, dtype=np.float32)
    with sklearn.config_context(working_memory=_WORKING_MEGABYTES):
        found = _neighbours(features[rows].astype(np.float32, copy=False), min(k, len(rows) - 1), cosine)
    ends = np.repeat(rows, found.shape[1]), rows[found.ravel()]
    return sp.csr_array((np.ones(found.size, np.float32), ends), shape=shape)


def nearest_among(features: Any, new: Any, k: int) -> list[np.ndarray]:
    """For each row of ``new``, the rows of ``features`` that ``nearest_neighbours`` would link it to."""
    from sklearn.metrics import pairwise_distances

    cosine = features.min() >= 0
    found = []
    for row in (new[[at]] for at in range(new.shape[0])):
        distances = pairwise_distances(row, features, metric="cosine" if cosine else "euclidean")[0]
        found.append(distances.argsort(kind="stable")[: 0 if cosine and not row.sum() else k])
    return found
