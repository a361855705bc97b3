"""Adam, as every model here uses it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def adam(params: Iterable[Any], lr: float, weight_decay: float = 0.0, **settings: Any) -> torch.optim.Adam:
    """Fused, with coupled weight decay. Its state exists from the start, so a checkpoint can fill it."""
    optimiser = torch.optim.Adam(params, lr, weight_decay=weight_decay, fused=True, **settings)
    for weight in (weight for group in optimiser.param_groups for weight in group["params"]):
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimiser.state[weight] = moments | {"step": torch.zeros((), device=weight.device)}
    return optimiser


def moments_of(optimiser: torch.optim.Optimizer, prefix: str = "adam") -> dict[str, Tensor]:
    """The live tensors of its state."""
    moments = [tensor for of_one in optimiser.state.values() for tensor in of_one.values()]
    return {f"{prefix}.{at}": moment for at, moment in enumerate(moments)}
