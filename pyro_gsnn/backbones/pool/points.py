"""The graph and the embedding that the diffusion member works on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.features.embedding import principal_axes
from pyro_gsnn.features.table import Table, TableEncoder
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import Graph

_MOST_ROWS = 50_000  # to find the principal axes


def within_kind(graph: Graph, encoder: TableEncoder) -> Graph:
    """With only those relations among the nodes to label that the labels speak for."""
    if not graph.is_linked:
        return graph
    kept = {route.steps[0][0] for route in encoder.routes if route.far}
    return graph.replace(relations=[each for each in graph.relations if each.name in kept])


@dataclass(frozen=True, eq=False)
class Points:
    """A node's own components. Where other kinds tell of it too, the principal components of all that."""

    spread: Tensor
    basis: Tensor | None = None
    offset: Tensor | None = None

    @classmethod
    def fit(cls, data: TrainingSet, encoder: TableEncoder, walks: Walks, rank: int) -> Self:
        views = [view for view in data.table.views if view.of in ("components", "identities")]
        across = [v for v in views if v.route >= 0 and walks.end(encoder.routes[v.route].path[:1])]
        if not across:
            return cls(encoder.columns.spread)
        columns = torch.tensor(np.r_[tuple(v.span for v in (views[0], *across))], device=walks.device)
        factors, rows = (
            data.fits[-1].factors[columns],
            data.table.values[:: 1 + walks.graph.num_nodes // _MOST_ROWS],
        )
        axes = principal_axes((rows[:, columns] * factors).cpu().numpy(), rank, walks.device)
        basis = factors.new_zeros(len(data.centre), len(axes["spread"]))
        basis[columns] = factors[:, None] * axes["basis"]
        return cls(axes["spread"], basis, axes["centre"] @ axes["basis"])

    def __call__(self, table: Table) -> Tensor:
        if self.basis is None:
            return table.values[:, table.views[0].span].contiguous()
        return table.values @ self.basis - self.offset
