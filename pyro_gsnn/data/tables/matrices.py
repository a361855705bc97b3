"""Feature matrices: .npy, scipy's sparse .npz, and arrays in memory. No pickle is ever loaded."""

import io
import math
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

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


def _read_array(stream: IO[bytes], size: int) -> np.ndarray:
    """Compare the size that the header claims with the file's before numpy allocates it."""
    first = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"it claims shape {shape} but holds only {size:,} bytes")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _read_archive(content: bytes, source: str) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {
            member.filename.removesuffix(".npy"): _read_array(archive.open(member), member.file_size)
            for member in archive.infolist()
        }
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
        zipped = content.startswith(b"PK")
        values = _read_archive(content, source) if zipped else _read_array(io.BytesIO(content), len(content))
    except InputError:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{source} is truncated, damaged or not an array of numbers ({error}). Save it again."
        ) from error
    return as_matrix(values, source)
