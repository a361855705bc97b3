"""From what arrived at a node to columns that stand for its surroundings, so a model needs no edge."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from pyro_gsnn.cluster.hops import FOLDS, HOPS, Arrived, Hops
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.tables.assembly import side_by_side
from pyro_gsnn.features.evidence import evidence
from pyro_gsnn.graph import Block, Graph
from pyro_gsnn.graph.normalise import unit_length_rows

T = TypeVar("T")

_WIDTH_AT_A_STEP = 64  # components; half as many at two steps, where means are smoother
_ROWS_A_CHUNK = 2048  # all hops of these are in memory at once
_MOST_DRIFT = 0.5
# Hop k weighs depth^k (2.5^k / k!)^band, as in the diffusion's filter.
_DEPTHS, _BANDS = (0.1, 0.3, 0.6, 1.0, 1.5, 2.5, 4.0), (0.0, 0.5, 1.0)


def _filters() -> list[np.ndarray]:
    hops = np.arange(HOPS + 1)
    bell = 2.5**hops / np.array([math.factorial(hop) for hop in hops])
    weights = (depth**hops * bell**band for depth in _DEPTHS for band in _BANDS)
    return [(each / each.sum()).astype(np.float32) for each in weights]


def _mixed(arrived: Arrived, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of the hops' centred components. A node without an edge has its own."""
    mixed = np.tensordot(weights, arrived.components, 1) - weights @ centres
    return np.where(arrived.log_degrees[0, :, :1] > 0, mixed, arrived.components[0] - centres[0])


def _diffused(arrived: Arrived, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows of unit length, so that hubs and leaves are on one scale."""
    return np.asarray(unit_length_rows(_mixed(arrived, centres, weights)))


def _rotated(components: np.ndarray) -> np.ndarray:
    """A model standardises each column, which would blow up the faint components unless all are rotated."""
    return dct(components, norm="ortho", axis=1) if components.size else components


@dataclass(frozen=True, eq=False)
class Views:
    """Attributes:
    centres: (hops, width), the mean components in the fit's graph.
    weights: of each hop in the diffused components.
    length: the usual one of those, before it is made 1.
    rate: the share of the fit's nodes that were training nodes.
    """

    centres: Tensor
    weights: Tensor
    length: float
    rate: float

    @classmethod
    def fit(cls, labelled: Arrived, targets: Tensor, centres: np.ndarray, rate: float) -> Self:
        """The weights are those under which the diffused components say most about the targets."""

        def nats(weights: np.ndarray) -> float:
            rows = _diffused(labelled, centres, weights)
            return evidence(torch.from_numpy(rows), targets).nats if rows.size else 0.0

        weights = max(_filters(), key=nats)
        length = float(np.median(np.linalg.norm(_mixed(labelled, centres, weights), axis=1)))
        return cls(torch.from_numpy(centres), torch.from_numpy(weights), length, rate)

    @property
    def mean_hop(self) -> float:
        return float(self.weights.numpy() @ np.arange(HOPS + 1))

    def is_swamped_by(self, centres: np.ndarray) -> bool:
        """Whether a later graph's means have moved every node about as far as the fit's nodes lay apart."""
        moved = self.weights.numpy() @ (centres - self.centres.numpy())
        return bool(np.linalg.norm(moved) > _MOST_DRIFT * self.length)

    def __call__(self, arrived: Arrived) -> dict[str, np.ndarray]:
        """Each view by its name."""
        components, log_degrees, votes, folds = arrived
        # A walk may lead back, so a voter hears the other folds alone, and louder to make up for its own.
        loudness = np.where(folds[:, None] < 0, 1, (folds[:, None] != np.arange(FOLDS)) * FOLDS / (FOLDS - 1))
        later = (np.einsum("nfs,nf->ns", each, loudness) for each in (votes[2], votes[1:].mean(axis=0)))
        heard = [each / (each[:, -1:] + self.rate / 2) for each in (votes[1].sum(axis=1), *later)]
        diffused = _diffused(arrived, self.centres.numpy(), self.weights.numpy())
        views = {
            "degrees": np.hstack([log_degrees[0], log_degrees[1, :, :1]]),
            "labels nearby": np.hstack(heard),
            "diffused columns": _rotated(diffused),
            "columns one step away": _rotated(components[1, :, :_WIDTH_AT_A_STEP]),
            "columns two steps away": _rotated(components[2, :, : _WIDTH_AT_A_STEP // 2]),
        }
        return {name: view.astype(np.float32) for name, view in views.items() if view.shape[1]}

    def at(self, hops: Hops, partition: int, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Of the partition's nodes with these keys."""
        chunks = np.array_split(keys, 1 + len(keys) // _ROWS_A_CHUNK)
        parts = [self(hops.arrived(partition, chunk)) for chunk in chunks]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def gathered(self, hops: Hops, keys: np.ndarray, workers: Workers) -> dict[str, np.ndarray]:
        """Of the nodes with these keys, wherever they are."""
        parts, order = _from_each(partial(self.at, hops), hops, keys, workers)
        return {name: np.concatenate([part.pop(name) for part in parts])[order] for name in list(parts[0])}


def _ask(task: Callable[[int, np.ndarray], T], keys: list[np.ndarray], partition: int) -> T:
    return task(partition, keys[partition])


def _from_each(
    task: Callable[[int, np.ndarray], T], hops: Hops, keys: np.ndarray, workers: Workers
) -> tuple[list[T], np.ndarray]:
    """Each partition's answer for its share of the keys, and the order that takes their rows to the keys'."""
    members = hops.partitions.members(keys)
    asked = partial(_ask, task, [keys[each] for each in members])
    return workers.map("Gathering surroundings", asked, len(members)), np.argsort(np.concatenate(members))


def arrived_at(hops: Hops, keys: np.ndarray, workers: Workers) -> Arrived:
    """Every hop, so only for a few nodes."""
    parts, order = _from_each(hops.arrived, hops, keys, workers)
    *by_hop, folds = zip(*parts, strict=True)
    components, log_degrees, votes = (np.concatenate(each, axis=1)[:, order] for each in by_hop)
    return Arrived(components, log_degrees, votes, np.concatenate(folds)[order])


def with_views(graph: Graph, views: dict[str, np.ndarray]) -> Graph:
    """Each view becomes a block of columns, after the nodes' own."""
    blocks, start = list(graph.blocks), graph.num_features
    for name, view in views.items():
        blocks.append(Block(name, "view", start, start := start + view.shape[1]))
    own = [] if graph.features is None else [graph.features]
    return graph.replace(features=side_by_side([*own, *views.values()]), blocks=blocks)
