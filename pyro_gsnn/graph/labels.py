"""The form that labels take in each task.

| Task | ``labels`` | Unknown |
|---|---|---|
| class | (nodes,) positions in ``classes`` | -1 |
| multi-label | (nodes, classes) of 0 and 1 | a row of NaN |
| number | (nodes,) values | NaN |
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.matrices import read_only

Task = Literal["class", "multi-label", "number"]
TASKS = ("class", "multi-label", "number")
UNKNOWN = -1


def known_mask(labels: np.ndarray) -> np.ndarray:
    """Which nodes have a label."""
    if labels.dtype.kind != "f":
        return labels != UNKNOWN
    return ~np.isnan(labels) if labels.ndim == 1 else ~np.isnan(labels).any(axis=1)


def only_at(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The labels of these rows, and unknown for every other node."""
    kept = np.full_like(labels, np.nan if labels.dtype.kind == "f" else UNKNOWN)
    kept[rows] = labels[rows]
    return kept


def checked_labels(labels: ArrayLike | None, task: Task, num_nodes: int, num_classes: int) -> np.ndarray:
    """``num_classes`` is the width that absent multi-label labels get."""
    if task not in TASKS:
        raise InputError(f"The task is {task!r}; choose from {', '.join(TASKS)}.")
    if labels is None:
        shape = (num_nodes, num_classes) if task == "multi-label" else (num_nodes,)
        labels = np.full(shape, UNKNOWN if task == "class" else np.nan)
    values = np.asarray(labels)
    if values.shape[:1] != (num_nodes,) or values.ndim != 1 + (task == "multi-label"):
        one = "a row of 0 and 1" if task == "multi-label" else "one"
        hint = ' For several labels a node, give task="multi-label".' if values.ndim == 2 else ""
        raise InputError(
            f"The labels have shape {values.shape}; give {one} for each of {num_nodes} nodes.{hint}"
        )
    return read_only({"class": _classes, "multi-label": _sets, "number": _numbers}[task](values))


def _classes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), UNKNOWN, values)
    if values.dtype.kind not in "biuf" or (values % 1 != 0).any() or values.min() < UNKNOWN:
        raise InputError(
            "Labels must be class numbers from 0, or -1 for unknown. Use as_graph for text labels, "
            'and task="number" for quantities.'
        )
    check_size("classes", int(values.max()) + 1)
    return values.astype(np.int64)


def _sets(values: np.ndarray) -> np.ndarray:
    check_size("classes", values.shape[1])
    if values.dtype.kind not in "biuf" or not ((values == 0) | (values == 1) | (values != values)).all():
        raise InputError("Multi-label labels must be 0 or 1, with a row of NaN for an unknown node.")
    values = values.astype(np.float32)
    missing = np.isnan(values)
    if len(partial := np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))):
        raise InputError(f"Row {partial[0]} of the labels is NaN in part. Give a whole row, or a row of NaN.")
    return values


def _numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf" or np.isinf(values).any():
        raise InputError("The labels of a number task must be finite numbers, or NaN for unknown.")
    return values.astype(np.float64)
