"""Gradient boosting (Friedman 2001) of shallow trees that choose among random splits, all in tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_SPLITS_TRIED = 128  # by each tree; random thresholds make the sum of the trees smoother
_SPLITS_A_COLUMN = 8  # at most, which spares a narrow table the work
_TREES_A_SCREENING = 20  # between two looks at which columns follow the residuals, and two deals of the rows
_MOST_OUTPUTS = 3  # more are split on by random projections (Iosipoi and Vakhrushev 2022)
_PAIRS_AT_ONCE = 2**18  # rows times trees; they stay in the cache

Derivatives = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From (rows, width) outputs to the loss's negative gradient and its curvature, both of that shape."""


class Schedule(NamedTuple):
    """``rate`` shrinks each tree, and a leaf is shrunk as if ``prior_rows`` more rows had no error."""

    trees: int
    depth: int
    rate: float
    prior_rows: float


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Complete binary trees. Node i's children are 2i + 1, and 2i + 2 for values above its threshold.

    Attributes:
        columns, thresholds: (trees, 2^depth - 1).
        leaves: (trees, 2^depth, width).
    """

    columns: Tensor
    thresholds: Tensor
    leaves: Tensor

    def __call__(self, table: Tensor) -> Tensor:
        """(rows, width) the sum over the trees, for a (rows, columns) table."""
        trees, splits = self.columns.shape
        first = torch.arange(trees, device=table.device)
        sums = []
        for rows in table.split(max(_PAIRS_AT_ONCE // trees, 1)):
            nodes = first.new_zeros(len(rows), trees)
            for _ in range(splits.bit_length()):
                places = nodes + first * splits
                above = rows.gather(1, self.columns.take(places)) > self.thresholds.take(places)
                nodes = 2 * nodes + 1 + above
            leaves = nodes - splits + first * (splits + 1)
            sums.append(torch.nn.functional.embedding_bag(leaves, self.leaves.flatten(0, 1), mode="sum"))
        return torch.cat(sums)


def boost(table: Tensor, derivatives: Derivatives, width: int, schedule: Schedule) -> BoostedTrees:
    """Add trees to outputs of 0, each a Newton step on the loss of half the rows.

    Args:
        table: (rows, columns). A column is tried as often as it follows the first or the present residuals.
    """
    by_column, outputs = table.T.contiguous(), table.new_zeros(len(table), width)
    gradients, curvatures = derivatives(outputs)
    penalty = schedule.prior_rows * curvatures.mean(0) + 1e-12
    spreads, splits = by_column.std(1, correction=0), min(_SPLITS_TRIED, _SPLITS_A_COLUMN * table.shape[1])
    at_first = _shares(table, spreads, gradients)
    threshold_rows = _rows_for_thresholds(gradients, schedule.trees, splits)
    trees = []
    for number in range(schedule.trees):
        if number % _TREES_A_SCREENING == 0:
            chances = at_first + _shares(table, spreads, gradients)
            dealt = torch.randperm(len(table), device=table.device).chunk(2)
            halves = [(rows, by_column.gather(1, rows.expand(len(by_column), -1))) for rows in dealt]
        rows, of_half = halves[number % len(halves)]
        gradients, curvatures = gradients[rows], curvatures[rows]
        columns = torch.multinomial(chances, splits, replacement=True)
        thresholds = table[threshold_rows[number], columns]
        above = of_half.index_select(0, columns).gt_(thresholds[:, None])
        chosen, leaf = _grown(above, _sketch(gradients), curvatures.mean(1), penalty.mean(), schedule.depth)
        sums = outputs.new_zeros(2**schedule.depth, 2 * width)
        sums.index_add_(0, leaf, torch.cat([gradients, curvatures], dim=1))
        leaves = schedule.rate * sums[:, :width] / (sums[:, width:] + penalty)
        trees.append((columns[chosen], thresholds[chosen], leaves))
        outputs += BoostedTrees(*(part[None] for part in trees[-1]))(by_column.T)
        gradients, curvatures = derivatives(outputs)
    return BoostedTrees(*map(torch.stack, zip(*trees, strict=True)))


def _rows_for_thresholds(gradients: Tensor, trees: int, splits: int) -> Tensor:
    """(trees, splits). Half go by the squared error, so that rare cases and large amounts get fine splits."""
    errors = gradients.square().sum(1)
    chances = errors + errors.mean() + 1e-12
    return torch.multinomial(chances, trees * splits, replacement=True).view(trees, -1)


def _shares(table: Tensor, spreads: Tensor, gradients: Tensor) -> Tensor:
    """(columns,) in proportion to the size of each one's correlation with the gradients."""
    sizes = ((gradients - gradients.mean(0)).T @ table).norm(dim=0) / spreads.clamp_min(1e-3) + 1e-12
    return sizes / sizes.sum()


def _sketch(gradients: Tensor) -> Tensor:
    width = gradients.shape[1]
    if width <= _MOST_OUTPUTS:
        return gradients
    return gradients @ torch.randn(width, _MOST_OUTPUTS, device=gradients.device)


def _grown(
    above: Tensor, gradients: Tensor, curvatures: Tensor, penalty: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    """Each node's choice among the splits, and each row's leaf.

    Args:
        above: (splits, rows) 1 where a row lies above a split's threshold, else 0.
    """
    moments = torch.cat([gradients.T, curvatures[None]])
    nodes, chosen = torch.zeros_like(curvatures, dtype=torch.int64), []
    for level in range(depth):
        by_node = moments.new_zeros(2**level, *moments.shape)
        by_node.scatter_(0, nodes.expand(1, *moments.shape), moments[None])
        upper = (by_node.flatten(0, 1) @ above.T).view(2**level, len(moments), -1)
        sides = torch.stack([upper, by_node.sum(2, keepdim=True) - upper])
        gains = (sides[:, :, :-1].square().sum(2) / (sides[:, :, -1].clamp_min(0) + penalty)).sum(0)
        chosen.append(gains.argmax(1))
        nodes = 2 * nodes + above.gather(0, chosen[-1].take(nodes)[None])[0].long()
    return torch.cat(chosen), nodes
