"""The member that misses no rare word or informative neighbour: a linear model with a weight for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.members.descent import ROW_LENGTH, descend
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.matrices import row_blocks
from pyro_gsnn.graph.normalise import unit_length_rows
from pyro_gsnn.graph.rows import HOST, Rows, as_index
from pyro_gsnn.graph.sparse import SparseMatrix

Bag = tuple[sp.csr_array, np.ndarray]
"""A sparse matrix with a row for each node, and a key for each of its columns."""
_RATE = 0.05  # the loss then settles within the steps that it has
_MOST_WEIGHTS = 2**21  # of one bag; the rarest words give way


def _bags(inputs: Inputs, rows: Rows) -> Iterator[Bag]:
    """These nodes' words; and their neighbours along each relation, if the edges are at hand."""
    graph, aggregator = inputs.graph, inputs.aggregator
    words = inputs.encoder.columns.bags(graph.features, rows)
    if words is not None:
        yield words, np.arange(words.shape[1])
    if not aggregator.has_edges:
        return
    for path in (each.path for each in inputs.encoder.routes if len(each.steps) == 1 and not each.far):
        yield unit_length_rows(aggregator.edges(path[0])[rows]), graph.kinds[aggregator.end(path)].keys


@dataclass(frozen=True, eq=False)
class SparseLinear(Member):
    """Attributes:
    keys: for each bag, the (columns,) keys of the words or neighbours that a training node had.
    weights, bias: (columns, width) for each bag, and (width,).
    """

    keys: tuple[Tensor, ...]
    weights: tuple[Tensor, ...]
    bias: Tensor

    usual_weight = 0.07
    description = "a linear model of single words and neighbours"

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        """A few rows at a time, since their bags are copies of the edges."""
        nodes = np.arange(inputs.graph.num_nodes)[rows]
        return torch.cat([self._evidence_at(inputs, block) for block in row_blocks(nodes)])

    def _evidence_at(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        total = self.bias
        bags = islice(_bags(inputs, rows), len(self.keys))  # a fit on a cluster knows the words alone
        for (bag, keys), known, weights in zip(bags, self.keys, self.weights, strict=True):
            places = rows_of(known.cpu().numpy(), keys)  # Copies of a node share its key.
            present = np.flatnonzero(places >= 0)
            of_present = weights[as_index(places[present], weights.device)]
            total = total + SparseMatrix(bag[:, present], weights.device) @ of_present
        return total

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        whole, device = data.whole, data.whole.inputs.device
        if not (bags := list(_bags(whole.inputs, whole.learnt))):
            return []
        fits, width = len(data.fits), whole.targets.shape[1]
        used = [_commonest(bag, _MOST_WEIGHTS // width) for bag, _ in bags]
        joined = sp.hstack(
            [bag[:, columns] for (bag, _), columns in zip(bags, used, strict=True)], format="csr"
        )
        rows = SparseMatrix(ROW_LENGTH * joined, device)
        weights, bias = (
            whole.targets.new_zeros(joined.shape[1], fits, width),
            whole.targets.new_zeros(fits, width),
        )
        descend(data, lambda: (rows @ weights + bias).transpose(0, 1), [weights], [bias], _RATE)
        keys = tuple(
            torch.tensor(of[columns], device=HOST) for (_, of), columns in zip(bags, used, strict=True)
        )
        sizes = [len(columns) for columns in used]
        members = [
            cls(keys, tuple((ROW_LENGTH * weights[:, at]).split(sizes)), bias[at]) for at in range(fits)
        ]
        return [Training.of(members, data)]


def _commonest(bag: sp.csr_array, most: int) -> np.ndarray:
    counts = np.bincount(bag.indices, minlength=bag.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most)])
