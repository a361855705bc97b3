"""What comes of applying a linear operator again and again: a power series, and the leading eigenvectors."""

from collections.abc import Callable

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]
"""Multiplies (size, columns) values by a square matrix."""


def power_series(operator: Operator, values: Tensor, weights: Tensor) -> Tensor:
    """The sum of ``weights[k]`` M^k ``values``, by Horner's rule. The operator may overwrite its argument."""
    total = values * weights[-1]
    for weight in weights.flip(0)[1:]:
        total = operator(total).addcmul_(values, weight)
    return total


def leading_subspace(operator: Operator, basis: Tensor, steps: int) -> Tensor:
    """An orthonormal (size, columns) basis near the leading eigenvectors (Halko et al. 2011).

    Args:
        basis: (size, columns) random values to start from.
    """
    for _ in range(steps):
        basis = torch.linalg.qr(operator(basis)).Q
    return basis
