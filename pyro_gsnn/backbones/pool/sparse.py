"""The member that misses no rare word or telling neighbour: a linear model with a weight for each one."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.descent import descend
from pyro_gsnn.backbones.pool.perceptron import ROW_LENGTH
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.features.table import TableEncoder
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.normalise import unit_length_rows
from pyro_gsnn.graph.sparse import SparseMatrix

Bag = tuple[sp.csr_array, np.ndarray]
"""A sparse matrix with a row for each node, and a key for each of its columns."""
_RATE = 0.05
_MOST_WEIGHTS = 2**21  # of one bag; the rarest words give way


def bags(encoder: TableEncoder, walks: Walks) -> list[Bag]:
    """Each node's words, and its neighbours along each relation."""
    graph, words = walks.graph, encoder.columns.bags(walks.graph.features)
    found = [] if words is None else [(words, np.arange(words.shape[1]))]
    for path in (route.path for route in encoder.routes if len(route.steps) == 1 and not route.far):
        found.append((unit_length_rows(walks.edges(path[0])), graph.kinds[walks.end(path)].keys))
    return found


@dataclass(frozen=True, eq=False)
class SparseLinear:
    """For each bag, the ``keys`` of the columns that a training node had, and their ``weights``."""

    keys: tuple[Tensor, ...]
    weights: tuple[Tensor, ...]
    bias: Tensor

    def __call__(self, found: list[Bag]) -> Tensor:
        """Evidence."""
        total = self.bias
        for (bag, keys), known, weights in zip(found, self.keys, self.weights, strict=True):
            slots = rows_of(known.cpu().numpy(), keys)  # Copies of a node share its key.
            here = np.flatnonzero(slots >= 0)
            total = total + SparseMatrix(bag[:, here], weights.device) @ weights[slots[here].tolist()]
        return total


def fit_sparse(data: TrainingSet, found: list[Bag], steps: int) -> tuple[SparseLinear, Tensor]:
    """The member, and its evidence for the judged labels."""
    fits, width, device = len(data.fits), data.targets.shape[1], data.targets.device
    known = [bag[data.nodes] for bag, _ in found]
    used = [_commonest(bag, _MOST_WEIGHTS // width) for bag in known]
    rows = ROW_LENGTH * sp.hstack([bag[:, part] for bag, part in zip(known, used, strict=True)], format="csr")
    weights, bias = data.targets.new_zeros(rows.shape[1], fits, width), data.targets.new_zeros(fits, width)
    learnt = SparseMatrix(rows[data.fits[-1].learnt.cpu().numpy()], device)
    descend(data, lambda: (learnt @ weights + bias).transpose(0, 1), [weights], [bias], _RATE, steps)
    every = SparseMatrix(rows, device) @ weights + bias
    held_out = torch.cat([every[fit.held_out, at] for at, fit in enumerate(data.fits)])
    keys = tuple(torch.tensor(keys[part], device=device) for (_, keys), part in zip(found, used, strict=True))
    by_bag = (ROW_LENGTH * weights[:, -1]).split(list(map(len, used)))
    return SparseLinear(keys, tuple(by_bag), bias[-1]), held_out


def _commonest(bag: sp.csr_array, most: int) -> np.ndarray:
    counts = np.bincount(bag.indices, minlength=bag.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most)])
