"""The member that finds thresholds: extremely randomised trees on random subspaces of the table."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.graph.rows import Rows
from pyro_gsnn.nn.forest import Forest, grow

_TREES, _FEWEST_TREES = 240, 96  # over all fits; more gain under a tenth of a point
_TREES_A_STEP = 4  # so that fewer --epochs shorten every member
_ROWS_FOR_ALL_TREES = 1000  # with more labels each tree is steadier, and dearer
_MOST_VISITS = 48_000_000  # nodes times trees; past that, asking them would be most of a prediction
_SUBSPACE = 32  # columns a tree; each split tries them all
_ROWS_A_LEAF_ROW = 2500  # a leaf holds one more label for each this many, which bounds the forest's size


@dataclass(frozen=True, eq=False)
class ExtraTrees(Member):
    """The trees of all fits make one forest, so those that judged a fold are not wasted."""

    forest: Forest

    usual_weight = 0.2

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        return torch.cat([inputs.evidence_of(self.forest(chunk)) for chunk in inputs.table.chunks(rows)])

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        # Fits that cover all labels between them make the one on all labels needless.
        fits = data.fits[:-1] if data.folds.judge_all else data.fits
        trees_a_fit = max(_number_of_trees(data) // len(fits), 1)
        members = [cls(_grown(fit, trees_a_fit)) for fit in fits]
        joined = cls(Forest.joined([member.forest for member in members]))
        return [Training.of([*members[: len(data.fits) - 1], joined], data)]


def _number_of_trees(data: TrainingSet) -> int:
    labels = len(data.graph.known_split.train)
    count = int(np.clip(_TREES * _ROWS_FOR_ALL_TREES // labels, _FEWEST_TREES, _TREES))
    affordable = max(_MOST_VISITS // data.graph.num_nodes, _FEWEST_TREES // 2)
    return min(count, affordable, _TREES_A_STEP * data.whole.steps)


def _grown(fit: Fit, trees: int) -> Forest:
    chances = _column_chances(fit).expand(trees, -1)
    subspaces = torch.multinomial(chances, min(_SUBSPACE, chances.shape[1])).cpu().numpy()
    of_classes = fit.inputs.likelihood.task == "class"
    smallest_leaf = 1 if of_classes else 3  # one number is too noisy for a leaf
    smallest_leaf += len(fit.learnt) // _ROWS_A_LEAF_ROW
    return grow(fit.inputs.table.rows(fit.learnt), fit.targets, subspaces, of_classes, smallest_leaf)


def _column_chances(fit: Fit) -> Tensor:
    """A view is drawn as often as its weight's square, and within it a column by its spread."""
    chances = fit.factors * fit.spread
    for view in fit.inputs.table.views:
        chances[view.span] *= chances[view.span].norm()
    return chances + 1e-12
