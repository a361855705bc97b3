"""The edges of a graph that no one process holds."""

from typing import Any, Protocol, Self


class RemoteEdges(Protocol):
    """Where the edges lie, if a ``Graph`` has only some of the nodes and a relation without entries."""

    @property
    def mean_weight(self) -> float:
        """Over all edges; 1 if there is none."""

    def in_units_of(self, weight: float) -> Self:
        """The same edges, with their weights divided by this one."""

    def aggregator(self, graph: Any, device: Any) -> Any:
        """An ``Aggregator`` that takes means over the whole graph, and gives them at ``graph``'s rows."""
