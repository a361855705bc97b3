"""The executor of the feature plan on a cluster. Its graph has some of the nodes, and none of the edges."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.cluster.partitions import keys_of, places_in
from pyro_gsnn.cluster.passes import Passes, Source
from pyro_gsnn.data.tables.cells import texts
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.signals import Positions, Signal
from pyro_gsnn.features.steps import Path, Step, mean_of_hops
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph import Graph


@dataclass(frozen=True, eq=False)
class ClusterEdges:
    """A graph's ``remote_edges``: one relation without direction.

    Attributes:
        pairs: the number of linked pairs.
        latest_labels: holds the labels that were last averaged. A worker has too few of the training nodes
            to tell which those are.
    """

    passes: Passes
    pairs: int
    mean_weight: float
    latest_labels: list[Source] = field(default_factory=list)

    def in_units_of(self, weight: float) -> Self:
        passes = replace(self.passes, unit=self.passes.unit * weight)
        return replace(self, passes=passes, mean_weight=self.mean_weight / weight)

    def for_a_worker(self) -> Self:
        """It gives the tables that the client last asked for, at any nodes."""
        return replace(self, passes=self.passes.for_a_worker())

    def aggregator(self, graph: Graph, device: torch.device) -> Aggregator:
        partitions, keys = self.passes.partitions, keys_of(texts(graph.ids))
        located = {
            partition: (rows, places_in(partitions.load("keys", partition), keys[rows]))
            for partition, rows in enumerate(partitions.members(keys))
            if len(rows)
        }
        return PartitionedAggregator(graph, device, remote=self, located=located)


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedAggregator(Aggregator):
    """Reads the means that the workers have filed, at the graph's rows.

    Attributes:
        located: by partition, the graph's rows that lie in it, and their places there.
    """

    remote: ClusterEdges
    located: dict[int, tuple[np.ndarray, np.ndarray]]

    has_edges = False

    @property
    def num_nodes(self) -> int:
        return len(self.remote.passes.nodes)

    def steps_from(self, kind: int) -> Iterator[Step]:
        if self.remote.pairs:
            yield from (Step(relation.name, "both") for relation in self.graph.relations)

    def edge_counts(self, step: Step) -> np.ndarray:
        return self._read("degrees", slice(1))[:, 0]

    def hops(self, path: Path, signal: Signal, columns: slice = slice(None)) -> Iterator[Tensor]:
        return self._hops_of(self.remote.passes.source(signal), len(path), columns)

    def label_means(self, path: Path, hops: int, labels: TrainingLabels, returns: bool) -> Tensor:
        """Each fold's labels travel in columns of their own, so a training node can leave out its own."""
        remote, counted = self.remote, labels.counted
        if remote.passes.workers:
            by_fold = counted.new_zeros(len(counted), labels.folds.max(initial=0) + 1, counted.shape[1])
            by_fold[list(range(len(counted))), labels.folds.tolist()] = counted
            keys = torch.from_numpy(self.graph.keys[labels.rows])
            remote.latest_labels[:] = [remote.passes.source(Positions(keys, by_fold.flatten(1)))]
        means = mean_of_hops(self._hops_of(remote.latest_labels[0], len(path), slice(None)), hops)
        means = means.unflatten(1, (-1, counted.shape[1]))
        if returns:
            means[labels.rows.tolist(), labels.folds.tolist()] = 0
        return means.sum(1)

    def _hops_of(self, source: Source, steps: int, columns: slice) -> Iterator[Tensor]:
        for hop in count(0, steps):
            values = self._read(self.remote.passes.filed(source, hop), columns)
            yield torch.from_numpy(values).to(self.device)

    def _read(self, name: str, columns: slice) -> np.ndarray:
        partitions, found = self.remote.passes.partitions, np.empty(0)
        for partition, (rows, places) in self.located.items():
            values = partitions.load(name, partition)[places, columns]
            if not len(found):
                found = np.empty((self.graph.num_nodes, values.shape[1]), values.dtype)
            found[rows] = values
        return found
