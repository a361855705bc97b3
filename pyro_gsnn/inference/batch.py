"""A graph as the model and the guide take it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pyro
import torch
from torch import Tensor

from pyro_gsnn.graph import Graph

T = TypeVar("T")


@dataclass(eq=False)
class Batch:
    """The networks' ``inputs``, and which rows of their output are L and U.

    Attributes:
        labels: the likelihood's targets, a row for each of ``labelled``.
        totals: the sizes of L and U in the whole graph. Where they exceed the batch's, the plates scale up.
        nodes: how many of the rows are the graph's nodes, if not all are.
        shared: when a dict, work that doesn't depend on the draw is kept in it. For fixed weights only.
    """

    inputs: Any
    labelled: Tensor
    labels: Tensor
    unlabelled: Tensor
    totals: tuple[int, int]
    nodes: int | None = None
    shared: dict[str, Any] | None = field(default=None, repr=False)
    plates: tuple[Any, Any] | None = field(default=None, repr=False)

    @classmethod
    def whole(cls, inputs: Any, graph: Graph, device: torch.device) -> Self:
        """L is the training nodes and U is every other node."""
        train = graph.split.train if graph.split else np.empty(0, np.int64)
        others = np.setdiff1d(np.arange(graph.num_nodes), train, assume_unique=True)
        labelled, unlabelled, classes = (
            torch.tensor(part, device=device) for part in (train, others, graph.labels[train])
        )
        labels = torch.nn.functional.one_hot(classes, graph.num_classes).float()
        return cls(inputs, labelled, labels, unlabelled, (len(train), len(others)))

    def once(self, key: str, compute: Callable[[], T]) -> T:
        if self.shared is None:
            return compute()
        if key not in self.shared:
            self.shared[key] = compute()
        return self.shared[key]

    def labelled_plate(self) -> Any:
        return self.plates[0] if self.plates else _plate("labelled", self.totals[0], self.labelled)

    def unlabelled_plate(self) -> Any:
        return self.plates[1] if self.plates else _plate("unlabelled", self.totals[1], self.unlabelled)

    def for_many_steps(self) -> Self:
        """With its plates made once. Traces then lack their subsample sites, which autoguides expect."""
        return replace(self, plates=(self.labelled_plate(), self.unlabelled_plate()))


def _plate(name: str, total: int, rows: Tensor) -> Any:
    if total == 0:  # Pyro refuses a size of 0, which happens when every node has a label
        return pyro.plate(name, dim=-1, device=rows.device)
    return pyro.plate(name, total, subsample=rows, dim=-1)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """These nodes' rows of (..., nodes, classes) arrays that are stored class by class."""
    return values.mT.index_select(-1, rows).mT
