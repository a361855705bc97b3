"""Personalised PageRank around a few nodes, at a cost that doesn't grow with the graph."""

import numpy as np
import scipy.sparse as sp


def _summed(nodes: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nodes, places = np.unique(nodes, return_inverse=True)
    return nodes, np.bincount(places, masses, len(nodes))


def local_pagerank(
    links: sp.csr_array, starts: np.ndarray, most: int, steps: int, damping: float, stop_early: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that walks from the ``starts`` reach, the likeliest first, and their expected visits.

    At each step only the ``most`` likeliest nodes push their mass on. With ``stop_early``, the walks end a
    step after that limit first binds. Ties are broken at random, as a table's first rows are seldom typical.
    """
    rng = np.random.default_rng(0)

    def likeliest_first(nodes: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-masses * rng.uniform(1, 1 + 1e-9, len(masses)))
        return nodes[order], masses[order]

    fronts = [_summed(starts, np.ones(len(starts)))]
    for _ in range(steps):
        front, mass = (part[:most] for part in likeliest_first(*fronts[-1]))
        out = links[front]
        shares = damping * mass / np.maximum(out.sum(axis=1), 1e-30)
        fronts.append(_summed(out.indices, out.data * np.repeat(shares, np.diff(out.indptr))))
        if stop_early and len(front) == most:
            break
    return likeliest_first(*_summed(*map(np.concatenate, zip(*fronts, strict=True))))
