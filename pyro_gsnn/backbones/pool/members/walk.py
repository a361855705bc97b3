"""Steps and random walks, for the members that follow edges by themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.steps import Step
from pyro_gsnn.features.table import TableEncoder
from pyro_gsnn.graph.completion import of_whole
from pyro_gsnn.graph.normalise import mean_weight, unit_sum_rows
from pyro_gsnn.graph.rows import as_index
from pyro_gsnn.graph.sparse import SparseMatrix

DAMPING = 0.98
"""The chance that a walk goes on. From 0.97 to 0.995 it matters little."""
_SWEEPS = 30  # with momentum, they leave under a fiftieth of the error


def steps_read(encoder: TableEncoder) -> list[Step]:
    """Each step of the table's paths, there and back. There is none if the edges look poisoned."""
    steps = [step for meta_path in encoder.routes for step in meta_path.path]
    return list(dict.fromkeys(each for step in steps for each in (step, step.reverse)))


def kinds_reached(aggregator: Aggregator, steps: Sequence[Step]) -> list[int]:
    """Places in ``graph.kinds``, the kind to label first. The kinds keep this order in any later graph."""
    return list(dict.fromkeys([0, *(aggregator.end((step,)) for step in steps)]))


@dataclass(frozen=True, eq=False)
class Walk:
    """A random walk on the nodes of all kinds, along some steps.

    Attributes:
        transitions: (nodes, nodes), the kind to label first. Each relation's mean edge weighs 1.
        degrees: (nodes,) the total weight of each node's edges.
        kinds: the places in ``graph.kinds`` of the kinds, in their order here.
    """

    transitions: sp.csr_array
    degrees: np.ndarray
    kinds: list[int]

    @classmethod
    def of(cls, aggregator: Aggregator, steps: Sequence[Step]) -> Self:
        """``steps`` holds the reverse of each."""
        kinds = kinds_reached(aggregator, steps)
        sizes = [aggregator.graph.kinds[kind].size for kind in kinds]
        blocks = [[sp.csr_array((rows, columns), dtype=np.float32) for columns in sizes] for rows in sizes]
        for step in steps:
            start, end = (kinds.index(aggregator.end((each,))) for each in (step.reverse, step))
            edges = aggregator.edges(step)
            blocks[start][end] += edges / of_whole(mean_weight(edges))
        adjacency = sp.block_array(blocks, format="csr")
        return cls(unit_sum_rows(adjacency), adjacency.sum(axis=1), kinds)

    def potentials(self, rows: np.ndarray, sources: Tensor) -> Tensor:
        """(nodes, columns) U = DAMPING P U + S / degrees, where S has the ``sources`` at these ``rows``."""
        operator = SparseMatrix(DAMPING * self.transitions, sources.device)
        added = sources.new_zeros(len(self.degrees), sources.shape[1])
        degrees = sources.new_tensor(self.degrees[rows, None])
        added[as_index(rows, added.device)] = torch.where(degrees > 0, sources / degrees, 0)
        relaxation = 2 / (1 + (1 - DAMPING**2) ** 0.5)  # the best for eigenvalues between -1 and 1
        previous = current = torch.zeros_like(added)
        for _ in range(_SWEEPS):
            previous, current = current, previous.lerp((operator @ current).add_(added), relaxation)
        return current

    def mean(self, rows: np.ndarray, values: Tensor) -> Tensor:
        """(rows, columns): the mean of the (nodes, columns) ``values`` over each row's neighbours."""
        return SparseMatrix(self.transitions[rows], values.device) @ values
