"""Gradient descent for all the fits of a member at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.training.optimiser import adam

ROW_LENGTH = 3.0
"""Of a member's inputs. Under a standard Normal prior on the weights, that is the usual size of a logit."""


@torch.enable_grad()
def descend(
    data: TrainingSet,
    evidence: Callable[[], Tensor],
    weights: list[Tensor],
    biases: list[Tensor],
    rate: float,
) -> None:
    """Move the tensors to their mode under a standard Normal prior on ``weights``.

    Args:
        evidence: gives (fits, rows, width) for the rows ``data.whole.learnt``. Each fit is scored on its own.
        rate: Adam's. It is steady for half of the steps, and then falls to 0.
    """
    whole = data.whole
    is_learnt = whole.targets.new_tensor(np.stack([np.isin(whole.learnt, fit.learnt) for fit in data.fits]))
    row_weights = is_learnt / is_learnt.sum(1, keepdim=True).clamp_min(1)
    bases = torch.stack([fit.inputs.base for fit in data.fits])[:, None]
    groups = [{"params": weights, "weight_decay": 1 / len(whole.learnt)}, {"params": biases}]
    for tensor in (*weights, *biases):
        tensor.requires_grad_()
    optimiser = adam(groups, rate)
    for step in range(whole.steps):
        for group in optimiser.param_groups:
            group["lr"] = rate * min(1, 2 * (1 - step / whole.steps))
        optimiser.zero_grad()
        losses = whole.inputs.likelihood.loss(evidence(), bases, whole.targets)
        (losses * row_weights).sum().backward()
        optimiser.step()
    for tensor in (*weights, *biases):
        tensor.requires_grad_(False)
