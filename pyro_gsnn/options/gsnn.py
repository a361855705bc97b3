"""GSNN's options and presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pyro_gsnn.errors import InputError
from pyro_gsnn.options.base import ModelOptions, option

GUIDES = ("relaxed", "enumerated", "mean-field", "point")
PRIORS = ("standard", "conditional", "mixture", "flow")

# Each preset lists where it differs from the field defaults below, which are the release's standard scenario.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {},
    "paper-scarce": {"normalise_features": False, "q_dropout": 0.0, "epochs": 200, "patience": 0},
}


@dataclass(frozen=True, kw_only=True)
class GSNNOptions(ModelOptions):
    """Build these with ``resolve``, which applies the preset under the given values."""

    preset: str = option("default", "The starting values of the other options.", choices=tuple(PRESETS))
    backbone: str = option("gcn", "The networks of q_net1 and p_net.", choices=("gcn", "gat"))
    guide: Any = option("relaxed", f"{', '.join(GUIDES)}, or module:name for your own.")
    guide_arg: Mapping[str, Any] = option({}, "KEY=VALUE for the guide's constructor; may be repeated.")
    prior: Any = option("standard", f"{', '.join(PRIORS)}, or module:name for your own.")
    prior_arg: Mapping[str, Any] = option({}, "KEY=VALUE for the prior's constructor; may be repeated.")
    objective: str = option(
        "balanced", "Mean terms as released, or the true bound.", choices=("balanced", "elbo")
    )
    epochs: int = option(1000, "Most training steps.", low=1)
    patience: int = option(
        100, "Stop after this many epochs without a better validation score; 0 never.", low=0
    )
    lr: float = option(0.01, "Adam's learning rate.", above=0)
    weight_decay: float = option(5e-4, "Coupled weight decay.", low=0)
    samples: int = option(40, "Draws of z in the prediction (Eq. 11).", low=1, high=100_000)
    label_draws: int = option(1, "Draws of Y_U in a step (Algorithm 1's m).", low=1, high=1000)
    z_draws: int = option(1, "Draws of z for each draw of Y_U (Algorithm 1's n).", low=1, high=1000)
    alpha: float | None = option(None, "Weight of q_net1's supervised term under elbo; 0.1 N / |L|.", above=0)
    temperature: float = option(1.0, "Temperature of the relaxed draw of Y_U.", above=0)
    hidden: int = option(32, "Width of the hidden layers.", low=1, high=8192)
    latent: int = option(32, "Size of z.", low=1, high=8192)
    heads: int = option(4, "Attention heads.", low=1, high=64)
    q_dropout: float = option(0.5, "Dropout on q_net1's hidden layer.", low=0, below=1)
    p_dropout: float = option(0.9, "Dropout on p_net's input.", low=0, below=1)
    normalise_features: bool = option(True, "Divide q_net1's input by its row sums.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind, names in (("guide", GUIDES), ("prior", PRIORS)):
            value = getattr(self, kind)
            if isinstance(value, str) and value not in names and ":" not in value:
                raise InputError(
                    f"--{kind} is {value!r}; choose from {', '.join(names)}, or give module:name."
                )
        if self.guide == "point" and self.prior in ("mixture", "flow"):
            raise InputError(
                f"--guide point can't be used with --prior {self.prior}: a prior of unbounded density would "
                "collapse onto the one point, and the loss would fall for ever. Use standard or conditional."
            )

    @classmethod
    def resolve(cls, **given: Any) -> Self:
        return super().resolve(**(PRESETS.get(given.get("preset", "default"), {}) | given))
