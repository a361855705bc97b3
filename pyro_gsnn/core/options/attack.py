"""The options of an attack."""

import math
from dataclasses import dataclass
from fractions import Fraction

from pyro_gsnn.core.options.base import Options, flag, option
from pyro_gsnn.errors import InputError

METHODS = ("meta-self", "meta-train", "min-max", "random")
_TAKEN_BY = {"inner_steps": ("meta-self", "meta-train")} | dict.fromkeys(
    ("rounds", "weight_steps", "weight_decay", "loss_nodes"), ("min-max",)
)


@dataclass(frozen=True, kw_only=True)
class AttackOptions(Options):
    """What ``attack`` and the attack command take."""

    method: str = option("meta-self", "How the pairs to flip are chosen.", choices=METHODS)
    budget: float = option(0.05, "Most flipped pairs, as a share of the edges: 0.05 is 5%.", low=0, high=1)
    seed: int = option(0, "Seed of every random choice in the attack.", low=0, below=2**32)
    device: str = option("auto", "auto, cpu, cuda or cuda:N. auto takes a GPU where there is one.")
    inner_steps: int | None = option(
        None,
        "meta: the surrogate's training steps; 100 for meta-self, 20 for meta-train.",
        low=1,
        high=10_000,
    )
    rounds: int = option(200, "min-max: ascent steps on the graph.", low=1)
    weight_steps: int = option(1, "min-max: steps on the surrogate in each round; 0 gives PGD.", low=0)
    weight_decay: float = option(0.01, "min-max: the surrogate's coupled weight decay.", low=0)
    loss_nodes: str = option(
        "train", "min-max: whose loss is raised; all uses pseudo-labels.", choices=("train", "all")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, methods in _TAKEN_BY.items():
            if self.method not in methods and getattr(self, name) != getattr(AttackOptions, name):
                raise InputError(f"{flag(name)} is for --method {' or '.join(methods)} only. Leave it out.")

    def flips(self, num_edges: int) -> int:
        """The budget as a count, rounded down from the decimal as typed: 0.29 of 100 is 29."""
        return math.floor(Fraction(str(self.budget)) * num_edges)

    def steps(self, num_edges: int) -> int:
        """The total that progress counts up to."""
        return self.rounds if self.method == "min-max" else self.flips(num_edges)
