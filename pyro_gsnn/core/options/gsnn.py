"""GSNN's options and presets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from pyro_gsnn.core.options.base import ModelOptions, directed_option, flag, option
from pyro_gsnn.errors import InputError

GUIDES = ("relaxed", "enumerated", "mean-field", "point")
PRIORS = ("standard", "learned", "conditional", "mixture", "flow")
_MEMBERS_HOME = "pyro_gsnn.backbones.pool.members"
MEMBERS = {
    "diffusion": f"{_MEMBERS_HOME}.diffusion:DiffusionMember",
    "trees": f"{_MEMBERS_HOME}.trees:ExtraTrees",
    "perceptron": f"{_MEMBERS_HOME}.perceptron:Perceptron",
    "sparse": f"{_MEMBERS_HOME}.sparse:SparseLinear",
    "ridge": f"{_MEMBERS_HOME}.ridge:Ridge",
    "paths": f"{_MEMBERS_HOME}.ridge:PathRidge",
    "propagation": f"{_MEMBERS_HOME}.propagation:Propagation",
    "network": f"{_MEMBERS_HOME}.network:DeepNetwork",
    "boosting": f"{_MEMBERS_HOME}.timed:Boosting",
    "linear": f"{_MEMBERS_HOME}.timed:Linear",
    "forest": f"{_MEMBERS_HOME}.timed:HistoryForest",
}
"""The built-in members of the pool, in the order in which they start. Models are saved under these names."""
TIMED_MEMBERS = ("boosting", "linear")
"""With times, they take the place of the default ones."""
# The regression on all columns gains nothing beside the perceptron's linear term, nor the forest beside
# boosting.
DEFAULT_MEMBERS = tuple(name for name in MEMBERS if name not in ("ridge", "forest", *TIMED_MEMBERS))
PINNABLE = (
    "depth",
    "band",
    "detail",
    "focus",
    "lookalikes",
    "distrust",
    "guard",
    "votes",
    "contrast",
    "shares",
    "clusters",
)

_PAPER = {
    "backbone": "gcn",
    "epochs": 1000,
    "patience": 100,
    "lr": 0.01,
    "weight_decay": 5e-4,
    "unlabelled_weight": 1.0,
    "hidden": 32,
}
# Each preset lists where it differs from the fields' defaults.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": _PAPER,
    "paper-scarce": _PAPER | {"normalise_features": False, "q_dropout": 0.0, "epochs": 200, "patience": 0},
}
_OF_PAPER_BACKBONES = ("latent", "heads", "q_dropout", "p_dropout", "normalise_features")
_OF_DIFFUSION = (
    "rank",
    "hops",
    "node_dropout",
    "hidden_dropout",
    "sharpening",
    "class_prior",
    "pin",
    "batch_size",
)
OF_DIFFUSION_MEMBER = (
    "lr",
    "weight_decay",
    "unlabelled_weight",
    "hops",
    "node_dropout",
    "sharpening",
    "batch_size",
)
_OF_POOL = ("members", "likelihood", "directed")
_IDLE = {"pool": _OF_PAPER_BACKBONES, "diffusion": (*_OF_PAPER_BACKBONES, *_OF_POOL)}


@dataclass(frozen=True, kw_only=True)
class GSNNOptions(ModelOptions):
    """Build these with ``resolve``, which applies the preset under the given values."""

    preset: str = option("default", "The starting values of the other options.", choices=tuple(PRESETS))
    backbone: str = option(
        "pool",
        "The networks. pool weighs several members, diffusion among them; gcn and gat are the paper's.",
        choices=("pool", "diffusion", "gcn", "gat"),
    )
    guide: Any = option("relaxed", f"{', '.join(GUIDES)}, or module:name for your own.")
    guide_arg: Mapping[str, Any] = option({}, "KEY=VALUE for the guide's constructor; may be repeated.")
    prior: Any = option("standard", f"{', '.join(PRIORS)}, or your module:name.")
    prior_arg: Mapping[str, Any] = option({}, "KEY=VALUE for the prior's constructor; may be repeated.")
    objective: str = option(
        "balanced", "Mean terms as released, or the true bound.", choices=("balanced", "elbo")
    )
    epochs: int = option(60, "Most training steps.", low=1)
    patience: int = option(0, "Keep the best epoch, and stop this many after it; 0 keeps the last.", low=0)
    lr: float = option(0.04, "Adam's learning rate.", above=0)
    weight_decay: float = option(0.03, "Coupled weight decay; diffusion divides it by sqrt(labels).", low=0)
    samples: int = option(40, "Draws of z in the prediction (Eq. 11).", low=1, high=100_000)
    label_draws: int = option(1, "Draws of Y_U in a step (Algorithm 1's m).", low=1, high=1000)
    z_draws: int = option(1, "Draws of z for each draw of Y_U (Algorithm 1's n).", low=1, high=1000)
    alpha: float | None = option(None, "Weight of q_net1's supervised term under elbo; 0.1 N / |L|.", above=0)
    unlabelled_weight: float = option(3.0, "Weight of the unlabelled nodes' term.", above=0)
    temperature: float = option(1.0, "Temperature of the relaxed draw of Y_U.", above=0)
    hidden: int = option(64, "Width of the hidden layers.", low=1, high=8192)

    latent: int = option(32, "Size of z (gcn, gat).", low=1, high=8192)
    heads: int = option(4, "Attention heads (gat).", low=1, high=64)
    q_dropout: float = option(0.5, "Dropout on q_net1's hidden layer (gcn, gat).", low=0, below=1)
    p_dropout: float = option(0.9, "Dropout on p_net's input (gcn, gat).", low=0, below=1)
    normalise_features: bool = option(True, "Divide q_net1's input by its row sums (gcn, gat).")

    rank: int = option(
        128, "Principal components of the features that are kept (pool, diffusion).", low=1, high=8192
    )
    hops: int = option(10, "Longest diffusion (pool, diffusion).", low=1, high=64)
    node_dropout: float = option(
        0.5, "Share of nodes that send nothing in a step (pool, diffusion).", low=0, below=1
    )
    hidden_dropout: float = option(0.3, "Dropout on p_net's hidden layer (pool, diffusion).", low=0, below=1)
    sharpening: float = option(
        1.6, "Power to which q_net1 raises p_net's probabilities (pool, diffusion).", above=0
    )
    class_prior: Mapping[str, float] = option(
        {}, "CLASS=SHARE of all nodes, if known; may be repeated (pool, diffusion)."
    )
    pin: tuple[str, ...] = option((), f"Parts of z to hold at the prior's mean: all, {', '.join(PINNABLE)}.")
    batch_size: int | None = option(
        None, "Nodes a step; 0 for all. Unset, size and free memory decide.", low=0
    )

    directed: str = directed_option()
    members: tuple[str, ...] = option(
        DEFAULT_MEMBERS,
        f"The models that z weighs: {', '.join(MEMBERS)}, or module:name for your own (pool). "
        f"With times the default is {' '.join(TIMED_MEMBERS)}.",
    )
    likelihood: Any = option(None, "module:name of your own, in place of the task's (pool).")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "members", _members(self.members))
        object.__setattr__(self, "pin", _pinned(self.pin))
        object.__setattr__(self, "class_prior", _shares(self.class_prior))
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
        self._refuse_idle_options()

    @property
    def _idle(self) -> tuple[str, ...]:
        return _IDLE.get(self.backbone, (*_OF_DIFFUSION, *_OF_POOL))

    @property
    def pins_all(self) -> bool:
        return set(self.pin) >= set(PINNABLE) - {"clusters"}

    def without_effect(self, validated: bool) -> list[str]:
        stated, of_paper = self.stated(), self.backbone in ("gcn", "gat")
        unread = (
            self.guide in ("enumerated", "mean-field") and self.objective == "balanced"
        ) or self.guide == "enumerated"
        causes = {
            "alpha": self.objective != "elbo" and "without --objective elbo",
            "heads": self.backbone == "gcn" and "without --backbone gat",
            "temperature": (unread and f"with --guide {self.guide}")
            or (not of_paper and f"worth the name on the {self.backbone} backbone, whose z hardly reads Y_U"),
        }
        if self.backbone == "pool" and "diffusion" not in self.members:
            causes |= dict.fromkeys(OF_DIFFUSION_MEMBER, "without the diffusion member")
        found = [
            f"{flag(name)} has no effect {cause}."
            for name, cause in causes.items()
            if cause and name in stated
        ]
        return [*found, *super().without_effect(validated)]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name not in self._idle}

    def stated(self) -> dict[str, Any]:
        preset = {} if self.preset == "default" else {"preset": self.preset}
        usual = self.resolve(**preset).backbone
        return self._beyond(preset | ({} if self.backbone == usual else {"backbone": self.backbone}))

    def kept_under(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """A new preset or backbone brings its own settings, and drops those that it has no use for."""
        kept = self.stated()
        chosen = {name: changes[name] for name in ("preset", "backbone") if name in changes}
        if chosen.get("preset", self.preset) != self.preset:
            kept.pop("backbone", None)
        if any(value != getattr(self, name) for name, value in chosen.items()):
            idle = self.resolve(**chosen)._idle
            return {name: value for name, value in kept.items() if name not in idle}
        return kept

    def _refuse_idle_options(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            changed = bool(value) if isinstance(value, Mapping) else value != spec.default
            if changed and spec.name in self._idle and value != "no":
                preset = "paper" if spec.name in _OF_PAPER_BACKBONES else "default"
                raise InputError(
                    f"{flag(spec.name)} has no effect on the {self.backbone} backbone. "
                    f"Leave it out, or use --preset {preset}."
                )

    @classmethod
    def resolve(cls, **given: Any) -> Self:
        """Rates and epochs belong to a backbone, so one from the other family brings its own preset's."""
        preset = PRESETS.get(given.get("preset", "default"), {})
        if "backbone" in given:
            preset = {} if given["backbone"] in ("pool", "diffusion") else preset or _PAPER
        return super().resolve(**(preset | given))


def _pinned(names: Any) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    if unknown := [name for name in names if name not in ("all", *PINNABLE)]:
        raise InputError(f"--pin names {unknown[0]!r}; choose from all, {', '.join(PINNABLE)}.")
    # Clustering is the guide's first guess and no part of z, so "all" leaves it on.
    return tuple(name for name in PINNABLE if name in names or ("all" in names and name != "clusters"))


def member_name(member: str | type) -> str:
    """A built-in member's short name; else ``module:name``."""
    path = member if isinstance(member, str) else f"{member.__module__}:{member.__qualname__}"
    return next((name for name, home in MEMBERS.items() if home == path), path)


def _members(given: Any) -> tuple[str, ...]:
    names = [member_name(each) for each in ([given] if isinstance(given, str | type) else given)]
    own = [name for name in dict.fromkeys(names) if ":" in name]
    if unknown := [name for name in names or ["nothing"] if name not in (*MEMBERS, *own)]:
        raise InputError(
            f"--members names {unknown[0]!r}; choose from {', '.join(MEMBERS)}, or give module:name."
        )
    return (*(name for name in MEMBERS if name in names), *own)


def _shares(stated: Any) -> dict[str, float]:
    if not isinstance(stated, Mapping):
        raise InputError(f"--class-prior is {stated!r}; give CLASS=SHARE pairs, such as fraud=0.05.")
    for name, share in stated.items():
        if isinstance(share, str | bool) or not hasattr(share, "__float__") or not 0 < share < math.inf:
            raise InputError(
                f"--class-prior gives {name!r} the share {share!r}; give a number above 0, such as 0.05."
            )
    return {str(name): float(share) for name, share in stated.items()}
