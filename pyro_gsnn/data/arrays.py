"""Labels, features and ids that come beside an adjacency or PyG data, as Graph's arguments."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.tensors import as_array, as_cell, comes_from
from pyro_gsnn.errors import InputError, ReadingWarning
from pyro_gsnn.graph import TASKS, UNKNOWN, Block

_HINTS = ("features", "labels", "classes", "node_ids", "split", "name", "task", "blank_labels")
_FEWEST_TO_DOUBT = 100  # whole numbers that may be quantities, not classes


def warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, ReadingWarning, stacklevel=4)


def _rows_by_key(keys: Iterable[Any], ids: np.ndarray | None, num_nodes: int) -> np.ndarray:
    """The node that each key names, or -1. Without ids, nodes go by their row numbers."""
    rows = {str(node): row for row, node in enumerate(range(num_nodes) if ids is None else ids)}
    return np.array([rows.get(str(as_cell(key)), -1) for key in keys], dtype=int)


def _rows_by_index(index: Any, ids: np.ndarray | None, num_nodes: int, what: str) -> np.ndarray:
    """An index that names no node, or only counts the rows, says nothing: then the order holds."""
    in_order, rows = np.arange(len(index)), _rows_by_key(index, ids, num_nodes)
    if len(index) == num_nodes:
        counts_rows = index.dtype.kind in "iu" and np.array_equal(index, in_order)
        if counts_rows or (rows < 0).all() or (ids is None and (rows < 0).any()) or index.has_duplicates:
            return in_order
        if ids is None:
            raise InputError(
                f"The index of the {what} has the row numbers in another order, so they may follow either. "
                f"Give {what}.sort_index() to go by the index, or {what}.to_numpy() to go by the order."
            )
    return rows


def _in_node_order(given: Any, ids: np.ndarray | None, num_nodes: int, what: str) -> Any:
    """A dict, a Series, a DataFrame or records of id and value go by their keys; None fills the gaps."""
    if (fields := getattr(getattr(given, "dtype", None), "names", None)) is not None:
        if len(fields) > 2:
            raise InputError(
                f"The {what} have the fields {', '.join(fields)}. Give one, as {what}['{fields[-1]}']."
            )
        given = given[fields[0]] if len(fields) == 1 else dict(given.tolist())
    if isinstance(given, Mapping):
        keys, values = list(given), np.fromiter(map(as_cell, given.values()), object, len(given))
        rows = _rows_by_key(keys, ids, num_nodes)
    elif comes_from(given, "pandas") and hasattr(given, "iloc"):
        keys, values, rows = given.index, given.to_numpy(), _rows_by_index(given.index, ids, num_nodes, what)
    else:
        return as_array(given)
    if (rows < 0).any() or len(np.unique(rows)) < len(rows):
        fault = f"{keys[int(np.argmin(rows))]!r}, which is no node" if (rows < 0).any() else "a node twice"
        cure = "Give node_ids, or go by row numbers." if ids is None else "Name each node once, by its id."
        raise InputError(f"The {what} name {fault}. {cure} To go by their order, give an array.")
    if len(rows) == num_nodes:
        return values[np.argsort(rows)]
    if what == "features":
        raise InputError(f"The features cover {len(rows):,} of {num_nodes:,} nodes. Give each a row.")
    ordered = np.full((num_nodes, *values.shape[1:]), None, object)
    ordered[rows] = values
    return ordered


def _features(given: Any, ids: np.ndarray | None, num_nodes: int) -> dict[str, Any]:
    features = _in_node_order(given, ids, num_nodes, "features")
    if isinstance(given, Mapping):
        features = np.array(features.tolist())
    features = np.asarray(features)[:, None] if np.ndim(features) == 1 else features
    if not len(names := tuple(map(str, getattr(given, "columns", ())))):
        return {"features": features}
    return {
        "features": features,
        "blocks": [Block(f"{names[0]} ... {names[-1]}", "matrix", 0, len(names), names)],
    }


def _cells(values: np.ndarray, blanks: Iterable[Any]) -> np.ndarray:
    """Floats with NaN for unknown if all are numbers; else Python objects with None."""
    marks = {str(blank) for blank in blanks}
    if values.dtype.kind not in "biuf":
        from pyro_gsnn.data.tables.typed import is_absent

        def is_blank(cell: Any) -> bool:
            if isinstance(cell, str):  # -1 as text is a class's name
                return not cell.strip() or (cell.strip() in marks and cell.strip() != "-1")
            return is_absent(cell) or str(cell).removesuffix(".0") in marks

        cells = (as_cell(cell) for cell in values.ravel())
        cells = (cell.decode() if isinstance(cell, bytes) else cell for cell in cells)
        kept = np.fromiter((None if is_blank(cell) else cell for cell in cells), object, values.size)
        if not all(cell is None or isinstance(cell, int | float) for cell in kept):
            return kept.reshape(values.shape)
        values = kept.astype(float).reshape(values.shape)
    numbers = [float(mark) for mark in marks if mark.removeprefix("-").replace(".", "", 1).isdecimal()]
    return np.where(np.isin(values, numbers), math.nan, values.astype(float))


def _numbered(values: np.ndarray, classes: Any, as_names: bool) -> dict[str, Any]:
    """Numbers are positions in the classes, unless most of those would be empty, as with years."""
    used = np.unique(values[~np.isnan(values)])
    if classes is None and len(used) and abs(used).max() < 2**53 and not (used % 1).any():
        if used[0] < 0 and not as_names:
            raise InputError(
                f"{(values == used[0]).sum():,} label(s) are {used[0]:.0f}, but only -1 means unknown. If it "
                f"does too, give blank_labels=[{used[0]:.0f}]; if negative numbers are classes, "
                "blank_labels=[]."
            )
        if used[0] < 0 or 2 * len(used) < used[-1]:
            values = np.where(np.isnan(values), UNKNOWN, np.searchsorted(used, values))
            classes = used.astype(int)
            if len(used) >= _FEWEST_TO_DOUBT:
                warn([f'The labels are {len(used):,} classes. If they are quantities, give task="number".'])
    return {"labels": values, "classes": classes}


def _named(cells: np.ndarray, classes: Any) -> dict[str, Any]:
    from pyro_gsnn.data.tables.labels.class_checks import spelling_warnings, task_warnings
    from pyro_gsnn.data.tables.labels.readers import classes_of_cells

    if any(isinstance(cell, list) for cell in cells):
        raise InputError('Some labels are lists. Give a node one class, or task="multi-label".')
    names = ["" if cell is None else str(cell).strip() for cell in cells]
    labels, found = classes_of_cells(names, classes)
    if classes is None:
        warn([*spelling_warnings(found), *task_warnings("The graph", found, sum(map(bool, names)))])
    return {"labels": labels, "classes": found}


def _classes(values: np.ndarray, classes: Any, blanks: list[Any] | None) -> dict[str, Any]:
    """From class numbers, one-hot rows or text. -1 is unknown unless ``blanks`` is given and empty."""
    cells = _cells(values, [] if blanks == [] else [UNKNOWN, *(blanks or ())])
    if cells.ndim == 2:
        marks = np.nan_to_num(cells) if cells.dtype != object else np.full(cells.shape, 2)
        if not np.isin(marks, (0, 1)).all() or marks.sum(axis=1).max() > 1:
            raise InputError(
                f"The labels have shape {cells.shape} and aren't one-hot. Give a node one class, "
                'or task="multi-label".'
            )
        return {"labels": np.where(marks.any(axis=1), marks.argmax(axis=1), UNKNOWN), "classes": classes}
    if cells.dtype == object:
        return _named(cells, classes)
    if blanks is None and np.unique(cells[~np.isnan(cells)]).tolist() == [1] and (values == UNKNOWN).any():
        count = (values == UNKNOWN).sum()
        warn(
            [f"{count:,} labels of -1 were read as unknown. If -1 is a class beside 1, give blank_labels=[]."]
        )
    return _numbered(cells, classes, as_names=blanks == [])


def _sets(values: np.ndarray, classes: Any, blanks: list[Any] | None) -> dict[str, Any]:
    """From rows of 0 and 1, or from cells as a table would have them."""
    cells = _cells(values, [UNKNOWN, *(blanks or ())])
    is_matrix = cells.ndim == 2 and cells.dtype != object
    if is_matrix and (values.dtype != object or np.isin(np.nan_to_num(cells), (0, 1)).all()):
        return {"labels": cells, "classes": classes}
    from pyro_gsnn.data.tables.labels.readers import sets_of_cells

    labels, classes = sets_of_cells(cells.tolist(), [] if classes is None else list(map(str, classes)))
    return {"labels": labels, "classes": classes}


def _numbers(values: np.ndarray, classes: Any, blanks: list[Any] | None) -> dict[str, Any]:
    return {"labels": _cells(values, blanks or ()), "classes": classes}


def _labelling(
    given: Any, hints: Mapping[str, Any], ids: np.ndarray | None, num_nodes: int
) -> dict[str, Any]:
    """None, NaN and "" are unknown in every task."""
    task, classes, blanks = hints["task"], hints.get("classes"), hints.get("blank_labels")
    if given is None or task not in TASKS:
        return {"labels": None, "classes": classes}
    labels = _in_node_order(given, ids, num_nodes, "labels")
    if isinstance(labels, list | tuple):
        labels = [as_cell(label) for label in labels]
    values = labels.toarray() if sp.issparse(labels) else labels
    values = np.asarray(values, dtype=object if isinstance(values, list) else None)
    if values.ndim not in (1, 2):
        raise InputError(f"The labels have shape {values.shape}. Give one for each node, or a dict by id.")
    if values.ndim == 2 and values.shape[1] == 1 and (task != "multi-label" or isinstance(labels, list)):
        values = values[:, 0]
    if task == "multi-label" and values.ndim == 2 and classes is None and hasattr(given, "columns"):
        classes = list(given.columns)
    blanks = blanks if blanks is None else [blanks] if np.isscalar(blanks) else list(blanks)
    return {"class": _classes, "multi-label": _sets, "number": _numbers}[task](values, classes, blanks)


def graph_fields(hints: Mapping[str, Any], num_nodes: int, ids: np.ndarray | None = None) -> dict[str, Any]:
    """Graph's arguments, from hints that include the task. ``ids`` are those that the graph has by itself."""
    if unknown := hints.keys() - _HINTS:
        raise InputError(f"as_graph takes no {min(unknown)!r} for this source. It takes {', '.join(_HINTS)}.")
    fields = {name: value for name, value in hints.items() if name != "blank_labels"}
    if (given_ids := hints.get("node_ids")) is not None:
        ids = fields["node_ids"] = np.array(
            [str(as_cell(node)) for node in as_array(given_ids)], dtype=object
        )

    def beside_ids(values: Any) -> Any:
        """A column of the frame that the ids come from is in their order, whatever its index."""
        shared = hasattr(values, "iloc") and values.index.equals(getattr(given_ids, "index", None))
        return values.reset_index(drop=True) if shared else values

    if hints.get("features") is not None:
        fields |= _features(beside_ids(hints["features"]), ids, num_nodes)
    if "labels" in hints:
        fields |= _labelling(beside_ids(hints["labels"]), hints, ids, num_nodes)
    return fields
