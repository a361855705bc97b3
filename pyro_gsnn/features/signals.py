"""What is averaged along the edges, stated so that a process with only some nodes can make their values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from torch import Tensor

from pyro_gsnn.features.columns import ColumnEncoder
from pyro_gsnn.features.steps import Step
from pyro_gsnn.graph import Features


@dataclass(frozen=True, eq=False)
class Encoded:
    """The nodes' features as components, or as plain columns.

    Attributes:
        values: (nodes, width) those of the nodes at hand.
    """

    encoder: ColumnEncoder
    name: Literal["components", "columns"]
    values: Tensor

    @classmethod
    def of(cls, encoder: ColumnEncoder, name: Literal["components", "columns"], features: Features) -> Self:
        encode = encoder.embed if name == "components" else encoder.standardised
        return cls(encoder, name, encode(features))

    @property
    def width(self) -> int:
        return self.values.shape[1]


class Own(NamedTuple):
    """Both encodings of one kind's features."""

    components: Encoded
    plain: Encoded


@dataclass(frozen=True)
class Degrees:
    """Two columns: the logarithms of a node's number of edges along ``step``, and of their total weight."""

    step: Step


@dataclass(frozen=True, eq=False)
class Positions:
    """(keys, width) ``values`` for the nodes whose ids have these ``keys``; 0 for any other node."""

    keys: Tensor
    values: Tensor


Signal = Encoded | Degrees | Positions
