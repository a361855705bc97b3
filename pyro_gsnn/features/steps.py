"""Paths of relations, and the mean over walks that repeat one."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from torch import Tensor

Way = Literal["out", "in", "both"]
_REVERSE: dict[Way, Way] = {"out": "in", "in": "out", "both": "both"}


class Step(NamedTuple):
    """Along a relation's edges, against them, or either way."""

    relation: str
    way: Way

    @property
    def reverse(self) -> "Step":
        return Step(self.relation, _REVERSE[self.way])


Path = tuple[Step, ...]


def reverse(path: Path) -> Path:
    return tuple(step.reverse for step in reversed(path))


def mean_of_hops(hops: Iterator[Tensor], count: int) -> Tensor:
    """The mean of hops 1 to ``count``, from an iterator that starts at hop 0."""
    later = islice(hops, 1, count + 1)
    if count == 1:
        return next(later)
    total = next(later).clone()
    for values in later:
        total += values
    return total.div_(count)
