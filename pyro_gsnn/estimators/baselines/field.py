"""Receptive fields: the part of a graph that some nodes' outputs depend on.

Training and validating on these slices gives the values of a full-graph pass at a fraction of its cost.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from pyro_gsnn.graph import Features
from pyro_gsnn.graph.sparse import Operand, SparseMatrix, as_operand


@dataclass(frozen=True)
class Field:
    """A network's input: features, and an operator for each layer.

    An operator's rows stand for the same nodes as its first columns, so ``x[:rows]`` is the nodes' own state.
    """

    features: Operand
    operators: tuple[SparseMatrix, ...]


def receptive_field(
    features: Features,
    operator: sp.csr_array | None,
    nodes: np.ndarray,
    device: torch.device,
    *,
    every_feature_row: bool = False,
) -> Field:
    """What two layers of ``operator`` (or none) read to give the rows of ``nodes``, in their order."""
    layers: list[SparseMatrix] = []
    for is_first in (False, True) if operator is not None else ():
        rows = operator[nodes]  # type: ignore[index]
        added = np.full(rows.shape[1], every_feature_row and is_first)
        added[rows.indices] = True
        added[nodes] = False
        nodes = np.concatenate([nodes, np.flatnonzero(added)])
        position = np.empty(rows.shape[1], rows.indices.dtype)
        position[nodes] = np.arange(len(nodes))
        sliced = sp.csr_array((rows.data, position[rows.indices], rows.indptr), (rows.shape[0], len(nodes)))
        layers.insert(0, SparseMatrix(sliced, device))
    return Field(as_operand(features[nodes], device), tuple(layers))


def whole_graph(features: Features, operator: sp.csr_array | None, device: torch.device) -> Field:
    """The field of every node."""
    layers = () if operator is None else (SparseMatrix(operator, device),) * 2
    return Field(as_operand(features, device), layers)
