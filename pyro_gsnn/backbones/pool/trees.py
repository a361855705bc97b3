"""The member that finds thresholds: extremely randomised trees on random subspaces of the table."""

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.nn.forest import Forest, grow

_TREES, _FEWEST_TREES = 240, 96
_ROWS_FOR_ALL_TREES = 1000  # with more labels each tree is steadier, and dearer
_MOST_VISITS = 48_000_000  # nodes times trees; past that, asking them would be most of a prediction
_SUBSPACE = 32  # columns a tree; each split tries them all
_ROWS_A_LEAF_ROW = 2500  # a leaf holds one more label for each this many, which bounds the forest's size


def fit_trees(data: TrainingSet, most: int = _TREES) -> tuple[Forest, Tensor]:
    """The member, and its estimates for the judged labels, each from the trees that left its fold out."""
    size = len(data.nodes)
    fits = data.fits[:-1] if data.all_folds_judged else data.fits
    count = int(np.clip(_TREES * _ROWS_FOR_ALL_TREES // size, _FEWEST_TREES, _TREES))
    count = min(count, max(_MOST_VISITS // len(data.table.parts[0]), _FEWEST_TREES // 2))
    count = max(min(count, most), len(fits))
    owners = torch.arange(count, device=data.rows.device) % len(fits)
    # A view is drawn as often as its weight's square, and within it a column by its spread.
    chances = torch.stack([_chances(data, fit.factors) for fit in fits])[owners]
    subspaces = torch.multinomial(chances, min(_SUBSPACE, chances.shape[1])).cpu().numpy()
    bags = [fits[owner].learnt.cpu().numpy() for owner in owners.tolist()]
    classes = data.likelihood.task == "class"
    leaf = (1 if classes else 3) + len(bags[0]) // _ROWS_A_LEAF_ROW  # one number is too noisy for a leaf
    rows = data.table.rows(data.nodes.tolist())
    forest = grow(rows, data.targets, bags, subspaces, classes, leaf)
    held_out = [
        forest(rows[fit.held_out], (owners == at).nonzero()[:, 0]) for at, fit in enumerate(data.fits[:-1])
    ]
    return forest, torch.cat([data.targets[:0], *held_out])


def _chances(data: TrainingSet, factors: Tensor) -> Tensor:
    chances = factors * data.spread
    for view in data.table.views:
        chances[view.span] *= chances[view.span].norm()
    return chances + 1e-12
