"""The nodes that bear most on one node. Nodes are counted through all kinds, as in graph/merged.py."""

import numpy as np
import scipy.sparse as sp

_STEPS = 6  # a random walk leaves little weight further out
_GOES_ON = 0.7  # the chance that a walk takes another step; a mean of about three, as the models reach


def closeness(links: sp.csr_array, node: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``most`` nodes by their personalised PageRank, ``node`` first, and those scores.

    Each step keeps only its ``most`` likeliest nodes, so the cost doesn't grow with the graph.
    """
    rng, front, mass = np.random.default_rng(node), np.array([node]), np.ones(1)
    reached, masses = [front], [np.full(1, np.inf)]
    for _ in range(_STEPS):
        out = links[front]
        shares = _GOES_ON * mass / np.maximum(out.sum(axis=1), 1e-30)
        front, mass = _heaviest(out.indices, out.data * np.repeat(shares, np.diff(out.indptr)), most, rng)
        reached.append(front)
        masses.append(mass)
    return _heaviest(np.concatenate(reached), np.concatenate(masses), most, rng)


def _heaviest(
    nodes: np.ndarray, masses: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Ties are broken at random, since a table's first rows are seldom typical."""
    nodes, places = np.unique(nodes, return_inverse=True)
    totals = np.bincount(places, masses)
    order = np.lexsort((rng.random(len(nodes)), -totals))[:most]
    return nodes[order], totals[order]
