"""Ridge regression: at a given penalty, and the marginal likelihood from which a penalty is inferred."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

# The logarithm of the penalty, over the rows' mean squared length, has a Normal prior of this spread.
_PENALTY_SPREAD = 2.0


def _is_tall(rows: Tensor) -> bool:
    return rows.shape[-1] < rows.shape[-2]


def _smaller_gram(rows: Tensor) -> Tensor:
    """X^T X or X X^T. Their eigenvalues are the same, but for zeros."""
    return rows.mT @ rows if _is_tall(rows) else rows @ rows.mT


def solve_ridge(rows: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """(..., columns, width) weights, from (..., rows, columns) rows and (..., rows, width) targets."""
    gram = _smaller_gram(rows)
    gram.diagonal(dim1=-2, dim2=-1).add_(penalty)
    if _is_tall(rows):
        return torch.linalg.solve(gram, rows.mT @ targets)
    return rows.mT @ torch.linalg.solve(gram, targets)


def leverages(rows: Tensor, penalty: float) -> Tensor:
    """(rows,) the weight of each row's own target in its fitted value."""
    gram = rows.T @ rows
    gram.diagonal().add_(penalty)
    return (rows @ torch.linalg.inv(gram)).mul_(rows).sum(1)


@dataclass(frozen=True, eq=False)
class RidgeSpectrum:
    """A regression in the eigenbasis of its Gram matrix, where any further penalty costs next to nothing.

    Attributes:
        rows, targets: (rows, columns) and (rows, width), both centred.
        values, vectors: the eigenpairs, in double precision.
        rotated: (eigenvalues, width) the right-hand side in that basis.
    """

    rows: Tensor
    targets: Tensor
    values: Tensor
    vectors: Tensor
    rotated: Tensor

    @classmethod
    def of(cls, rows: Tensor, targets: Tensor) -> Self:
        values, vectors = torch.linalg.eigh(_smaller_gram(rows).double())
        values = values.clamp_min(1e-9 * values[-1] + 1e-30)
        rotated = vectors.T @ (rows.T @ targets if _is_tall(rows) else targets).double()
        return cls(rows, targets, values, vectors, rotated)

    def log_bayes_factors(self, penalties: Tensor) -> Tensor:
        """For each of the penalties: against noise alone, with Normal weights and the likeliest noise."""
        explained = self.rotated.square().sum(1) / (self.values if _is_tall(self.rows) else 1)
        signal = self.values / penalties[:, None]
        total = self.targets.double().square().sum().clamp_min(1e-12)
        unexplained = (1 - (explained * signal / (1 + signal)).sum(1) / total).clamp_min(1e-6)
        outputs = torch.linalg.matrix_rank(self.targets.T @ self.targets, rtol=1e-4).clamp_min(1)
        return -outputs / 2 * (signal.log1p().sum(1) + (len(self.rows) - 1) * unexplained.log())

    def weights(self, penalty: Tensor) -> Tensor:
        """(columns, width)."""
        solution = (self.vectors @ (self.rotated / (self.values + penalty)[:, None])).float()
        return solution if _is_tall(self.rows) else self.rows.T @ solution


def ridge_weights(rows: Tensor, targets: Tensor) -> Tensor:
    """(columns, width) weights at the posterior mean of the log penalty.

    Args:
        rows, targets: (rows, columns) and (rows, width), both centred.
    """
    spectrum = RidgeSpectrum.of(rows, targets)
    steps = torch.linspace(-3, 3, 25, dtype=torch.float64, device=rows.device)
    penalties = spectrum.values.sum() / len(rows) * (_PENALTY_SPREAD * steps).exp()
    posterior = (spectrum.log_bayes_factors(penalties) - steps.square() / 2).softmax(0)
    return spectrum.weights((posterior @ penalties.log()).exp())
