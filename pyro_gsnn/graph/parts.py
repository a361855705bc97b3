"""What a graph knows beyond one matrix of edges and one of features: relations and kinds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.blocks import Block, blocks_of
from pyro_gsnn.graph.events import Events
from pyro_gsnn.graph.keys import id_keys
from pyro_gsnn.graph.matrices import Features, checked_edges, checked_features, undirected

NODE = "node"
"""The kind of every node of a graph that has one kind."""


@dataclass(frozen=True, eq=False)
class Relation:
    """Edges of one type, as they were given: from the rows (kind ``source``) to the columns (``target``).

    Attributes:
        events: the rows that the edges were made of, if they have columns of their own.
    """

    name: str
    edges: sp.csr_array
    source: str = NODE
    target: str = NODE
    events: Events | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "edges", checked_edges(self.edges, self.source == self.target))
        if self.events is not None and self.events.shape != self.edges.shape:
            raise InputError(
                f"The relation {self.name!r} has shape {self.edges.shape}, its events {self.events.shape}."
            )

    @classmethod
    def from_events(cls, name: str, events: Events, source: str = NODE, target: str = NODE) -> Self:
        """The relation of these rows, from the kind ``source`` to ``target``. See ``Events.matrix``."""
        return cls(name, events.matrix(), source, target, None if events.features is None else events)

    @cached_property
    def symmetric(self) -> sp.csr_array:
        """Within one kind, the edges without their direction."""
        return undirected(self.edges)

    @property
    def num_edges(self) -> int:
        """Distinct linked pairs, whatever their direction."""
        return self.symmetric.nnz // 2 if self.source == self.target else self.edges.nnz

    @property
    def directed(self) -> bool:
        """Whether it stays within one kind, and differs from its reverse."""
        return self.source == self.target and self.symmetric is not self.edges


@dataclass(frozen=True, eq=False)
class Kind:
    """The nodes of one kind, with their own ids and features. ``node_ids`` of None means row numbers."""

    name: str
    size: int
    features: Features | None = None
    blocks: tuple[Block, ...] = ()
    node_ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", checked_features(self.features, self.size))
        object.__setattr__(self, "blocks", blocks_of(self.features, tuple(self.blocks)))

    @property
    def ids(self) -> np.ndarray:
        """Every node's id as text."""
        return np.arange(self.size).astype(str).astype(object) if self.node_ids is None else self.node_ids

    def ids_at(self, rows: np.ndarray) -> list[str]:
        """Without making text of every row number."""
        return (rows.astype(str) if self.node_ids is None else self.node_ids[rows]).tolist()

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each node's id."""
        return id_keys(self.node_ids, self.size)
