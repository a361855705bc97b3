"""What columns and words do: a regression of the outputs' changes on the cells that were removed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from pyro_gsnn.graph.normalise import unit_sum_rows

_STEPS = 10  # of conjugate gradients; more change few of the leading reasons
_PENALTY = 1.0  # in removals of a usual cell


@dataclass(frozen=True, eq=False)
class ColumnWeights:
    """The outputs as a linear function of the features.

    Attributes:
        own: (columns of all kinds, width) the slopes in a node's own features.
        nearby: the same in the sum of the other nodes' means over one and over two steps.
    """

    own: np.ndarray
    nearby: np.ndarray

    @classmethod
    def fit(cls, removed: list[sp.csr_array], links: sp.csr_array, changes: np.ndarray) -> Self:
        """Ridge regression.

        Args:
            removed: for each copy, (nodes of all kinds, columns).
            links: (nodes of all kinds, the same).
            changes: (copies, nodes, width).
        """
        (copies, nodes, width), size = changes.shape, links.shape[0]
        # Nodes vary slowest, so that one product with the links serves all copies.
        cells = sp.vstack(removed, format="csr")[np.arange(copies * size).reshape(copies, size).T.ravel()]
        own_cells, columns = cells[: nodes * copies], cells.shape[1]
        step = unit_sum_rows(links)
        first_step, returns = step[:nodes], (step * step.T).sum(axis=1)[:nodes, None]

        def forward(weights: np.ndarray) -> np.ndarray:
            sent = (cells @ weights[columns:]).reshape(size, -1)
            arrived = first_step @ (sent + step @ sent) - returns * sent[:nodes]
            return own_cells @ weights[:columns] + arrived.reshape(-1, width)

        def backward(errors: np.ndarray) -> np.ndarray:
            by_node = errors.reshape(nodes, -1)
            sent = first_step.T @ by_node
            sent += step.T @ sent
            sent[:nodes] -= returns * by_node
            return np.vstack([own_cells.T @ errors, cells.T @ sent.reshape(-1, width)])

        squares = cells * cells
        usual = (squares.sum(axis=0) + 1e-12) / np.maximum((cells != 0).sum(axis=0), 1)
        penalties = np.tile(_PENALTY * usual, 2).astype(np.float32)[:, None]
        reach = (first_step * first_step).sum(axis=0).repeat(copies)
        diagonal = (
            np.concatenate([squares[: nodes * copies].sum(axis=0), 2 * reach @ squares])[:, None] + penalties
        )

        def operator(product: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            shape = (2 * columns * width,) * 2
            return LinearOperator(
                shape, lambda flat: product(flat.reshape(-1, width)).ravel(), dtype=np.float32
            )

        normal = operator(lambda weights: backward(forward(weights)) + penalties * weights)
        targets = backward(-changes.transpose(1, 0, 2).reshape(-1, width)).ravel()
        weights = cg(normal, targets, maxiter=_STEPS, M=operator(lambda each: each / diagonal))[0]
        weights = weights.reshape(-1, width)
        return cls(weights[:columns], weights[columns:])
