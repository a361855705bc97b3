"""Small generated graphs for the tests."""

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph import Graph, draw_split


def planted_graph(nodes=120, classes=3, features=30, degree=6, homophily=0.85, per_class=5, val=30, seed=0):
    """Communities with word-like features, fully labelled, with a split."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    sources = rng.integers(nodes, size=nodes * degree // 2)
    alike = rng.integers(nodes // classes, size=len(sources)) * classes + labels[sources]
    targets = np.where(rng.random(len(sources)) < homophily, alike, rng.integers(nodes, size=len(sources)))
    topical = np.arange(features) % classes == labels[:, None]
    words = sp.csr_array(rng.random((nodes, features)) < np.where(topical, 0.3, 0.08))
    split = draw_split(labels, labels_per_class=per_class, val_size=val, seed=seed)
    return Graph.from_edges(
        sources, targets, nodes, features=words, labels=labels, split=split, name="planted"
    )
