"""Extremely randomised trees (Geurts et al. 2006), grown by scikit-learn and kept as tensors."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.core.runtime import in_threads
from pyro_gsnn.graph.rows import HOST

_PAIRS_AT_ONCE = 2**17  # rows times trees; what they read then stays in the cache
_LEVELS_AT_ONCE = 4  # steps between two sweeps of the pairs that have reached a leaf
_MOST_OUTPUTS = 8  # more are split on by random projections (Joly et al. 2014), at a fraction of the cost


class _Splits(NamedTuple):
    """Of one of scikit-learn's trees, whose other part is a number for every node and class."""

    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees in one list. A leaf is its own child on both sides.

    Attributes:
        children: (nodes, 2), for a value up to the threshold and above it.
        starts, outputs, values: the leaves' mean targets, as the parts of a sparse (nodes, width) matrix.
    """

    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    children: Tensor
    starts: Tensor
    outputs: Tensor
    values: Tensor
    width: int

    @classmethod
    def of(
        cls, trees: list[_Splits], subspaces: np.ndarray, leaves: sp.csr_array, device: torch.device
    ) -> Self:
        """``leaves`` has a row of mean targets for each of the trees' nodes."""
        sizes = [len(tree.feature) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.stack([t.children_left, t.children_right], axis=1) for t in trees])
        offsets = np.repeat(roots, sizes)[:, None]
        children = np.where(children < 0, np.arange(len(children))[:, None], children + offsets)
        exact = np.concatenate([tree.threshold for tree in trees])
        rounded = exact.astype(np.float32)
        thresholds = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        columns = np.concatenate(
            [of[tree.feature.clip(min=0)] for tree, of in zip(trees, subspaces, strict=True)]
        )
        whole = [part.astype(np.int32) for part in (roots, columns, children, leaves.indptr, leaves.indices)]
        parts = *whole[:2], thresholds, *whole[2:], leaves.data.astype(np.float32)
        fields: list[Any] = [*(torch.tensor(part, device=device) for part in parts), leaves.shape[1]]
        return cls(*fields)

    @classmethod
    def joined(cls, forests: list[Self]) -> Self:
        """The trees of all these in one forest."""
        first_nodes = np.cumsum([0, *(len(forest.columns) for forest in forests)]).tolist()
        first_values = np.cumsum([0, *(len(forest.values) for forest in forests)]).tolist()
        starts = [forest.starts[1:] + first for forest, first in zip(forests, first_values, strict=False)]
        return cls(
            torch.cat([forest.roots + first for forest, first in zip(forests, first_nodes, strict=False)]),
            torch.cat([forest.columns for forest in forests]),
            torch.cat([forest.thresholds for forest in forests]),
            torch.cat([forest.children + first for forest, first in zip(forests, first_nodes, strict=False)]),
            torch.cat([forests[0].starts[:1], *starts]),
            torch.cat([forest.outputs for forest in forests]),
            torch.cat([forest.values for forest in forests]),
            forests[0].width,
        )

    def leaves(self, table: Tensor, roots: Tensor) -> Tensor:
        """(rows, trees), the leaf that each row falls into."""
        trees, cells, children = len(roots), table.flatten(), self.children.flatten()
        nodes = roots.repeat(len(table))
        found, pairs = torch.empty_like(nodes), torch.arange(len(nodes), device=nodes.device)
        starts = (pairs // trees * table.shape[1]).int()
        while len(nodes):
            for _ in range(_LEVELS_AT_ONCE):
                values = cells.index_select(0, self.columns.index_select(0, nodes).add_(starts))
                side = values > self.thresholds.index_select(0, nodes)
                before, nodes = nodes, children.index_select(0, nodes.mul(2).add_(side))
            found.index_copy_(0, pairs, nodes)
            moving = (nodes != before).nonzero()[:, 0]
            nodes, pairs, starts = (part.index_select(0, moving) for part in (nodes, pairs, starts))
        return found.view(len(table), trees)

    def __call__(self, table: Tensor) -> Tensor:
        """The trees' mean estimate of the targets, (rows, width)."""
        chunks = table.split(max(1, _PAIRS_AT_ONCE // len(self.roots)))
        return torch.cat(in_threads(self._sums, chunks, table.device)) / len(self.roots)

    def _sums(self, table: Tensor) -> Tensor:
        leaves = self.leaves(table.contiguous(), self.roots)
        first = self.starts.index_select(0, leaves.flatten())
        counts = self.starts.index_select(0, leaves.flatten() + 1) - first
        pairs = torch.repeat_interleave(counts.long())
        entries = torch.arange(len(pairs), device=pairs.device) + (first - counts.cumsum(0) + counts)[pairs]
        cells = pairs // leaves.shape[1] * self.width + self.outputs[entries]
        sums = self.values.new_zeros(len(leaves) * self.width)
        return sums.index_add_(0, cells, self.values[entries]).view(-1, self.width)


def grow(table: Tensor, targets: Tensor, subspaces: np.ndarray, classes: bool, leaf: int) -> Forest:
    """A tree for each row of ``subspaces``.

    Args:
        table, targets: (rows, columns) and (rows, width).
        subspaces: (trees, some columns) those that each tree reads.
        classes: whether the targets are one-hot.
        leaf: the fewest rows that a leaf holds.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

    by_column, wanted = table.T.contiguous().cpu().numpy(), targets.cpu().numpy()
    seed, sparse = int(torch.randint(2**30, (), device="cpu")), sp.csr_array(wanted)
    kind, goals = (ExtraTreeClassifier, wanted.argmax(axis=1)) if classes else (ExtraTreeRegressor, wanted)
    is_projected = not classes and wanted.shape[1] > _MOST_OUTPUTS

    def grown(number: int) -> tuple[_Splits, sp.csr_array]:
        """A tree, and each row's share of each of its nodes."""
        rows = np.ascontiguousarray(by_column[subspaces[number]].T)
        random = np.random.RandomState(seed + number)
        goal = sparse @ random.normal(size=(wanted.shape[1], _MOST_OUTPUTS)) if is_projected else goals
        with config_context(skip_parameter_validation=True):
            model = kind(max_features=None, min_samples_leaf=leaf, random_state=random)
            tree = model.fit(rows, goal, check_input=False).tree_
        leaves = tree.apply(rows)
        entries = 1 / tree.n_node_samples[leaves], (leaves, np.arange(len(rows)))
        shares = sp.csr_array(entries, shape=(tree.node_count, len(rows)))
        return _Splits(*(getattr(tree, name).copy() for name in _Splits._fields)), shares

    trees, shares = zip(*in_threads(grown, range(len(subspaces)), HOST), strict=True)
    return Forest.of(list(trees), subspaces, sp.vstack(shares, format="csr") @ sparse, table.device)
