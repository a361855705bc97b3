"""Adam as one fused kernel call a step."""

from collections.abc import Iterable
from typing import Any

import torch


class Adam:
    """The update of ``torch.optim.Adam(fused=True)``, with coupled weight decay.

    Constructing any ``torch.optim`` optimiser imports the compiler stack, which takes longer than a whole
    fit on a small graph. ``params`` are tensors, or groups as in torch: ``{"params": ..., "lr": ...}``.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        given = list(params)
        groups = given if given and isinstance(given[0], dict) else [{"params": given}]
        self.param_groups = [
            {"lr": lr, "weight_decay": weight_decay, **group, "params": list(group["params"])}
            for group in groups
        ]
        self.state = {
            param: (torch.zeros_like(param), torch.zeros_like(param), torch.zeros((), device=param.device))
            for group in self.param_groups
            for param in group["params"]
        }

    def zero_grad(self) -> None:
        for param in self.state:
            param.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            params = [param for param in group["params"] if param.grad is not None]
            if not params:
                continue
            means, squares, steps = map(list, zip(*(self.state[param] for param in params), strict=True))
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                params,
                [param.grad for param in params],
                means,
                squares,
                [],
                steps,
                lr=group["lr"],
                beta1=0.9,
                beta2=0.999,
                weight_decay=group["weight_decay"],
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
