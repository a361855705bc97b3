"""Adam, as every model here uses it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam as update

_PLAIN_AND_FUSED: dict[str, Any] = {"fused": True, "amsgrad": False, "maximize": False}


class Adam:
    """torch's fused update, without ``torch.optim.Optimizer``.

    That class imports the compiler, which takes over a second, and its hooks double a small model's step.
    The ``state`` exists from the start, so a checkpoint can fill it.
    """

    def __init__(self, param_groups: list[dict[str, Any]]) -> None:
        self.param_groups = param_groups
        self.state = {
            weight: (
                torch.zeros_like(weight),
                torch.zeros_like(weight),
                torch.zeros((), device=weight.device),
            )
            for group in param_groups
            for weight in group["params"]
        }

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                means, squares, steps = map(list, zip(*(self.state[each] for each in weights), strict=True))
                settings = {name: group[name] for name in ("lr", "weight_decay", "eps")}
                settings["beta1"], settings["beta2"] = group["betas"]
                gradients = [weight.grad for weight in weights]
                update(weights, gradients, means, squares, [], steps, **settings, **_PLAIN_AND_FUSED)


def adam(params: Iterable[Any], lr: float, weight_decay: float = 0.0, **settings: Any) -> Adam:
    """For weights, or for groups of them as torch takes those. The weight decay is coupled."""
    given = list(params)
    groups = given if isinstance(given[0], dict) else [{"params": given}]
    usual = {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.999), "eps": 1e-8} | settings
    return Adam([usual | group | {"params": list(group["params"])} for group in groups])


def moments_of(optimiser: Adam, prefix: str = "adam") -> dict[str, Tensor]:
    """The live tensors of its state."""
    moments = [tensor for of_one in optimiser.state.values() for tensor in of_one]
    return {f"{prefix}.{at}": moment for at, moment in enumerate(moments)}
