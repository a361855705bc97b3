"""Feature matrices: .npy, scipy's sparse .npz, and arrays in memory. No pickle is ever loaded."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.archive import DAMAGE, Archive, checked_header
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features
from pyro_gsnn.graph.limits import check_size


@dataclass(frozen=True, eq=False)
class Matrix:
    """Features with a row for each node and no ids. NaN means missing."""

    source: str
    values: Features


def as_matrix(values: Any, source: str) -> Matrix:
    if not sp.issparse(values):
        values = np.asarray(values)
        values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.dtype.kind not in "biuf" or 0 in values.shape:
        raise InputError(
            f"{source} holds {values.dtype} values of shape {values.shape}. "
            "Features must be numbers, with a row for each node."
        )
    check_size("nodes", values.shape[0], source)
    check_size("features", values.shape[1], source)
    if values.dtype != np.float32:
        values = values.astype(np.float64)
    return Matrix(source, sp.csr_array(values) if sp.issparse(values) else values)


def _read_archive(content: bytes, source: str) -> Any:
    archive = Archive(io.BytesIO(content), allow_pickle=False)
    parts = {key: archive.read(key) for key in archive}
    if len(parts) == 1:
        return next(iter(parts.values()))
    if not {"format", "shape", "data"} <= parts.keys():
        raise InputError(
            f"{source} holds {', '.join(parts)}, not one matrix. Write features with scipy.sparse.save_npz "
            "or numpy.save; a whole graph goes to --graph."
        )
    for what, count in zip(("nodes", "features"), parts["shape"].tolist(), strict=True):
        check_size(what, count, source)
    matrix = sp.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def read_matrix(content: bytes, source: str) -> Matrix:
    try:
        if content.startswith(b"PK"):
            return as_matrix(_read_archive(content, source), source)
        checked_header(io.BytesIO(content), len(content), "it")
        return as_matrix(np.load(io.BytesIO(content), allow_pickle=False), source)
    except InputError:
        raise
    except (*DAMAGE, TypeError, KeyError) as error:
        raise InputError(
            f"{source} is truncated, damaged or not an array of numbers ({error}). Save it again."
        ) from error
