"""Normalisations of adjacency and feature matrices, in scipy."""

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.matrices import Features


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def scale_rows(matrix: Features, factors: np.ndarray) -> Features:
    """Multiply each row by its factor."""
    factors = factors.astype(matrix.dtype)
    if not isinstance(matrix, sp.csr_array):
        return matrix * factors[:, None]
    data = np.repeat(factors, np.diff(matrix.indptr))
    data *= matrix.data
    return sp.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def unit_sum_rows(matrix: Features, epsilon: float = 0.0) -> Features:
    """Divide each row by the sum of its magnitudes (plus ``epsilon``), which is safe for signed values."""
    values = matrix.data if isinstance(matrix, sp.csr_array) else matrix
    magnitudes = abs(matrix) if values.min(initial=0) < 0 else matrix  # spares a copy of all edges
    return scale_rows(matrix, _inverse(np.asarray(magnitudes.sum(axis=1)) + epsilon))


def unit_length_rows(matrix: Features) -> Features:
    """Divide each row by its Euclidean length; zero rows stay zero."""
    return scale_rows(matrix, _inverse(np.sqrt(np.asarray((matrix * matrix).sum(axis=1)))))


def mean_weight(adjacency: sp.csr_array) -> float:
    """The unit of the weights, which must be taken out before self-loops of weight 1 are added."""
    return float(adjacency.data.mean(dtype=np.float64)) if adjacency.nnz else 1.0


def with_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    """A + I."""
    return sp.csr_array(adjacency + sp.eye_array(adjacency.shape[0], dtype=adjacency.dtype, format="csr"))


def symmetric_normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """S = D^-1/2 (A + I) D^-1/2."""
    looped = with_self_loops(adjacency)
    factors = _inverse(np.sqrt(np.asarray(looped.sum(axis=1))))
    looped.data *= np.repeat(factors, np.diff(looped.indptr)) * factors[looped.indices]
    return looped
