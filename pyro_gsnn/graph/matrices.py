"""The checked, canonical forms of a graph's matrices."""

import mmap
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size

Features: TypeAlias = sp.csr_array | np.ndarray
_ROWS_A_BLOCK = 65_536  # bounds the memory of temporaries


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def row_blocks(matrix: Any) -> Iterator[Any]:
    """Its rows, a few at a time; at least one block. Those of a mapped file leave memory again."""
    for start in range(0, max(matrix.shape[0], 1), _ROWS_A_BLOCK):
        yield matrix[start : start + _ROWS_A_BLOCK]
        _release(matrix)


def _release(array: Any) -> None:
    """Give back the pages of a read-only file, which the system keeps in its cache while it has room."""
    if not (isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED")):
        return
    while isinstance(array, np.ndarray):
        array = array.base
    array.madvise(mmap.MADV_DONTNEED)


def compact_csr(matrix: Any) -> sp.csr_array:
    """A canonical float32 copy, with 32-bit indices where they fit."""
    result = sp.csr_array(matrix, dtype=np.float32, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    if max(result.nnz, *result.shape) < 2**31:
        result.indices = result.indices.astype(np.int32, copy=False)
        result.indptr = result.indptr.astype(np.int32, copy=False)
    return result


def checked_edges(matrix: Any, within_a_kind: bool = True) -> sp.csr_array:
    """Edges as they were given, from row to column. Self-loops are dropped."""
    shape = np.shape(matrix)
    if within_a_kind and (len(shape) != 2 or shape[0] != shape[1]):
        raise InputError(
            f"The adjacency has shape {shape}; it must be square. For edges, use Graph.from_edges."
        )
    check_size("nodes", max(shape))
    edges = compact_csr(matrix)
    bad = ~(np.isfinite(edges.data) & (edges.data >= 0))
    if bad.any():
        raise InputError(f"An edge has weight {edges.data[bad][0]}; weights must be finite and not negative.")
    if within_a_kind and (loops := edges.diagonal()).any():
        edges = compact_csr(edges - sp.diags_array(loops))
    return edges


def undirected(edges: sp.csr_array) -> sp.csr_array:
    """A pair linked both ways keeps the larger weight. Symmetric edges come back as the same object."""
    both = compact_csr(edges.maximum(edges.T))
    return edges if both.nnz == edges.nnz and np.array_equal(both.data, edges.data) else both


def checked_features(features: Any, num_nodes: int) -> Features | None:
    if features is None:
        return None
    try:
        # A memory-mapped float32 array stays mapped.
        matrix = compact_csr(features) if sp.issparse(features) else np.asanyarray(features, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The features are not numbers ({error}). Use read_tables for text.") from error
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        raise InputError(
            f"The features have shape {matrix.shape}; give one row for each of {num_nodes} nodes."
        )
    check_size("features", matrix.shape[1])
    values = matrix.data if sp.issparse(matrix) else matrix
    if not all(np.isfinite(block).all() for block in row_blocks(values)):
        raise InputError("The features hold NaN or infinity. Fill them in, or use read_tables, which does.")
    if matrix.shape[1] == 0:
        return None
    return matrix if sp.issparse(matrix) else read_only(matrix)
