"""From a graph with training labels to what the members read, at the fit and later."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.folds import Folds
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.table import Table, TableEncoder
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.graph.rows import HOST
from pyro_gsnn.inference.likelihoods import LIKELIHOODS, Likelihood


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that a member may read, of the fit's graph or of a later one.

    Attributes:
        aggregator: takes means along the graph's relations.
        encoder: says which paths and columns the table has.
        table: a row for each node to label: its own columns, and aggregates along each path.
        likelihood: the task's.
    """

    aggregator: Aggregator
    encoder: TableEncoder
    table: Table
    likelihood: Likelihood

    @property
    def graph(self) -> Graph:
        """Its training labels are those that the member learns, or learnt, from."""
        return self.aggregator.graph

    @property
    def device(self) -> torch.device:
        return self.aggregator.device

    @property
    def mean(self) -> Tensor:
        """(width,) the mean training target."""
        return self.encoder.centre

    @property
    def base(self) -> Tensor:
        """(width,) what evidence is added to: for classes, the logarithms of their training shares."""
        return self.likelihood.base(self.mean)

    def evidence_of(self, estimates: Tensor) -> Tensor:
        """Evidence from (rows, width) estimates of the targets, such as probabilities."""
        return self.likelihood.evidence(estimates, self.mean)


@dataclass(frozen=True, eq=False)
class Tabulation:
    """The choices that all fits share: the scale of a number, the columns and the paths.

    Attributes:
        keys, folds: (labels,) the hash of each training node's id, and its part of ``Folds.all``.
    """

    task: str
    warp: TargetTransform
    encoder: TableEncoder
    keys: Tensor
    folds: Tensor

    @classmethod
    def fit(cls, aggregator: Aggregator, folds: Folds, rank: int, directed: str) -> Self:
        """``rank`` and ``directed`` are the options of those names."""
        graph, device = aggregator.graph, aggregator.device
        train = graph.known_split.train
        transform = TargetTransform.fit(graph.labels[train]) if graph.task == "number" else TargetTransform()
        targets = LIKELIHOODS[graph.task].targets(graph.labels[train], graph.num_classes, transform, device)
        numbers = folds.numbers(train)
        encoder = TableEncoder.fit(aggregator, targets, numbers, rank, directed)
        keys = torch.tensor(graph.keys[train], device=HOST)
        return cls(graph.task, transform, encoder, keys, torch.tensor(numbers.astype(np.int8), device=HOST))

    def targets(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Tensor:
        """(nodes, width) their labels as numbers."""
        return LIKELIHOODS[self.task].targets(graph.labels[nodes], graph.num_classes, self.warp, device)

    def inputs(self, aggregator: Aggregator) -> Inputs:
        """For a graph whose training labels are the fit's, or some of them."""
        return self.inputs_of_fits(aggregator, [])[0]

    def inputs_of_fits(self, aggregator: Aggregator, subsets: list[np.ndarray]) -> list[Inputs]:
        """With all training labels, and then as they would be if only each subset of the nodes had labels."""
        whole = _with_labels_of(aggregator, aggregator.graph.known_split.train)
        aggregators = [whole, *(_with_labels_of(whole, nodes) for nodes in subsets)]
        labels = list(map(self._training_labels, aggregators))
        encoders = [self.encoder] + [
            replace(self.encoder, centre=targets.mean(0), rate=len(targets) / whole.num_nodes)
            for targets, _ in labels[1:]
        ]
        fits = [
            partial(encoder.training_labels, each.graph, *of_fit)
            for encoder, each, of_fit in zip(encoders, aggregators, labels, strict=True)
        ]
        tables, likelihood = self.encoder.tables(whole, fits), LIKELIHOODS[self.task]()
        return [Inputs(*parts, likelihood) for parts in zip(aggregators, encoders, tables, strict=True)]

    def without_paths(self) -> Self:
        """Reading a node's own columns alone."""
        return replace(self, encoder=replace(self.encoder, routes=()))

    def _training_labels(self, aggregator: Aggregator) -> tuple[Tensor, np.ndarray]:
        graph = aggregator.graph
        train = graph.known_split.train
        places = rows_of(self.keys.cpu().numpy(), graph.keys[train])
        return self.targets(graph, train, aggregator.device), self.folds.cpu().numpy()[places]


def _with_labels_of(aggregator: Aggregator, nodes: np.ndarray) -> Aggregator:
    """Every other label is erased, so no member can read one by mistake."""
    graph = aggregator.graph
    return aggregator.relabelled(graph.replace(labels=only_at(graph.labels, nodes), split=Split(nodes)))
