"""From a graph with training labels to the members' table, at the fit and later."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import Folds, TrainingSet
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.features.table import Table, TableEncoder
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.inference.likelihoods import LIKELIHOODS


@dataclass(frozen=True, eq=False)
class Tabulation:
    """``keys`` and ``folds`` give each training node's fold, which it doesn't hear, by id."""

    task: str
    warp: TargetTransform
    encoder: TableEncoder
    keys: Tensor
    folds: Tensor

    def targets(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Tensor:
        return LIKELIHOODS[self.task].targets(graph.labels[nodes], graph.num_classes, self.warp, device)

    def table(self, walks: Walks) -> Table:
        """For a graph whose training labels are the fit's, or some of them."""
        graph, train = walks.graph, walks.graph.known_split.train
        folds = self.folds.cpu().numpy()[rows_of(self.keys.cpu().numpy(), graph.keys[train])]
        return self.encoder.table(walks, self.targets(graph, train, walks.device), folds)

    def without_routes(self) -> Self:
        return replace(self, encoder=replace(self.encoder, routes=()))


def tabulate(walks: Walks, rank: int, directed: str, seed: int) -> tuple[Tabulation, TrainingSet, Folds]:
    graph, train, device = walks.graph, walks.graph.known_split.train, walks.device
    warp = TargetTransform.fit(graph.labels[train]) if graph.task == "number" else TargetTransform()
    likelihood, folds = LIKELIHOODS[graph.task](), Folds.of(graph, seed)
    targets, numbers = (
        likelihood.targets(graph.labels[train], graph.num_classes, warp, device),
        folds.numbers(train),
    )
    encoder = TableEncoder.fit(walks, targets, numbers, rank, directed)
    keys, by_key = (
        torch.tensor(part, device=device) for part in (graph.keys[train], numbers.astype(np.int8))
    )
    data = TrainingSet.of(graph, encoder.table(walks, targets, numbers), targets, folds, likelihood)
    return Tabulation(graph.task, warp, encoder, keys, by_key), data, folds
