"""The edges of a graph, and the tables of a database, that no one process holds. cluster/ has them."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np


class RemoteEdges(Protocol):
    """Where the edges lie, if a ``Graph`` has only some of the nodes and a relation without entries."""

    @property
    def mean_weight(self) -> float:
        """Over all edges; 1 if there is none."""

    def in_units_of(self, weight: float) -> Self:
        """The same edges, with their weights divided by this one."""

    def aggregator(self, graph: Any, device: Any) -> Any:
        """An ``Aggregator`` that takes means over the whole graph, and gives them at ``graph``'s rows."""


class RemoteTable(Protocol):
    """All the rows of a ``DatabaseTable`` that holds only a sample of them."""

    @property
    def size(self) -> int: ...

    @property
    def period(self) -> np.ndarray:
        """The first time and the last; empty if no row has one."""

    @property
    def digest(self) -> bytes:
        """A hash of the rows."""

    def count_known(self, time: np.datetime64) -> int: ...

    def sample_known(self, time: np.datetime64, most: int) -> Any:
        """As ``DatabaseTable.sample_known``."""


class RemoteDatabase(Protocol):
    """Runs the functions of these names where the rows lie, on one part of the database at a time."""

    def node_rows(self, database: Any, table: str, path: Sequence[str], column: Any) -> Sequence[Any]:
        """Of data/database/link_paths.py."""

    def across_latest(
        self, database: Any, steps: Any, rows: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of features/history/joins.py."""

    def reduce_joined(self, database: Any, anchors: Any, specs: Any) -> Iterator[tuple[int, np.ndarray]]:
        """Of features/history/aggregate.py."""
