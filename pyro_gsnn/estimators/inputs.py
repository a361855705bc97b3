"""From a user's graph to the one that a model reads, by what was measured at the fit."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.compat import cluster_views
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.edge_columns import EdgeColumnFeatures, with_blocks
from pyro_gsnn.features.history import History
from pyro_gsnn.features.structural import StructuralFeatures
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.merged import merged
from pyro_gsnn.graph.normalise import mean_weight
from pyro_gsnn.nn.frozen import flatten, rebuild
from pyro_gsnn.nn.state import arrays_under


@dataclass(frozen=True, eq=False)
class InputTransform:
    """Merges the kinds if the model knows none, takes out the weights' unit, and fills in absent features.

    Attributes:
        edge_unit: the fit's mean edge weight; None in a model of format 1, which takes each graph's own.
        history: makes the features of a graph with times. One that has features already keeps them.
        edge_columns: makes features of the columns of edges.
        surroundings: of a model that release 0.2.0 fitted on a cluster.
    """

    merges: bool
    edge_unit: float | None
    structural: StructuralFeatures | None
    history: History | None = None
    edge_columns: EdgeColumnFeatures = dataclasses.field(default_factory=EdgeColumnFeatures)
    surroundings: cluster_views.Surroundings | None = None

    @classmethod
    def fit(cls, graph: Graph, merges: bool) -> Self:
        if graph.timeline:
            return cls(merges, 1.0, None, History.fit(graph) if graph.features is None else None)
        edge_columns = EdgeColumnFeatures.fit(graph)
        graph = merged(graph) if merges else graph
        structural = StructuralFeatures.fit(graph) if graph.features is None else None
        unit = graph.remote_edges.mean_weight if graph.remote_edges else mean_weight(graph.adjacency)
        return cls(merges, unit, structural, edge_columns=edge_columns)

    def __call__(self, graph: Graph) -> Graph:
        """The graph's own nodes stay its first rows."""
        if self.surroundings:
            return self.surroundings.added_to(graph)
        graph = self.edge_columns.added_to(graph)
        graph = merged(graph) if self.merges else graph
        if (unit := self.edge_unit or mean_weight(graph.adjacency)) != 1:
            scaled = [dataclasses.replace(each, edges=each.edges / unit) for each in graph.relations]
            remote = graph.remote_edges and graph.remote_edges.in_units_of(unit)
            graph = graph.replace(relations=scaled, remote_edges=remote)
        return self.with_features(graph)

    def with_features(self, graph: Graph) -> Graph:
        if self.history and not (graph.timeline and graph.features is not None):
            return self.history.added_to(graph)
        if graph.timeline and graph.features is None:
            raise InputError(
                "The model was fitted without times, and this graph has them. Fit it with times."
            )
        if not self.structural:
            return graph
        own = with_blocks(self.structural.added_to(graph).kinds[0], graph.kinds[0])
        return graph.replace(features=own.features, blocks=own.blocks)

    @property
    def has_only_structure(self) -> bool:
        """Whether it knows nodes by their positions, as neither they nor their edges came with columns."""
        return bool(self.structural and self.structural.has_positions and not self.edge_columns.aggregates)

    def state(self) -> dict[str, Tensor]:
        arrays = {f"structural.{k}": v for k, v in vars(self.structural).items()} if self.structural else {}
        arrays |= {"edge_unit": np.array(self.edge_unit)} if self.edge_unit else {}
        arrays |= {f"history.{k}": v for k, v in self.history.state().items()} if self.history else {}
        arrays |= {"edge_columns": self.edge_columns.state()} if self.edge_columns.aggregates else {}
        views = flatten(self.surroundings, cluster_views.PREFIX) if self.surroundings else {}
        return views | {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor], merges: bool) -> Self:
        structural = arrays_under(state, "structural.")
        unit = float(state["edge_unit"]) if "edge_unit" in state else None
        history = History.from_state(saved) if (saved := arrays_under(state, "history.")) else None
        edge_columns = EdgeColumnFeatures()
        if "edge_columns" in state:
            edge_columns = EdgeColumnFeatures.from_state(state["edge_columns"].numpy())
        surroundings = None
        if arrays_under(state, cluster_views.PREFIX):
            surroundings = rebuild(cluster_views.Surroundings, state, cluster_views.PREFIX)
        positions = StructuralFeatures(**structural) if structural else None
        return cls(merges, unit, positions, history, edge_columns, surroundings)
