import numpy as np
import pytest
from scipy.sparse.csgraph import breadth_first_order

from pyro_gsnn.evaluation.representative import nearness, selection_signs
from pyro_gsnn.graph import draw_split
from pyro_gsnn.graph.split import picked_evenly
from tests.graphs import planted_graph

# Eight communities, of which the first five are one large class.
GRAPH = planted_graph(nodes=1200, classes=8, features=40, homophily=0.95)
CLASSES, EDGES, POINTS = np.maximum(GRAPH.labels - 4, 0), GRAPH.adjacency, GRAPH.features.toarray()
SAMPLES = {
    "random": lambda rng: rng.choice(1200, rng.integers(30, 900), replace=False),
    "even": lambda rng: draw_split(CLASSES, labels_per_class=30, seed=rng.integers(99)).train,
    "snowball": lambda rng: breadth_first_order(EDGES, rng.choice(EDGES.indices))[0][:100],
    "hubs": lambda rng: np.argsort(rng.random(1200) - np.diff(EDGES.indptr))[:100],
    "community": lambda rng: rng.choice(np.flatnonzero(GRAPH.labels == rng.integers(8)), 40, replace=False),
    "by a feature": lambda rng: rng.choice(np.flatnonzero(POINTS[:, rng.integers(40)]), 80, replace=False),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_skewed_samples_are_told_from_fair_ones(kind):
    rng, warned = np.random.default_rng(0), 0
    for _ in range(20):
        rows = SAMPLES[kind](rng)
        even = picked_evenly(np.unique(CLASSES[rows], return_counts=True)[1])
        warned += any(selection_signs(EDGES, POINTS, rows, rows, np.setdiff1d(range(1200), rows), even))
    assert warned <= 1 if kind in ("random", "even") else warned >= 19


def test_nearness_counts_a_walks_visits_to_other_labels(graph):
    links = (graph.adjacency.toarray() > 0).astype(float)
    step = links / np.maximum(links.sum(axis=1, keepdims=True), 1)
    visits = step + step @ step
    np.fill_diagonal(visits, 0)
    assert nearness(graph.adjacency, np.arange(40)) == pytest.approx(visits[:, :40].sum(axis=1), abs=1e-9)
