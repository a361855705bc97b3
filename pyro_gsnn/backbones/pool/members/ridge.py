"""The linear members: ridge regressions on some of the table's views."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.features.regression import ridge_weights
from pyro_gsnn.graph.rows import Rows

OWN = "own columns"
PATH = "path "
"""The title of the regression on a node's own columns, and how that of one on a path starts."""


@dataclass(frozen=True, eq=False)
class Ridge(Member):
    """A regression on the whole table.

    Attributes:
        name: its title.
        columns: (columns,) those of the table that it reads.
        weights, bias: (columns, width) and (width,).
    """

    name: str
    columns: Tensor
    weights: Tensor
    bias: Tensor

    usual_weight = 0.05
    description = "a linear model of all columns"

    @property
    def title(self) -> str:
        return self.name

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        chunks = inputs.table.chunks(rows, self.columns.cpu().numpy())
        return torch.cat(
            [inputs.evidence_of(torch.addmm(self.bias, chunk, self.weights)) for chunk in chunks]
        )

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        trainings = []
        for name, spans in cls._spans(data.whole.inputs).items():
            columns = torch.tensor(np.r_[tuple(spans)], device=data.whole.inputs.device)
            trainings.append(Training.of([cls._fitted(fit, name, columns) for fit in data.fits], data))
        return trainings

    @classmethod
    def _spans(cls, inputs: Inputs) -> dict[str, list[slice]]:
        """The views of each regression, by its title."""
        return {"ridge": [view.span for view in inputs.table.views]}

    @classmethod
    def _fitted(cls, fit: Fit, name: str, columns: Tensor) -> Self:
        rows, factors = fit.inputs.table.rows(fit.learnt)[:, columns], fit.factors[columns]
        centre, mean = rows.mean(0), fit.targets.mean(0)
        weights = factors[:, None] * ridge_weights((rows - centre) * factors, fit.targets - mean)
        return cls(name, columns, weights, mean - centre @ weights)


@dataclass(frozen=True, eq=False)
class PathRidge(Ridge):
    """A regression on a node's own columns; and on a graph of several relations, one on each path's."""

    usual_weight = 0.03

    @property
    def in_words(self) -> str:
        return (
            "a linear model of a node's own columns"
            if self.name == OWN
            else f"a linear model of the {self.name}"
        )

    @classmethod
    def _spans(cls, inputs: Inputs) -> dict[str, list[slice]]:
        spans: dict[str, list[slice]] = {}
        for view in inputs.table.views:
            if view.path < 0:
                spans.setdefault(OWN, []).append(view.span)
            elif inputs.graph.is_linked:
                spans.setdefault(PATH + inputs.encoder.routes[view.path].name, []).append(view.span)
        return spans
