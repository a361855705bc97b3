"""The linear members: ridge regressions on some of the table's views."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.training_set import TrainingSet

# The logarithm of the penalty, over the rows' mean squared length, has a Normal prior of this spread.
_PENALTY_SPREAD = 2.0


@dataclass(frozen=True, eq=False)
class Ridge:
    name: str
    columns: Tensor
    weights: Tensor
    bias: Tensor

    def __call__(self, table: Tensor) -> Tensor:
        """Estimates of the targets."""
        weights = self.weights.new_zeros(table.shape[1], len(self.bias)).index_copy_(
            0, self.columns, self.weights
        )
        return torch.addmm(self.bias, table, weights)


def regress(rows: Tensor, targets: Tensor) -> Tensor:
    """Weights for centred rows and targets, at the posterior mean of the log penalty."""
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


def fit_ridge(data: TrainingSet, name: str, columns: Tensor) -> tuple[Ridge, Tensor]:
    """The member, and its estimates for the judged labels."""
    rows, held_out = data.rows[:, columns], []
    for fit in data.fits:
        learnt, targets, factors = rows[fit.learnt], data.targets[fit.learnt], fit.factors[columns]
        centre, mean = learnt.mean(0), targets.mean(0)
        weights = factors[:, None] * regress((learnt - centre) * factors, targets - mean)
        held_out.append((rows[fit.held_out] - centre) @ weights + mean)
    return Ridge(name, columns, weights, mean - (centre + data.centre[columns]) @ weights), torch.cat(
        held_out
    )
