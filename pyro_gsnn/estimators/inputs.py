"""From a user's graph to the one that a model reads, by what was measured at the fit."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.history import History
from pyro_gsnn.features.structural import StructuralFeatures
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.merged import merged
from pyro_gsnn.graph.normalise import mean_weight
from pyro_gsnn.nn.state import arrays_under


@dataclass(frozen=True, eq=False)
class InputTransform:
    """Merges the kinds if the model knows none, takes out the weights' unit, and fills in absent features.

    Attributes:
        edge_unit: the fit's mean edge weight; None in a model of format 1, which takes each graph's own.
        history: makes the features of a graph with times. One that has features already keeps them.
    """

    merges: bool
    edge_unit: float | None
    structural: StructuralFeatures | None
    history: History | None = None

    @classmethod
    def fit(cls, graph: Graph, merges: bool) -> Self:
        if graph.timeline:
            return cls(merges, 1.0, None, History.fit(graph) if graph.features is None else None)
        graph = merged(graph) if merges else graph
        structural = StructuralFeatures.fit(graph) if graph.features is None else None
        return cls(merges, mean_weight(graph.adjacency), structural)

    def __call__(self, graph: Graph) -> Graph:
        """The graph's own nodes stay its first rows."""
        graph = merged(graph) if self.merges else graph
        if (unit := self.edge_unit or mean_weight(graph.adjacency)) != 1:
            scaled = [dataclasses.replace(each, edges=each.edges / unit) for each in graph.relations]
            graph = graph.replace(relations=scaled)
        return self.with_features(graph)

    def with_features(self, graph: Graph) -> Graph:
        if self.history and not (graph.timeline and graph.features is not None):
            return self.history.added_to(graph)
        if graph.timeline and graph.features is None:
            raise InputError(
                "The model was fitted without times, and this graph has them. Fit it with times."
            )
        return self.structural.added_to(graph) if self.structural else graph

    def state(self) -> dict[str, Tensor]:
        arrays = {f"structural.{k}": v for k, v in vars(self.structural).items()} if self.structural else {}
        arrays |= {"edge_unit": np.array(self.edge_unit)} if self.edge_unit else {}
        arrays |= {f"history.{k}": v for k, v in self.history.state().items()} if self.history else {}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor], merges: bool) -> Self:
        structural = arrays_under(state, "structural.")
        unit = float(state["edge_unit"]) if "edge_unit" in state else None
        history = History.from_state(saved) if (saved := arrays_under(state, "history.")) else None
        return cls(merges, unit, StructuralFeatures(**structural) if structural else None, history)
