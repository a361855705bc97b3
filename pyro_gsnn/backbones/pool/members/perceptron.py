"""The member that finds interactions: one hidden layer on the table, beside a linear term."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.members.descent import ROW_LENGTH, descend
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.graph.rows import Rows
from pyro_gsnn.nn.functional import dropout

_RATE = 0.02  # the loss then settles within the steps that it has
_START = 0.3  # the first weights' spread, which gives the hidden units a spread near 1


@dataclass(frozen=True, eq=False)
class Perceptron(Member):
    """Attributes:
    first, bias: (columns, hidden + width) and (hidden + width,): the hidden units, then the linear term.
    second: (hidden, width).
    """

    first: Tensor
    bias: Tensor
    second: Tensor

    usual_weight = 0.05
    description = "a perceptron"

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        chunks = inputs.table.chunks(rows)
        return torch.cat([_output(chunk @ self.first + self.bias, self.second) for chunk in chunks])

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        options, hidden, width = data.options, data.options.hidden, data.whole.targets.shape[1]
        # Dropout's noise biases a regression.
        dropout_rate = 0.0 if data.graph.task == "number" else options.hidden_dropout
        factors = torch.stack([_column_factors(fit) for fit in data.fits])[..., None]
        fits, columns, _ = factors.shape
        first = factors.new_zeros(fits, columns, hidden + width)
        first[..., :hidden].normal_(std=_START)
        bias = first.new_zeros(fits, 1, hidden + width)
        second = first.new_empty(fits, hidden, width).normal_(std=0.1 * hidden**-0.5)
        rows = torch.stack([fit.centred_rows(data.whole.learnt) for fit in data.fits])

        def evidence() -> Tensor:
            return _output(torch.baddbmm(bias, rows, first * factors), second, dropout_rate)

        descend(data, evidence, [first, second], [bias], _RATE)
        first = first * factors
        members = [
            cls(first[at], bias[at, 0] - fit.centre @ first[at], second[at])
            for at, fit in enumerate(data.fits)
        ]
        return [Training.of(members, data)]


def _column_factors(fit: Fit) -> Tensor:
    """A view's weight is its use to a linear model. Its root leaves room for interactions."""
    factors = (fit.factors * fit.unit).sqrt()
    return factors * ROW_LENGTH / (factors * fit.spread).norm().clamp_min(1e-9)


def _output(first: Tensor, second: Tensor, dropout_rate: float = 0.0) -> Tensor:
    hidden, linear = first.split(list(second.shape[-2:]), dim=-1)
    return linear + dropout(hidden.relu(), dropout_rate) @ second
