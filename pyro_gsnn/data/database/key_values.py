"""The values of keys: how they are written as ids, and how those of two tables are matched."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyro_gsnn.data.tables.keys import JOINER
from pyro_gsnn.graph.database import NO_ROW


def as_text(values: pd.Series) -> pd.Series:
    """Each value as a ``string`` that doesn't depend on the column's other values. Nulls stay null."""
    if values.dtype.kind == "M":
        text = values.dt.strftime("%Y-%m-%dT%H:%M:%S.%f").astype("string")
        return text.str.removesuffix(".000000").str.removesuffix("T00:00:00")
    text = values.astype("string")
    return text.str.removesuffix(".0") if values.dtype.kind == "f" else text


def key_text(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """(rows,) the key in these columns as text. Joiners within a composite key's parts are escaped."""
    parts = [as_text(frame[name]) for name in columns]
    if len(parts) == 1:
        return parts[0].to_numpy(dtype=object)
    parts = [part.str.replace("\\", "\\\\").str.replace(JOINER, "\\" + JOINER) for part in parts]
    return parts[0].str.cat(parts[1:], sep=JOINER).to_numpy(dtype=object)


def is_filled(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """(rows,) whether all these columns have a value. As in SQL, a key with a null part refers to nothing."""
    return frame[list(columns)].notna().all(axis=1).to_numpy()


def _as_index(parts: Sequence[pd.Series]) -> pd.Index:
    return pd.Index(parts[0]) if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def matching_rows(
    child: pd.DataFrame, columns: Sequence[str], parent: pd.DataFrame, referred: Sequence[str]
) -> np.ndarray:
    """(child rows,) the row of ``parent`` whose unique ``referred`` equal ``columns``, or ``NO_ROW``."""
    asking, known = is_filled(child, columns), is_filled(parent, referred)
    ours, theirs = [], []
    for name, other in zip(columns, referred, strict=True):
        our, their = child[name][asking], parent[other][known]
        same_type = our.dtype == their.dtype
        ours.append(our if same_type else as_text(our))
        theirs.append(their if same_type else as_text(their))
    found = _as_index(theirs).get_indexer(_as_index(ours))
    rows = np.full(len(child), NO_ROW, np.int64)
    rows[np.flatnonzero(asking)[found >= 0]] = np.flatnonzero(known)[found[found >= 0]]
    return rows
