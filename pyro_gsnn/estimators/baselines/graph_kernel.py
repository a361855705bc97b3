"""GGP's covariances: the kernel (x . x' + offset)^3, averaged over two nodes' neighbourhoods.

Each is a cubic in the offset whose coefficients are moments of x . x'. The moments are computed once, so
the offset can be learned without touching the features again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.graph import Features

_BLOCK_ENTRIES = 2**21  # bounds the memory, so that nothing is N x N
POWERS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (lambda d: d, np.square, lambda d: d * d * d)


def cubic(moments: Tensor, offset: Tensor) -> Tensor:
    """The mean of (d + offset)^3 from the means of d, d^2 and d^3, which lie along the first axis."""
    return moments[2] + 3 * offset * moments[1] + 3 * offset**2 * moments[0] + offset**3


def _blocks(count: int, entries_each: int) -> Iterator[slice]:
    step = max(1, _BLOCK_ENTRIES // max(entries_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def _dense(rows: Features) -> np.ndarray:
    return rows.toarray() if isinstance(rows, sp.csr_array) else np.asarray(rows)


@dataclass(frozen=True)
class Neighbourhoods:
    """Some nodes' neighbourhoods: ``means`` has a row for each, which averages rows of ``features``."""

    means: sp.csr_array
    features: Features

    def of(self, nodes: np.ndarray) -> Self:
        """Those of these nodes, with only the feature rows that they read."""
        means = self.means[nodes]
        read = np.unique(means.indices)
        return type(self)(means[:, read], self.features[read])

    def cross(self, other: Self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """For each neighbourhood here and each in ``other``, the mean of ``function(x . x')``."""
        size, width = self.features.shape
        by_row = np.zeros((size, other.means.shape[0]))
        for block in _blocks(other.features.shape[0], max(size, width) // 2):
            dots = (self.features @ _dense(other.features[block]).T).astype(np.float64)
            weights = other.means[:, block]
            touched = np.flatnonzero(np.diff(weights.indptr))
            by_row[:, touched] += function(dots) @ weights[touched].T
        return self.means @ by_row

    def own_moments(self) -> np.ndarray:
        """(3, neighbourhoods): the means of the powers of x . x' with both rows from the same one."""
        sizes, width = np.diff(self.means.indptr), self.features.shape[1]
        moments = np.zeros((3, len(sizes)))
        # Neighbourhoods of one size are multiplied as a batch.
        for size in map(int, np.unique(sizes)):
            alike = np.flatnonzero(sizes == size)
            for nodes in (alike[block] for block in _blocks(len(alike), size * max(size, width))):
                entries = self.means.indptr[nodes, None] + np.arange(size)
                rows = _dense(self.features[self.means.indices[entries.ravel()]]).reshape(-1, size, width)
                weights = self.means.data[entries]
                for block in _blocks(size, size):
                    dots = (rows[:, block] @ rows.swapaxes(1, 2)).astype(np.float64)
                    pairs = weights[:, block, None] * weights[:, None, :]
                    moments[:, nodes] += [(power(dots) * pairs).sum(axis=(1, 2)) for power in POWERS]
        return moments

    def state(self) -> dict[str, Tensor]:
        matrices = {name: sp.csr_array(matrix) for name, matrix in vars(self).items()}
        return {
            f"{name}.{part}": torch.tensor(getattr(matrix, part))
            for name, matrix in matrices.items()
            for part in ("data", "indices", "indptr", "shape")
        }

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        def matrix(name: str) -> sp.csr_array:
            parts = tuple(state[f"{name}.{part}"].cpu().numpy() for part in ("data", "indices", "indptr"))
            return sp.csr_array(parts, shape=tuple(state[f"{name}.shape"].tolist()))

        return cls(matrix("means"), matrix("features"))
