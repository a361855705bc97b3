"""The member that finds interactions: one hidden layer on the table, beside a linear term."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.descent import descend
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.nn.functional import dropout

ROW_LENGTH = 3.0
"""Of the inputs. Under a standard Normal prior on the weights, that is the usual size of a logit."""
_RATE = 0.02
_START = 0.3  # the first weights' spread, which gives the hidden units a spread near 1


@dataclass(frozen=True, eq=False)
class Perceptron:
    """``first`` gives the hidden units and, in its last columns, the linear term."""

    first: Tensor
    bias: Tensor
    second: Tensor

    def __call__(self, table: Tensor) -> Tensor:
        """Evidence."""
        return _evidence(table @ self.first + self.bias, self.second)


def _evidence(first: Tensor, second: Tensor, dropout_rate: float = 0.0) -> Tensor:
    hidden, linear = first.split(list(second.shape[-2:]), dim=-1)
    return linear + dropout(hidden.relu(), dropout_rate) @ second


def fit_perceptron(
    data: TrainingSet, hidden: int, dropout_rate: float, steps: int
) -> tuple[Perceptron, Tensor]:
    """The member, and its evidence for the judged labels."""
    fits, columns, width = len(data.fits), len(data.centre), data.targets.shape[1]
    # A view's weight is its use to a linear model. Its root leaves room for one that helps only in company.
    factors = torch.stack([(fit.factors * data.unit).sqrt() for fit in data.fits])
    factors = (factors * ROW_LENGTH / (factors * data.spread).norm(dim=1, keepdim=True).clamp_min(1e-9))[
        ..., None
    ]
    first = factors.new_zeros(fits, columns, hidden + width)
    first[..., :hidden].normal_(std=_START)
    bias, second = first.new_zeros(fits, 1, hidden + width), first.new_empty(fits, hidden, width)
    second.normal_(std=0.1 * hidden**-0.5)
    rows = data.rows[data.fits[-1].learnt]

    def evidence() -> Tensor:
        return _evidence(
            torch.baddbmm(bias, rows.expand(fits, -1, -1), first * factors), second, dropout_rate
        )

    descend(data, evidence, [first, second], [bias], _RATE, steps)
    first = first * factors
    held_out = [
        _evidence(data.rows[fit.held_out] @ first[k] + bias[k], second[k]) for k, fit in enumerate(data.fits)
    ]
    return Perceptron(first[-1], bias[-1, 0] - data.centre @ first[-1], second[-1]), torch.cat(held_out)
