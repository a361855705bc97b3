"""The nodes that bear most on one node. Nodes are counted through all kinds, as in graph/merged.py."""

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.pagerank import local_pagerank

_STEPS = 6  # a random walk leaves little weight further out
_GOES_ON = 0.7  # the chance that a walk takes another step; a mean of about three, as the models reach


def closeness(links: sp.csr_array, node: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``most`` nodes by their personalised PageRank, ``node`` first, and those scores."""
    nodes, visits = local_pagerank(links, np.array([node]), most, _STEPS, _GOES_ON, stop_early=False)
    others = np.flatnonzero(nodes != node)[: most - 1]
    return np.append(node, nodes[others]), np.append(np.inf, visits[others])
