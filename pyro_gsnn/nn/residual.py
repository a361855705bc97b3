"""A deep graph network of residual blocks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from pyro_gsnn.nn.functional import dropout

# Deep enough to chain several steps of inference, and narrow enough for one CPU.
_BLOCKS, _WIDTH, _DROPOUT = 6, 32, 0.2

Mean = Callable[[Tensor], Tensor]
"""From (nodes, width) states to each node's mean of them along a path."""


class _Block(nn.Module):
    def __init__(self, paths: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(_WIDTH)
        self.first, self.second = nn.Linear((1 + paths) * _WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)

    def forward(self, states: Tensor, means: Sequence[Mean]) -> Tensor:
        own = self.norm(states)
        hidden = relu(self.first(torch.cat([own, *(mean(own) for mean in means)], dim=1)))
        return states + self.second(dropout(hidden, _DROPOUT, self.training))


class ResidualNetwork(nn.Module):
    """Each block reads a node's state beside its neighbours' mean along each of the ``paths``."""

    def __init__(self, columns: int, paths: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(columns, _WIDTH)
        self.blocks = nn.ModuleList(_Block(paths) for _ in range(_BLOCKS))
        self.last = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, outputs))

    def forward(self, columns: Tensor, means: Sequence[Mean], rows: Tensor) -> Tensor:
        """(rows, outputs), from the (nodes, columns) of all nodes."""
        states = self.first(columns)
        for block in self.blocks:
            states = block(states, means)
        return self.last(states[rows])
