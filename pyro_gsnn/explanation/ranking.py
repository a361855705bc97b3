"""The reasons of many nodes as arrays, and how the strongest are picked."""

from dataclasses import dataclass, replace

import numpy as np

from pyro_gsnn.explanation.reasons import Reason

WEAKEST = 0.01
"""Of a node's strongest effect; anything less is left out."""


def strongest(nodes: np.ndarray, sizes: np.ndarray, most: int) -> np.ndarray:
    """The positions of each node's ``most`` largest sizes, by node and then by falling size."""
    # The bits of a positive float sort as it does, and one sort of whole numbers is quicker than two.
    bits = sizes.astype(np.float32).view(np.int32)
    order = np.argsort((nodes.astype(np.int64) << 32) - bits, kind="stable")
    counts = np.bincount(nodes)
    first = np.repeat(counts.cumsum() - counts, counts)
    is_early = np.arange(len(order)) - first < most
    return order[is_early & (sizes[order] > WEAKEST * sizes[order[first]])]


@dataclass(frozen=True, eq=False)
class ReasonTable:
    """A row for each reason of each node, by node and with the strongest first.

    Attributes:
        distinct: the reasons, without their effects. Many nodes share one.
        nodes: (rows,) positions among the explained nodes.
        places: (rows,) positions in ``distinct``.
        effects: (rows,).
    """

    distinct: list[Reason]
    nodes: np.ndarray
    places: np.ndarray
    effects: np.ndarray

    def by_node(self, count: int) -> list[list[Reason]]:
        """The reasons of each of the ``count`` explained nodes."""
        found: list[list[Reason]] = [[] for _ in range(count)]
        for node, place, effect in zip(self.nodes, self.places, self.effects.tolist(), strict=True):
            found[node].append(replace(self.distinct[place], effect=effect))
        return found
