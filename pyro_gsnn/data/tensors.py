"""Other libraries' objects as numpy's or Python's own, without importing those libraries."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError


def comes_from(source: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(source).__mro__)


def is_arrow_stream(source: Any) -> bool:
    """Whether ``source`` is read by Arrow's stream interface. pandas' objects keep their index instead."""
    return hasattr(type(source), "__arrow_c_stream__") and not comes_from(source, "pandas")


def _from_stream(stream: Any) -> Any:
    import pyarrow as pa

    try:
        return pa.table(stream)
    except pa.ArrowInvalid as error:
        if isinstance(stream, pa.ChunkedArray) or getattr(stream, "name", None) is not None:  # a series
            return pa.chunked_array(stream).to_numpy()
        raise InputError(
            f"Arrow cannot read this {type(stream).__name__} ({error}). Cast its columns to usual types."
        ) from error


def as_array(values: Any) -> Any:
    """A torch tensor as numpy or scipy, an Arrow stream as a table (a series as numpy); else ``values``."""
    if is_arrow_stream(values):
        return _from_stream(values)
    if not comes_from(values, "torch"):
        return values
    tensor = values.detach().cpu()
    tensor = tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.csr_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), shape=tuple(tensor.shape))


def as_cell(value: Any) -> Any:
    """A tensor or an array of one value as that value, and other collections as lists."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value := as_array(value), np.ndarray | np.generic):
        return value.squeeze().tolist() if value.dtype.kind in "biuf" else value.tolist()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value
