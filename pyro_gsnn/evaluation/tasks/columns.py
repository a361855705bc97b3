"""Classes and ranks as Arrow columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def texts(values: np.ndarray | Sequence[str]) -> pa.Array:
    return pa.array(values, pa.large_string())


def named(positions: np.ndarray, names: Sequence[str]) -> pa.Array:
    """The name at each position, and null for -1."""
    return texts(names).take(pa.array(positions, mask=positions < 0))


def joined(members: np.ndarray, names: Sequence[str]) -> pa.Array:
    """Each row's classes, joined by "|". A "|" within a name gets a backslash, and so does a backslash."""
    escaped = texts([name.replace("\\", "\\\\").replace("|", "\\|") for name in names])
    starts = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    lists = pa.LargeListArray.from_arrays(starts, escaped.take(np.nonzero(members)[1]))
    return pc.binary_join(lists, pa.scalar("|", pa.large_string()))


def at_rows(rows: np.ndarray, values: np.ndarray | pa.Array, size: int) -> pa.Array:
    """Null in the other rows."""
    places = np.full(size, -1)
    places[rows] = np.arange(len(rows))
    return pa.array(values).take(pa.array(places, mask=places < 0))


def ranks(ordered_rows: np.ndarray, size: int) -> pa.Array:
    """1 for the first of the rows, and null in the other rows."""
    return at_rows(ordered_rows, np.arange(1, len(ordered_rows) + 1), size)


def by_class(probabilities: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
    return {f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)}
