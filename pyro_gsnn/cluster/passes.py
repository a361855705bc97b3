"""The workers' passes over the whole graph: a signal at every node, and its mean over walks of each length.

Each hop is filed under a digest of its signal, so it is made once, however many fits and tables read it.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch

from pyro_gsnn.cluster.blocks import Blocks
from pyro_gsnn.cluster.edges import PartitionedRelation
from pyro_gsnn.cluster.nodes import PartitionedNodes
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.features.columns import ColumnEncoder
from pyro_gsnn.features.signals import Encoded, Positions
from pyro_gsnn.features.structural import degree_feature
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.nn.frozen import flatten, rebuild


@dataclass(frozen=True, eq=False)
class Source:
    """A signal as the workers get it. ``at(partition)`` gives its (nodes, width) values there."""

    name: str
    at: Callable[[int], np.ndarray]


class Way(NamedTuple):
    """A ``Step`` as the workers know it. ``way`` may also be one of the ``SHUFFLED``."""

    relation: PartitionedRelation
    way: str

    @property
    def name(self) -> str:
        return f"{self.relation.name.name!r} {self.way}"


@dataclass(frozen=True, eq=False)
class PartitionedKind:
    """Attributes:
    nodes: None for a kind without a table.
    blocks: how the fit made features of the table's columns.
    """

    partitions: Partitions
    size: int
    nodes: PartitionedNodes | None
    blocks: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Passes:
    """Makes and files hops.

    Attributes:
        kinds: by name, the one to label first.
        relations: by name.
        files: where the hops are filed.
        workers: None in a worker's own copy, which only reads what the client has had filed.
        unit: what the edges' weights are divided by.
    """

    kinds: Mapping[str, PartitionedKind]
    relations: Mapping[str, PartitionedRelation]
    files: Partitions
    workers: Workers | None
    unit: float = 1.0
    _filed: set[str] = field(default_factory=set)

    @property
    def own(self) -> PartitionedKind:
        """The kind to label."""
        return next(iter(self.kinds.values()))

    def for_a_worker(self) -> Self:
        return replace(self, workers=None)

    def blocks(self, way: Way) -> Blocks:
        return way.relation.blocks(way.way, self.workers)

    def own_blocks(self) -> list[Blocks]:
        """Of each relation of the kind to label, as ``Aggregator.steps_from`` takes it."""
        kind = next(iter(self.kinds))
        return [
            each.blocks("both" if each.is_within else "out" if each.name.source == kind else "in")
            for each in self.relations.values()
            if kind in (each.name.source, each.name.target)
        ]

    def degrees(self, way: Way) -> Source:
        return Source(
            f"degrees of {way.name} in {self.unit!r}", partial(_degrees, self.blocks(way), self.unit)
        )

    def source(self, signal: Encoded | Positions, kind: str) -> Source:
        """A signal at the nodes of this kind."""
        nodes = self.kinds[kind]
        if isinstance(signal, Positions):
            keys, values = signal.keys.cpu().numpy(), signal.values.float().cpu().numpy()
            name = f"{kind!r} {digest_of(keys, values)}"
            return Source(name, partial(_by_key, nodes.partitions, keys, values))
        state = {name: tensor.cpu() for name, tensor in flatten(signal.encoder).items()}
        name = f"{kind!r} {signal.name} {digest_of(*(tensor.numpy() for tensor in state.values()))}"
        encoder = rebuild(ColumnEncoder, state)
        return Source(name, partial(_encoded, nodes, self.own_blocks(), encoder, signal.name, signal.width))

    def filed(self, source: Source, path: Sequence[Way] = ()) -> str:
        """The name of the ``files`` that hold the source's mean along the path."""
        name = hashlib.sha256(repr([source.name, *(way.name for way in path)]).encode()).hexdigest()
        if self.workers and name not in self._filed:
            values = source.at
            if path:
                values = partial(self.blocks(path[0]).mean, self.files, self.filed(source, path[1:]))
            title = f"Pass {len(self._filed) + 1} over the graph"
            self.workers.map(title, partial(_file, self.files, name, values), self.files.count)
            self._filed.add(name)
        return name

    def return_chance(self, there: Way, back: Way) -> Source:
        """An edge's share of its far end's weight is its share of the near end's, times the ratio of both."""
        inverse = self.filed(
            Source(f"1 / weight of {back.name}", partial(_inverse_weights, self.blocks(back)))
        )
        return Source(
            f"return along {there.name}", partial(_returning, self.blocks(there), self.files, inverse)
        )


def digest_of(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:32]


def _file(partitions: Partitions, name: str, values: Callable[[int], np.ndarray], partition: int) -> None:
    partitions.save(name, partition, np.ascontiguousarray(values(partition), np.float32))


def _degrees(blocks: Blocks, unit: float, partition: int) -> np.ndarray:
    return np.log1p(blocks.degrees(partition) / [1, unit])


def _inverse_weights(blocks: Blocks, partition: int) -> np.ndarray:
    weights = blocks.degrees(partition)[:, 1:]
    return np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0)


def _returning(blocks: Blocks, files: Partitions, inverse: str, partition: int) -> np.ndarray:
    return blocks.degrees(partition)[:, 1:] * blocks.mean(files, inverse, partition, power=2)


def total_edge_counts(kind: PartitionedKind, steps: Sequence[Blocks], partition: int) -> np.ndarray:
    """(nodes,) over these steps from the kind."""
    none = np.zeros(len(kind.partitions.load("keys", partition)))
    return sum((each.degrees(partition)[:, 0] for each in steps), none)


def _by_key(partitions: Partitions, keys: np.ndarray, values: np.ndarray, partition: int) -> np.ndarray:
    places = rows_of(keys, partitions.load("id keys", partition))
    found = np.zeros((len(places), values.shape[1]), np.float32)
    found[places >= 0] = values[places[places >= 0]]
    return found


@torch.no_grad()
def _encoded(
    kind: PartitionedKind,
    own_steps: Sequence[Blocks],
    encoder: ColumnEncoder,
    name: Literal["components", "columns"],
    width: int,
    partition: int,
) -> np.ndarray:
    """Only the kind to label is encoded without features: by its degree along ``own_steps``."""
    if not len(kind.partitions.load("keys", partition)):
        return np.empty((0, width))
    features = kind.nodes.read(partition, kind.blocks, [])[0].features if kind.nodes and kind.blocks else None
    if features is None:
        features = degree_feature(total_edge_counts(kind, own_steps, partition))
    return Encoded.of(encoder, name, features).values.numpy()
