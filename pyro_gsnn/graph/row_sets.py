"""Sets of row numbers. NumPy's own set routines hash them, which takes ten times as long on a large graph."""

import numpy as np


def distinct(*parts: np.ndarray) -> np.ndarray:
    """The sorted rows that are in any of the parts."""
    rows = np.sort(np.concatenate(parts), kind="stable")  # which is quick on sorted runs
    return np.delete(rows, np.flatnonzero(rows[1:] == rows[:-1]))


def without(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The ``rows`` that are not among the ``others``, in their order."""
    return rows[np.isin(rows, others, invert=True, kind="table")]
