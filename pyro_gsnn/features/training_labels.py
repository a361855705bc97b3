"""Label features: the mean training label at the end of a path, which never includes a node's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.graph.rows import as_index

_CACHE_LINE = 16  # floats; rows that straddle two lines take nearly twice as long to gather
_MOST_CELLS_A_PASS = 2**24  # 64 MB

Mean = Callable[[Tensor], Tensor]
"""Averages (nodes, columns) values along a path."""


def column_blocks(nodes: int, columns: int) -> list[slice]:
    """Those of each pass over the graph. More share the cost of the edges, but each is held several times."""
    width = 2 * _CACHE_LINE if nodes * 2 * _CACHE_LINE <= _MOST_CELLS_A_PASS else _CACHE_LINE
    return [slice(start, start + width) for start in range(0, columns, width)]


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """The labels that a table of features may read.

    Attributes:
        num_nodes: the graph's rows.
        rows: (labels,) the training nodes.
        targets: (labels, width) their targets.
        folds: (labels,) each one's fold, numbered from 0.
        rate: the share of the fit's nodes that were training nodes.
        centre: (width,) what is taken from the targets.
    """

    num_nodes: int
    rows: np.ndarray
    targets: Tensor
    folds: np.ndarray
    rate: float
    centre: Tensor | float = 0.0

    @cached_property
    def _index(self) -> Tensor:
        return as_index(self.rows, self.targets.device)

    @property
    def counted(self) -> Tensor:
        """(labels, width + 1) the centred targets and a 1, whose mean tells how dense the labels are."""
        return pad(self.targets - self.centre, (0, 1), value=1)

    def features(self, means: Tensor) -> Tensor:
        """From the (nodes, width + 1) means of ``counted``: the mean target, shrunk where labels are few."""
        # Half the usual density is the weight of a prior target of 0.
        return means.div_(means[:, -1:] + self.rate / 2)

    def means(self, mean: Mean, returns: bool) -> Tensor:
        """(nodes, width + 1) the mean of ``counted`` along a path, in one process.

        Args:
            returns: whether a walk along the path can end where it began. A training node's features then
                leave out its whole fold. Leaving out its own label alone would give that label away: among
                nodes with the same neighbours, it would see the least of its own class.
        """
        folds, fold_of_label = np.unique(self.folds, return_inverse=True)
        left_out = folds if returns else folds[:0]
        # The first group of columns has every label, and each further one lacks a fold.
        is_included = np.stack([self.folds != fold for fold in (-1, *left_out)], axis=1)
        counted = self.counted
        groups = counted.new_tensor(is_included)[..., None] * counted[:, None]
        sums, at_training_nodes = self._averaged(mean, groups.flatten(1), counted.shape[1])
        if returns:
            without_each_fold = at_training_nodes.view(groups.shape)[:, 1:]
            labels = torch.arange(len(self.rows), device=counted.device)
            sums[self._index] = without_each_fold[labels, as_index(fold_of_label, counted.device)]
        return sums

    def _averaged(self, mean: Mean, values: Tensor, first: int) -> tuple[Tensor, Tensor]:
        """The means of the ``first`` columns at every node, and of all columns at the training nodes."""
        everywhere, at_training_nodes = [], []
        for block in column_blocks(self.num_nodes, values.shape[1]):
            averaged = self._pass(mean, values[:, block])
            everywhere.append(averaged[:, : max(first - block.start, 0)].clone())
            at_training_nodes.append(averaged[self._index])
            del averaged  # before the next pass makes its own
        return torch.cat(everywhere, dim=1), torch.cat(at_training_nodes, dim=1)

    def _pass(self, mean: Mean, values: Tensor) -> Tensor:
        """(nodes, columns) means of the training nodes' (labels, columns) values."""
        width = values.shape[1]
        padded = values.new_zeros(self.num_nodes, width + -width % _CACHE_LINE)
        padded[self._index, :width] = values
        return mean(padded)[:, :width]

    def means_of_fits(self, fits: Sequence["TrainingLabels"], mean: Mean, returns: bool) -> list[Tensor]:
        """``means`` for each of the ``fits``, which have whole folds of these labels.

        A mean is linear in the labels, so each fold's is taken once, and a fit adds up those of its own.
        """
        folds, counted = np.unique(self.folds), pad(self.targets, (0, 1), value=1)
        in_fold = counted.new_tensor(self.folds[:, None] == folds)[..., None]
        by_fold = (in_fold * counted[:, None]).flatten(1)
        mixings = [fit._mixing(folds) for fit in fits]
        totals, at_training_nodes = [counted.new_zeros(self.num_nodes, counted.shape[1]) for _ in fits], []
        for block in column_blocks(self.num_nodes, by_fold.shape[1]):
            averaged = self._pass(mean, by_fold[:, block])
            for total, mixing in zip(totals, mixings, strict=True):
                total.addmm_(averaged, mixing[block])
            at_training_nodes.append(averaged[self._index])
            del averaged
        if returns:
            of_other_folds = torch.cat(at_training_nodes, dim=1).unflatten(1, (len(folds), -1)) * (
                1 - in_fold
            )
            for fit, total, mixing in zip(fits, totals, mixings, strict=True):
                places = as_index(np.searchsorted(self.rows, fit.rows), counted.device)
                total[fit._index] = of_other_folds[places].flatten(1) @ mixing
        return totals

    def _mixing(self, folds: np.ndarray) -> Tensor:
        """Takes these folds' means of the targets and of 1, side by side, to the mean of ``counted``."""
        centring = torch.eye(self.targets.shape[1] + 1, device=self.targets.device)
        centring[-1, :-1] = -self.centre
        return torch.cat([centring * float(fold in self.folds) for fold in folds])
