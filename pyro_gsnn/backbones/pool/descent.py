"""Gradient descent for all the fits of a member at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.training.optimiser import adam


@torch.enable_grad()
def descend(
    data: TrainingSet,
    evidence: Callable[[], Tensor],
    weights: list[Tensor],
    biases: list[Tensor],
    rate: float,
    steps: int,
) -> None:
    """Move the tensors to their mode under a standard Normal prior on ``weights``.

    The rate is steady for half of the steps, and then falls to 0.
    ``evidence`` gives (fits, rows, width) for the ``rows`` of the whole fit.
    """
    rows = data.fits[-1].learnt
    counts = torch.stack([~torch.isin(rows, fit.held_out) for fit in data.fits]).float()
    counts /= counts.sum(1, keepdim=True)
    targets, base = data.targets[rows], data.likelihood.base(data.mean)
    groups = [{"params": weights, "weight_decay": 1 / len(rows)}, {"params": biases}]
    for tensor in (*weights, *biases):
        tensor.requires_grad_()
    optimiser = adam(groups, rate)
    for step in range(steps):
        for group in optimiser.param_groups:
            group["lr"] = rate * min(1, 2 * (1 - step / steps))
        optimiser.zero_grad()
        (data.likelihood.loss(evidence(), base, targets) * counts).sum().backward()
        optimiser.step()
    for tensor in (*weights, *biases):
        tensor.requires_grad_(False)
