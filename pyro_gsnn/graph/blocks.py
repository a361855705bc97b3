"""Where columns of features came from."""

from dataclasses import dataclass
from typing import Literal

from pyro_gsnn.graph.matrices import Features


@dataclass(frozen=True)
class Block:
    """Adjacent feature columns with one origin, which a model scales and weighs together.

    Attributes:
        name: the user's column, or what the block is called when it spans several.
        kind: "edges" are aggregates of the columns of its edges, which a model adds.
        names: the user's own word for each feature: a column's name, a category or a word. None if unnamed.
    """

    name: str
    kind: Literal["numbers", "categories", "text", "matrix", "structure", "edges"]
    start: int
    stop: int
    names: tuple[str, ...] | None = None


def blocks_of(features: Features | None, blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    """Features that no reader described are one matrix."""
    return () if features is None else blocks or (Block("features", "matrix", 0, features.shape[1]),)
