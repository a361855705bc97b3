"""The options of an attack."""

import math
from dataclasses import dataclass
from fractions import Fraction

from pyro_gsnn.errors import InputError
from pyro_gsnn.options.base import Options, flag, option

METHODS = ("meta-self", "meta-train", "min-max", "random")
_MIN_MAX_ONLY = ("rounds", "weight_steps", "loss_nodes")


@dataclass(frozen=True, kw_only=True)
class AttackOptions(Options):
    """What ``attack`` and the attack command take."""

    method: str = option("meta-self", "How the pairs to flip are chosen.", choices=METHODS)
    budget: float = option(0.05, "Most flipped pairs, as a share of the edges: 0.05 is 5%.", low=0, high=1)
    seed: int = option(0, "Seed of every random choice in the attack.", low=0, below=2**32)
    device: str = option("auto", "auto, cpu, cuda or cuda:N. auto takes a GPU where there is one.")
    rounds: int = option(200, "min-max: ascent steps on the graph.", low=1)
    weight_steps: int = option(1, "min-max: steps on the surrogate in each round; 0 gives PGD.", low=0)
    loss_nodes: str = option(
        "all", "min-max: whose loss is raised; all uses pseudo-labels.", choices=("all", "train")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _MIN_MAX_ONLY if self.method != "min-max" else ():
            if getattr(self, name) != getattr(AttackOptions, name):
                raise InputError(
                    f"{flag(name)} has no effect on {self.method}. Use it with --method min-max."
                )

    def flips(self, num_edges: int) -> int:
        """The budget as a count, rounded down from the decimal as typed: 0.29 of 100 is 29."""
        return math.floor(Fraction(str(self.budget)) * num_edges)

    def steps(self, num_edges: int) -> int:
        """The total that progress counts up to."""
        return self.rounds if self.method == "min-max" else self.flips(num_edges)
