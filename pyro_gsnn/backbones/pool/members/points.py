"""The graph and the embedding that the diffusion member works on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import Fit
from pyro_gsnn.features.embedding import principal_axes
from pyro_gsnn.features.table import Table, TableEncoder, View
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.merged import merged

_MOST_ROWS = 50_000  # to find the principal axes


def _diffused_relations(encoder: TableEncoder) -> set[str]:
    """Those that lead from the nodes to label back to such nodes, along a path that the model reads."""
    paths = [each.path for each in encoder.routes]
    return {path[0].relation for path in paths if path[0].way == "both" or path[1:] == (path[0].reverse,)}


def diffusion_graph(graph: Graph, encoder: TableEncoder) -> Graph:
    """One kind and one relation, as the diffusion needs."""
    if not graph.is_linked:
        return graph
    kept = _diffused_relations(encoder)
    relations = [each for each in graph.relations if each.name in kept]
    reached = {end for each in relations for end in (each.source, each.target)}
    others = tuple(replace(kind, features=None) for kind in graph.other_kinds if kind.name in reached)
    return merged(graph.replace(relations=relations, other_kinds=others, features=None))


@dataclass(frozen=True, eq=False)
class Points:
    """A node's own components. Where other kinds tell of it too, the principal components of all that."""

    spread: Tensor
    basis: Tensor | None = None
    offset: Tensor | None = None

    @classmethod
    def fit(cls, fit: Fit) -> Self:
        encoder, aggregator, table = fit.inputs.encoder, fit.inputs.aggregator, fit.inputs.table
        diffused = _diffused_relations(encoder)

        def is_new(view: View) -> bool:
            """Whether it tells of other kinds what the diffusion doesn't find by itself."""
            path = encoder.routes[view.path].path
            if view.of == "identities":
                return aggregator.end(path) > 0 and not {step.relation for step in path} <= diffused
            return view.of in ("components", "columns") and aggregator.end(path) > 0

        views = table.views
        across = [view for view in views if view.path >= 0 and is_new(view)]
        if not across:
            return cls(encoder.columns.spread)
        columns = torch.tensor(np.r_[tuple(v.span for v in (views[0], *across))], device=aggregator.device)
        factors = fit.factors[columns]
        rows = table.rows(slice(None, None, 1 + aggregator.graph.num_nodes // _MOST_ROWS))
        axes = principal_axes((rows[:, columns] * factors).cpu().numpy(), fit.options.rank, aggregator.device)
        basis = factors.new_zeros(table.width, len(axes["spread"]))
        basis[columns] = factors[:, None] * axes["basis"]
        return cls(axes["spread"], basis, axes["centre"] @ axes["basis"])

    def __call__(self, table: Table, nodes: int) -> Tensor:
        """For the ``nodes`` of the diffusion's graph. Those of other kinds only pass messages on."""
        own = table.components
        if self.basis is not None and self.offset is not None:
            own = torch.cat([rows @ self.basis - self.offset for rows in table.chunks()])
        return torch.nn.functional.pad(own, (0, 0, 0, nodes - len(own))).contiguous()
