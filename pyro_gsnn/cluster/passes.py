"""The workers' passes over the whole graph: a signal at every node, and its mean over walks of each length.

Each hop is filed under a digest of its signal, so it is made once, however many fits and tables read it.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch

from pyro_gsnn.cluster.edges import neighbour_mean
from pyro_gsnn.cluster.nodes import PartitionedNodes
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.features.columns import ColumnEncoder
from pyro_gsnn.features.signals import Degrees, Encoded, Positions, Signal
from pyro_gsnn.features.structural import degree_feature
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.nn.frozen import flatten, rebuild


@dataclass(frozen=True, eq=False)
class Source:
    """A signal as the workers get it. ``at(partition)`` gives its (nodes, width) values there."""

    name: str
    at: Callable[[int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Passes:
    """Makes and files hops.

    Attributes:
        blocks: how the fit made features of the nodes' columns.
        workers: None in a worker's own copy, which only reads what the client has had filed.
        unit: what the edges' weights are divided by.
    """

    nodes: PartitionedNodes
    blocks: list[dict[str, Any]]
    workers: Workers | None
    unit: float = 1.0
    _filed: set[str] = field(default_factory=set)

    @property
    def partitions(self) -> Partitions:
        return self.nodes.partitions

    def for_a_worker(self) -> Self:
        return replace(self, workers=None)

    def source(self, signal: Signal) -> Source:
        if isinstance(signal, Degrees):
            return Source(f"degrees in {self.unit!r}", partial(_degrees, self.partitions, self.unit))
        if isinstance(signal, Positions):
            keys, values = signal.keys.cpu().numpy(), signal.values.float().cpu().numpy()
            return Source(digest_of(keys, values), partial(_by_key, self.partitions, keys, values))
        state = {name: tensor.cpu() for name, tensor in flatten(signal.encoder).items()}
        name = f"{signal.name} {digest_of(*(tensor.numpy() for tensor in state.values()))}"
        encoder = rebuild(ColumnEncoder, state)
        return Source(name, partial(_encoded, self.nodes, self.blocks, encoder, signal.name, signal.width))

    def filed(self, source: Source, hop: int) -> str:
        """The name of the partitions' arrays that hold the mean over ``hop`` steps."""
        name = f"{source.name}, hop {hop}"
        if self.workers and name not in self._filed:
            values = (
                partial(neighbour_mean, self.partitions, self.filed(source, hop - 1)) if hop else source.at
            )
            title = f"Pass {len(self._filed) + 1} over the graph"
            self.workers.map(title, partial(_file, self.partitions, name, values), self.partitions.count)
            self._filed.add(name)
        return name


def digest_of(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:32]


def _file(partitions: Partitions, name: str, values: Callable[[int], np.ndarray], partition: int) -> None:
    partitions.save(name, partition, np.ascontiguousarray(values(partition), np.float32))


def _degrees(partitions: Partitions, unit: float, partition: int) -> np.ndarray:
    return np.log1p(partitions.load("degrees", partition) / [1, unit])


def _by_key(partitions: Partitions, keys: np.ndarray, values: np.ndarray, partition: int) -> np.ndarray:
    places = rows_of(keys, partitions.load("id keys", partition))
    found = np.zeros((len(places), values.shape[1]), np.float32)
    found[places >= 0] = values[places[places >= 0]]
    return found


@torch.no_grad()
def _encoded(
    nodes: PartitionedNodes,
    blocks: list[dict[str, Any]],
    encoder: ColumnEncoder,
    name: Literal["components", "columns"],
    width: int,
    partition: int,
) -> np.ndarray:
    edge_counts = nodes.partitions.load("degrees", partition)[:, 0]
    if not len(edge_counts):
        return np.empty((0, width))
    features = nodes.read(partition, blocks, [])[0].features if blocks else None
    return Encoded.of(
        encoder, name, degree_feature(edge_counts) if features is None else features
    ).values.numpy()
