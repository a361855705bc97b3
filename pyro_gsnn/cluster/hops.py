"""The passes over the whole graph: what each node sends, and its mean over walks of each length."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pyro_gsnn.cluster.edges import neighbour_mean
from pyro_gsnn.cluster.nodes import PartitionedNodes
from pyro_gsnn.cluster.partitions import Partitions, folds_of, places_in
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.features.columns import ColumnEncoder

HOPS = 8
FOLDS = 4
"""Each fold's labels travel in columns of their own, so that a training node needn't hear its own fold."""


class Voters(NamedTuple):
    """The training nodes' ``keys`` in rising order, and what each ``sends`` of its label."""

    keys: np.ndarray
    sends: np.ndarray


class Arrived(NamedTuple):
    """For some nodes, at each hop from 0: their ``components`` (hops, nodes, width), ``log_degrees``
    (hops, nodes, 2) and ``votes`` (hops, nodes, folds, sent). ``folds`` has -1 for a node that is no voter.
    """

    components: np.ndarray
    log_degrees: np.ndarray
    votes: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True, eq=False)
class Hops:
    """``blocks`` say how a fit made features of the columns, and ``columns`` makes components of those."""

    nodes: PartitionedNodes
    blocks: list[dict[str, Any]]
    columns: ColumnEncoder | None
    voters: Voters

    @property
    def partitions(self) -> Partitions:
        return self.nodes.partitions

    @property
    def width(self) -> int:
        """Of the components."""
        return len(self.columns.spread) if self.columns else 0

    def walk(self, workers: Workers) -> np.ndarray:
        """Files every hop. Returns the (hops, width) mean components of the nodes that have an edge."""
        count = self.partitions.count
        sums = [workers.map("Encoding the nodes", self._start, count)]
        for hop in range(1, HOPS + 1):
            task = partial(_step, self.partitions, hop)
            sums.append(workers.map(f"Pass {hop} of {HOPS} over the edges", task, count))
        totals = np.sum(sums, axis=1)
        return (totals[:, : self.width] / np.maximum(totals[:, -1:], 1)).astype(np.float32)

    @torch.no_grad()
    def _start(self, partition: int) -> np.ndarray:
        keys, degrees = (self.partitions.load(what, partition) for what in ("keys", "degrees"))
        components = np.zeros((len(keys), self.width), np.float32)
        if self.columns and len(keys):
            features = self.nodes.read(partition, self.blocks, [])[0].features
            assert features is not None
            components = self.columns.embed(features).numpy()
        votes = np.zeros((len(keys), FOLDS, self.voters.sends.shape[1]), np.float32)
        slots = places_in(self.voters.keys, keys)
        rows = np.flatnonzero(slots >= 0)
        votes[rows, folds_of(keys[rows], FOLDS)] = self.voters.sends[slots[rows]]
        flat = votes.reshape(len(keys), FOLDS * votes.shape[2])
        return _file(self.partitions, 0, partition, np.hstack([components, degrees, flat]))

    def arrived(self, partition: int, keys: np.ndarray) -> Arrived:
        """At the partition's nodes with these keys."""
        rows = places_in(self.partitions.load("keys", partition), keys)
        values = np.stack([self.partitions.load(f"hop {hop}", partition)[rows] for hop in range(HOPS + 1)])
        components, log_degrees, votes = np.split(values, [self.width, self.width + 2], axis=2)
        folds = np.where(places_in(self.voters.keys, keys) < 0, -1, folds_of(keys, FOLDS))
        by_fold = votes.reshape(HOPS + 1, len(keys), FOLDS, self.voters.sends.shape[1])
        return Arrived(components, log_degrees, by_fold, folds)


def _step(partitions: Partitions, hop: int, partition: int) -> np.ndarray:
    return _file(partitions, hop, partition, neighbour_mean(partitions, f"hop {hop - 1}", partition))


def _file(partitions: Partitions, hop: int, partition: int, values: np.ndarray) -> np.ndarray:
    """Returns the sum of each column over the nodes that have an edge, and then their number."""
    partitions.save(f"hop {hop}", partition, values)
    linked = partitions.load("degrees", partition)[:, :1] > 0
    return np.append(values.sum(axis=0, dtype=np.float64, where=linked), linked.sum())
