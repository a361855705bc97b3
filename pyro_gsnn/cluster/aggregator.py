"""The executor of the feature plan on a cluster. Its graph has some of the nodes, and none of the edges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.cluster.edges import SHUFFLED
from pyro_gsnn.cluster.partitions import keys_of, places_in
from pyro_gsnn.cluster.passes import Passes, Source, Way, digest_of
from pyro_gsnn.data.tables.cells import texts
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.signals import Degrees, Positions, Signal
from pyro_gsnn.features.steps import Path, Step, mean_of_hops
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph import Graph, Relation


@dataclass(eq=False)
class FiledLabels:
    """The training labels that the client last asked about. A worker has too few of their nodes to tell.

    Each fold's labels travel uncentred, in columns of their own. So a training node can leave out its fold,
    and the fit without a fold reads the other folds' columns, with no pass of its own.

    Attributes:
        source: (nodes, folds * (width + 1)) each training node's targets and a 1, in its fold's columns.
        digests: of each of the source's folds, by its number.
        folds: those that were asked about.
    """

    source: Source | None = None
    digests: dict[int, str] = field(default_factory=dict)
    folds: list[int] = field(default_factory=list)

    def ask(self, keys: np.ndarray, labels: TrainingLabels, passes: Passes) -> None:
        """``keys`` are those of the labels' nodes."""
        counted = pad(labels.targets, (0, 1), value=1).cpu().numpy()
        self.folds = np.unique(labels.folds).tolist()
        digests = {
            fold: digest_of(keys[labels.folds == fold], counted[labels.folds == fold]) for fold in self.folds
        }
        if self.source and digests and digests.items() <= self.digests.items():
            return
        by_fold = np.zeros((len(keys), max(self.folds, default=0) + 1, counted.shape[1]), np.float32)
        by_fold[np.arange(len(keys)), labels.folds] = counted
        signal = Positions(torch.from_numpy(keys), torch.from_numpy(by_fold).flatten(1))
        self.source = passes.source(signal, next(iter(passes.kinds)))
        self.digests = digests


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteRelation(Relation):
    """It has no entries, but says what the workers found of the whole relation."""

    pairs: int
    is_directed: bool

    @property
    def num_edges(self) -> int:
        return self.pairs

    @property
    def directed(self) -> bool:
        return self.is_directed


@dataclass(frozen=True, eq=False)
class ClusterEdges:
    """A graph's ``remote_edges``."""

    passes: Passes
    mean_weight: float
    filed_labels: FiledLabels = field(default_factory=FiledLabels)

    def in_units_of(self, weight: float) -> Self:
        passes = replace(self.passes, unit=self.passes.unit * weight)
        return replace(self, passes=passes, mean_weight=self.mean_weight / weight)

    def for_a_worker(self) -> Self:
        """It gives the tables that the client last asked for, at any nodes."""
        return replace(self, passes=self.passes.for_a_worker())

    def aggregator(self, graph: Graph, device: torch.device) -> Aggregator:
        partitions, keys = self.passes.own.partitions, keys_of(texts(graph.ids))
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
        turned: the relation whose edges are turned round at random, if any.
    """

    remote: ClusterEdges
    located: dict[int, tuple[np.ndarray, np.ndarray]]
    turned: str | None = None

    has_edges = False

    @property
    def num_nodes(self) -> int:
        return self.remote.passes.own.size

    def steps_from(self, kind: int) -> Iterator[Step]:
        name = self.graph.kinds[kind].name
        for each in self.graph.relations:
            if each.num_edges and name in (each.source, each.target):
                yield Step(
                    each.name,
                    "both" if each.source == each.target else "out" if each.source == name else "in",
                )

    def _way(self, step: Step) -> Way:
        name = self._relation(step).name
        is_turned = name == self.turned and step.way != "both"
        return Way(self.remote.passes.relations[name], SHUFFLED * is_turned + step.way)

    def shuffled(self, step: Step) -> Aggregator:
        return replace(self, turned=self._relation(step).name)

    def follows_row_order(self, step: Step) -> bool:
        return self._way(step).relation.follows_row_order

    def edge_counts(self, step: Step) -> np.ndarray:
        return self._at_rows(self.remote.passes.blocks(self._way(step)).degrees, slice(1))[:, 0]

    def return_chance(self, step: Step) -> Tensor:
        passes = self.remote.passes
        return self._read(passes.filed(passes.return_chance(self._way(step), self._way(step.reverse))))

    def hops(self, path: Path, signal: Signal, columns: slice = slice(None)) -> Iterator[Tensor]:
        if isinstance(signal, Degrees):
            return self._hops_of(self.remote.passes.degrees(self._way(signal.step)), path, columns)
        source = self.remote.passes.source(signal, self.graph.kinds[self.end(path)].name)
        return self._hops_of(source, path, columns)

    def label_means(self, path: Path, hops: int, labels: TrainingLabels, returns: bool) -> Tensor:
        filed = self.remote.filed_labels
        if self.remote.passes.workers:
            filed.ask(self.graph.keys[labels.rows], labels, self.remote.passes)
        assert filed.source is not None
        by_fold = mean_of_hops(self._hops_of(filed.source, path, slice(None)), hops)
        by_fold = by_fold.unflatten(1, (-1, labels.targets.shape[1] + 1))
        if returns:
            by_fold[labels.rows.tolist(), labels.folds.tolist()] = 0
        means = by_fold[:, filed.folds].sum(1)
        means[:, :-1] -= means[:, -1:] * labels.centre
        return means

    def _hops_of(self, source: Source, path: Path, columns: slice) -> Iterator[Tensor]:
        """Hop 0 is empty if it lies at another kind, which only serves to take a mean of."""
        ways, passes = tuple(map(self._way, path)), self.remote.passes
        is_elsewhere = bool(path) and self.end(path) > 0
        if is_elsewhere:
            yield torch.empty(0, device=self.device)
        for hop in count(int(is_elsewhere)):
            yield self._read(passes.filed(source, ways * hop), columns)

    def _read(self, name: str, columns: slice = slice(None)) -> Tensor:
        values = self._at_rows(partial(self.remote.passes.files.load, name), columns)
        return torch.from_numpy(values).to(self.device)

    def _at_rows(self, of_partition: Callable[[int], np.ndarray], columns: slice) -> np.ndarray:
        found = np.empty(0)
        for partition, (rows, places) in self.located.items():
            values = of_partition(partition)[places, columns]
            if not len(found):
                found = np.empty((self.graph.num_nodes, values.shape[1]), values.dtype)
            found[rows] = values
        return found
