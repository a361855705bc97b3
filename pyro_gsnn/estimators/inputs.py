"""From a user's graph to the one that a model reads, by what was measured at the fit."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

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
    """

    merges: bool
    edge_unit: float | None
    structural: StructuralFeatures | None

    @classmethod
    def fit(cls, graph: Graph, merges: bool) -> Self:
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
        return self.structural.added_to(graph) if self.structural else graph

    def state(self) -> dict[str, Tensor]:
        arrays = {f"structural.{k}": v for k, v in vars(self.structural).items()} if self.structural else {}
        arrays |= {"edge_unit": np.array(self.edge_unit)} if self.edge_unit else {}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor], merges: bool) -> Self:
        structural = arrays_under(state, "structural.")
        unit = float(state["edge_unit"]) if "edge_unit" in state else None
        return cls(merges, unit, StructuralFeatures(**structural) if structural else None)
