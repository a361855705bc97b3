"""A loss's derivative in every pair of nodes, kept as factors and formed a block of rows at a time."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.attacks.pairs import Propagation
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.sparse import SparseMatrix

# A block this small stays in the CPU's cache; one with too few rows would waste its products.
_BLOCK_ENTRIES = 1 << 19
_FEWEST_ROWS = 64  # thinner blocks make slow matrix products


def _row_dots(sparse: sp.csr_array, dense: Tensor) -> Tensor:
    entries = sparse.tocoo()
    rows, columns = (torch.from_numpy(part).to(dense.device, torch.int64) for part in entries.coords)
    products = dense[rows, columns] * torch.from_numpy(entries.data).to(dense)
    return dense.new_zeros(len(dense)).index_add_(0, rows, products)


class PairGradient:
    """g_ij, the derivative of J when A_ij and A_ji move together, through S and through the degrees.

    Given dJ/dS = G = left right' (+ sparse dense', from ``mixed``) and H = G + G':

        g_ij = H_ij / sqrt(d_i d_j) - r_i - r_j,        r_i = sum_k H_ik S_ik / (2 d_i)
    """

    def __init__(
        self,
        graph: Propagation,
        left: Tensor,
        right: Tensor,
        mixed: tuple[sp.csr_array, Tensor] | None = None,
    ) -> None:
        scale = graph.degrees.rsqrt()[:, None]
        along_edges = (left * (graph @ right) + right * (graph @ left)).sum(1)
        self._mixed: tuple[sp.csr_array, Tensor] | None = None
        if mixed:
            sparse, dense = mixed
            along_edges += _row_dots(sparse, graph @ dense) + _row_dots(graph.matrix @ sparse, dense)
            self._mixed = sp.csr_array(sparse.multiply(scale.cpu().numpy())), (dense * scale).T.contiguous()
        minus_r = -(along_edges / (2 * graph.degrees))[:, None]
        if not minus_r.isfinite().all():
            raise InputError("The attack's surrogate diverged. Scale the features to similar sizes.")
        left, right, ones = left * scale, right * scale, torch.ones_like(scale)
        self._left = torch.cat([left, right, minus_r, ones], 1)
        self._right = torch.cat([right, left, ones, minus_r], 1)

    def _block(self, start: int, stop: int) -> Tensor:
        """g[start:stop, start:]."""
        if self._mixed is None:
            return self._left[start:stop] @ self._right[start:].T
        sparse, dense = self._mixed
        rows, columns = (
            SparseMatrix(part, dense.device, dtype=dense.dtype)
            for part in (sparse[start:stop], sparse[start:])
        )
        block = (rows @ dense)[:, start:] + (columns @ dense[:, start:stop]).T
        return block.addmm_(self._left[start:stop], self._right[start:].T)

    def scan(
        self, pairs: np.ndarray, slopes: np.ndarray, offsets: np.ndarray
    ) -> Iterator[tuple[int, Tensor]]:
        """Yield ``(start, block)`` with block[a, b] = g[start + a, start + b], and -inf unless a < b.

        The sorted ``pairs`` get offset + slope * g instead, which is how edges and barred pairs are scored.
        """
        like, num_nodes = self._left, len(self._left)
        rows, columns = (torch.from_numpy(end).to(like.device) for end in np.divmod(pairs, num_nodes))
        slope, offset = (torch.from_numpy(part).to(like) for part in (slopes, offsets))
        height = max(_BLOCK_ENTRIES // num_nodes, _FEWEST_ROWS)
        barred = like.new_full((min(height, num_nodes),) * 2, -torch.inf).tril_()
        for start in range(0, num_nodes, height):
            size = min(height, num_nodes - start)
            block = self._block(start, start + size)
            here = slice(*np.searchsorted(pairs, [start * num_nodes, (start + size) * num_nodes]))
            places = rows[here] - start, columns[here] - start
            block[places] = offset[here] + slope[here] * block[places]
            block[:, :size] += barred[:size, :size]
            yield start, block
