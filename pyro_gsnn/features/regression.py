"""Bayesian ridge regression, whose penalty is inferred."""

import torch
from torch import Tensor

# The logarithm of the penalty, over the rows' mean squared length, has a Normal prior of this spread.
_PENALTY_SPREAD = 2.0


def ridge_weights(rows: Tensor, targets: Tensor) -> Tensor:
    """(columns, width) weights at the posterior mean of the log penalty.

    Args:
        rows, targets: (rows, columns) and (rows, width), both centred.
    """
    size, primal = len(rows), rows.shape[1] < len(rows)
    values, vectors = torch.linalg.eigh((rows.T @ rows if primal else rows @ rows.T).double())
    values = values.clamp_min(1e-9 * float(values[-1]) + 1e-30)
    rotated = vectors.T @ (rows.T @ targets if primal else targets).double()
    explained = rotated.square().sum(1) / (values if primal else 1)
    steps = torch.linspace(-3, 3, 25, dtype=values.dtype, device=values.device)
    penalties = values.sum() / size * (_PENALTY_SPREAD * steps).exp()[:, None]
    total = targets.double().square().sum().clamp_min(1e-12)
    left = (total - (explained * values / (values + penalties)).sum(1)).clamp_min(1e-6 * total)
    outputs = max(int(torch.linalg.matrix_rank(targets.T @ targets, rtol=1e-4)), 1)
    evidence = -outputs / 2 * ((values / penalties).log1p().sum(1) + (size - 1) * left.log())
    penalty = ((evidence - steps.square() / 2).softmax(0) @ penalties.log()).exp()
    solution = (vectors @ (rotated / (values + penalty)[:, None])).float()
    return solution if primal else rows.T @ solution
