"""Where a prediction's sums over edges are completed, so that a part of a graph has the whole one's.

serving/replay.py runs a prediction in several passes, and matches the calls here by their order. That order
must not depend on the graph, so pass whatever decides it through ``of_whole``. Outside those passes,
``completed`` and ``of_whole`` return their argument.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


class Pass(Protocol):
    def completed(self, values: "Tensor", keys: np.ndarray, totals: "Tensor | None") -> "Tensor": ...

    def of_whole(self, value: Any) -> Any: ...


_PASS: ContextVar[Pass | None] = ContextVar("pass", default=None)


def uses_record() -> bool:
    """Whether this is one of the passes. They answer for no training node, so none need hide its label."""
    return _PASS.get() is not None


def completed(values: "Tensor", keys: np.ndarray | None, totals: "Tensor | None" = None) -> "Tensor":
    """Sums over each node's edges, as in the whole graph. The caller may overwrite the result.

    Args:
        values: (nodes,) or (nodes, columns) over the edges at hand. Only the first form is kept exactly.
        keys: (nodes,) whose they are. None serves where no prediction runs.
        totals: (nodes,) the weight of those edges, if the values are (nodes, columns) means.
    """
    current = _PASS.get()
    return values if current is None or keys is None else current.completed(values, keys, totals)


def completed_counts(counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """``completed`` for (nodes,) whole numbers."""
    import torch  # here, since reading a graph needs none

    return completed(torch.from_numpy(counts), keys).numpy()


def of_whole(value: T) -> T:
    """What this value was for the whole graph."""
    current = _PASS.get()
    return value if current is None else current.of_whole(value)


@contextmanager
def following(current: Pass) -> Iterator[None]:
    token = _PASS.set(current)
    try:
        yield
    finally:
        _PASS.reset(token)
