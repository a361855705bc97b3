"""The approximate search, on tables far below the size at which it takes over."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from pyro_gsnn.data.tables.edges import neighbours

RNG = np.random.default_rng(0)
TOPICS = (RNG.random((30, 300)) < 0.05)[RNG.integers(30, size=600)]
TABLES = {
    "signed": RNG.standard_normal((600, 12)),
    "counts": RNG.poisson(3, (600, 12)),
    "equal rows": sp.csr_array(np.eye(4)[RNG.integers(4, size=600)]),
    "words": sp.csr_array(TOPICS & (RNG.random(TOPICS.shape) < 0.8)),
}


@pytest.fixture(autouse=True)
def always_approximate(monkeypatch):
    monkeypatch.setattr(neighbours, "_EXACT_UP_TO", 0)
    monkeypatch.setattr(neighbours, "_SPARSE_EXACT_UP_TO", 0)


def recall(features, links, k):
    """A neighbour as near as the true kth counts, since ties have no order."""
    rows = features.toarray() if sp.issparse(features) else features
    distances = cdist(rows, rows, "cosine" if rows.min() >= 0 else "euclidean")
    np.fill_diagonal(distances, np.inf)
    within = distances <= np.sort(distances)[:, [k - 1]] + 1e-5
    return within[links.toarray() > 0].sum() / (k * len(rows))


@pytest.mark.parametrize("name", TABLES)
def test_nearly_all_true_neighbours_are_found_and_the_same_each_time(name):
    features = TABLES[name].astype(np.float32)
    links = neighbours.nearest_neighbours(features, 5)
    assert (links.sum(axis=1) == 5).all()
    assert recall(features, links, 5) >= 0.95
    assert (links != neighbours.nearest_neighbours(features, 5)).nnz == 0


def test_an_index_that_misses_too_many_gives_way_to_the_exact_search(monkeypatch):
    monkeypatch.setattr(neighbours, "_INDEX_WIDTH", 2)
    monkeypatch.setattr(neighbours, "_BREADTHS", (1,))
    features = TABLES["words"].astype(np.float32)
    assert recall(features, neighbours.nearest_neighbours(features, 5), 5) == 1
