"""The control: pairs drawn uniformly. On a sparse graph nearly all of them become new edges."""

import numpy as np


def random_flips(num_nodes: int, budget: int, seed: int) -> np.ndarray:
    """``budget`` distinct pairs."""
    pairs_before_row = np.append(0, np.cumsum(np.arange(num_nodes - 1, 0, -1)))
    drawn = np.random.default_rng(seed).choice(pairs_before_row[-1], budget, replace=False)
    rows = np.searchsorted(pairs_before_row, drawn, side="right") - 1
    return rows * num_nodes + rows + 1 + drawn - pairs_before_row[rows]
