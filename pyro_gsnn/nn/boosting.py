"""Gradient boosting (Friedman 2001) of shallow trees that choose among random splits, all in tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_SPLITS_TRIED = 128  # by each tree; random thresholds make the sum of the trees smoother
_SPLITS_A_COLUMN = 8  # at most, which spares a narrow table the work
_ROUNDS_A_SCREENING = 5  # between two looks at which columns follow the residuals
_TREES_A_ROUND = 4  # they grow side by side, which shares the cost of each call and of the derivatives
_ROWS_A_TREE = 4000  # or a quarter, if that is more; on 1,500, trees miss the few large amounts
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
    """Add rounds of trees to outputs of 0. A tree's splits suit a run of the rows, and its leaves all.

    Args:
        table: (rows, columns), in random order. A column is tried as often as it follows the first or the
            present residuals.
    """
    by_column, outputs = table.T.contiguous(), table.new_zeros(len(table), width)
    gradients, curvatures = derivatives(outputs)
    penalty = schedule.prior_rows * curvatures.mean(0) + 1e-12
    spreads = _spreads(by_column)
    at_first = _shares(table, spreads, gradients)
    splits = min(_SPLITS_TRIED, _SPLITS_A_COLUMN * table.shape[1])
    run_length = min((len(table) + 1) // 2, max(_ROWS_A_TREE, len(table) // _TREES_A_ROUND))
    rounds: list[tuple[Tensor, Tensor, Tensor]] = []
    for rows in _rows_for_thresholds(gradients, schedule.trees, splits).split(_TREES_A_ROUND):
        if len(rounds) % _ROUNDS_A_SCREENING == 0:
            chances = at_first + _shares(table, spreads, gradients)
        columns = torch.multinomial(chances, rows.numel(), replacement=True).view_as(rows)
        thresholds = table[rows, columns]
        starts = torch.randint(len(table) - run_length + 1, (len(rows),), device="cpu").tolist()
        runs = [slice(start, start + run_length) for start in starts]
        above = _above([by_column[:, run] for run in runs], columns, thresholds)
        moments = torch.cat([_sketch(gradients).T, curvatures.mean(1)[None]])
        chosen = _grown(above, torch.stack([moments[:, run] for run in runs]), penalty.mean(), schedule.depth)
        columns, thresholds = columns.gather(1, chosen), thresholds.gather(1, chosen)
        leaf = _leaves_of(_above([by_column] * len(runs), columns, thresholds))
        pulls, masses = (_sums_by_leaf(each, leaf, 2**schedule.depth) for each in (gradients, curvatures))
        leaves = schedule.rate * pulls / (masses + penalty)
        rounds.append((columns, thresholds, leaves))
        outputs += leaves.gather(1, leaf.mT.expand(-1, -1, width)).sum(0)
        gradients, curvatures = derivatives(outputs)
    return BoostedTrees(*map(torch.cat, zip(*rounds, strict=True)))


def _spreads(by_column: Tensor) -> Tensor:
    """(columns,) standard deviations. torch's own take five times as long on a CPU."""
    parts = by_column.split(max(_PAIRS_AT_ONCE // by_column.shape[1], 1))
    lengths = torch.cat([(part - part.mean(1, keepdim=True)).norm(dim=1) for part in parts])
    return lengths / by_column.shape[1] ** 0.5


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


def _above(tables: list[Tensor], columns: Tensor, thresholds: Tensor) -> Tensor:
    """(trees, splits, rows) 1 where a row lies above a split's threshold, else 0.

    Args:
        tables: a (columns, rows) one for each tree.
        columns, thresholds: (trees, splits).
    """
    above = thresholds.new_empty(*columns.shape, tables[0].shape[1])
    for tree, table in enumerate(tables):
        torch.index_select(table, 0, columns[tree], out=above[tree]).gt_(thresholds[tree, :, None])
    return above


def _descended(above: Tensor, splits: Tensor, nodes: Tensor) -> Tensor:
    """(trees, 1, rows) each row's place in the next level, from its split and its place in this one."""
    return above.gather(1, splits).long().add_(nodes, alpha=2)


def _grown(above: Tensor, moments: Tensor, penalty: Tensor, depth: int) -> Tensor:
    """(trees, 2^depth - 1) each node's choice among the splits.

    Args:
        moments: (trees, outputs + 1, rows) the gradients, and last the curvature.
    """
    trees, _, rows = moments.shape
    nodes = above.new_zeros(trees, 1, rows, dtype=torch.int64)
    sums = _sums_by_split(above, moments[:, None])
    chosen = [_best_splits(sums, penalty)]
    for level in range(1, depth):
        nodes = _descended(above, chosen[-1][:, None].gather(2, nodes), nodes)
        by_node = moments.new_zeros(trees, 2**level, *moments.shape[1:])
        by_node.scatter_(1, nodes[:, None].expand_as(moments[:, None]), moments[:, None])
        # A node's sums are its parent's less its sibling's, which halves the work.
        of_first = _sums_by_split(above, by_node[:, ::2])
        sums = torch.stack([of_first, sums - of_first], dim=3).flatten(2, 3)
        chosen.append(_best_splits(sums, penalty))
    return torch.cat(chosen, dim=1)


def _sums_by_split(above: Tensor, by_node: Tensor) -> Tensor:
    """(2, trees, nodes, moments, splits) on either side of each split, from (trees, nodes, moments, rows)."""
    upper = (by_node.flatten(1, 2) @ above.mT).unflatten(1, by_node.shape[1:3])
    return torch.stack([upper, by_node.sum(3, keepdim=True) - upper])


def _best_splits(sums: Tensor, penalty: Tensor) -> Tensor:
    """(trees, nodes), by the gain of a Newton step on both sides."""
    gains = sums[..., :-1, :].square().sum(3) / (sums[..., -1, :].clamp_min(0) + penalty)
    return gains.sum(0).argmax(2)


def _leaves_of(above: Tensor) -> Tensor:
    """(trees, 1, rows), from ``_above`` for the trees' own splits."""
    trees, splits, rows = above.shape
    nodes = above.new_zeros(trees, 1, rows, dtype=torch.int64)
    for level in range(splits.bit_length()):
        nodes = _descended(above[:, 2**level - 1 :], nodes, nodes)
    return nodes


def _sums_by_leaf(values: Tensor, leaf: Tensor, leaves: int) -> Tensor:
    """(trees, leaves, width), from (rows, width) values and each row's (trees, 1, rows) leaf."""
    for_each_tree = values.T.expand(len(leaf), -1, -1)
    sums = values.new_zeros(len(leaf), values.shape[1], leaves)
    return sums.scatter_add_(2, leaf.expand_as(for_each_tree), for_each_tree).mT
