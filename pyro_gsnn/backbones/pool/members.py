"""The pool's members together: how they are fitted, and their evidence on any graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.perceptron import Perceptron, fit_perceptron
from pyro_gsnn.backbones.pool.ridge import Ridge, fit_ridge
from pyro_gsnn.backbones.pool.sparse import Bag, SparseLinear, bags, fit_sparse
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.backbones.pool.trees import fit_trees
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.features.table import Rows, Table, TableEncoder
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.inference.likelihoods import Likelihood
from pyro_gsnn.nn.forest import Forest

PRIOR_WEIGHTS = {
    "diffusion": 0.2,
    "trees": 0.2,
    "perceptron": 0.05,
    "sparse": 0.07,
    "ridge": 0.05,
    "paths": 0.03,
}
# With a few labels a class only the diffusion, which learns from unlabelled nodes too, is any good.
_LABELS_A_CLASS, _FACTOR_ON_DIFFUSION = (3, 9), (3, 1)
OWN = "own columns"
_MOST_STEPS = 60  # more only fit the noise
_TREES_A_STEP = 4  # so that fewer --epochs shorten every member


@dataclass(frozen=True, eq=False)
class Members:
    """Readers of the table; ``ridges`` read all of it, or one path's views. ``mean`` is the targets'."""

    mean: Tensor
    trees: Forest | None
    perceptron: Perceptron | None
    sparse: SparseLinear | None
    ridges: tuple[Ridge, ...]

    @classmethod
    def fit(
        cls, data: TrainingSet, encoder: TableEncoder, walks: Walks, options: GSNNOptions
    ) -> tuple[Self, list[Tensor]]:
        """Also returns each one's evidence for the judged labels."""
        wanted, steps, held_out = options.members, min(options.epochs, _MOST_STEPS), []
        trees = perceptron = sparse = None
        if "trees" in wanted:
            trees, estimates = fit_trees(data, _TREES_A_STEP * steps)
            held_out.append(data.likelihood.evidence(estimates, data.mean))
        if "perceptron" in wanted:
            # Dropout's noise biases a regression.
            dropout = 0.0 if data.likelihood.task == "number" else options.hidden_dropout
            perceptron, evidence = fit_perceptron(data, options.hidden, dropout, steps)
            held_out.append(evidence)
        if "sparse" in wanted and (found := bags(encoder, walks)):
            sparse, evidence = fit_sparse(data, found, steps)
            held_out.append(evidence)
        ridges = [
            fit_ridge(data, *each) for each in _ridge_columns(data.table, encoder, walks, wanted).items()
        ]
        held_out += [data.likelihood.evidence(estimates, data.mean) for _, estimates in ridges]
        return cls(data.mean, trees, perceptron, sparse, tuple(ridge for ridge, _ in ridges)), held_out

    @property
    def names(self) -> list[str]:
        single = [name for name in ("trees", "perceptron", "sparse") if getattr(self, name)]
        return [*single, *(ridge.name for ridge in self.ridges)]

    def __call__(self, table: Table, rows: Rows, found: list[Bag], likelihood: Likelihood) -> list[Tensor]:
        """The evidence of each, from these rows of the table and of the ``bags``."""

        def of_chunk(chunk: Tensor) -> dict[str, Tensor]:
            evidence = {ridge.name: likelihood.evidence(ridge(chunk), self.mean) for ridge in self.ridges}
            evidence |= {"trees": likelihood.evidence(self.trees(chunk), self.mean)} if self.trees else {}
            return evidence | ({"perceptron": self.perceptron(chunk)} if self.perceptron else {})

        chunks = list(map(of_chunk, table.chunks(rows)))
        evidence = {name: torch.cat([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}
        if self.sparse:
            evidence["sparse"] = self.sparse([(bag[rows], keys) for bag, keys in found])
        return [evidence[name] for name in self.names]


def _ridge_columns(
    table: Table, encoder: TableEncoder, walks: Walks, wanted: tuple[str, ...]
) -> dict[str, Tensor]:
    """All columns; a node's own; and on a graph of several relations, those of each path."""
    spans: dict[str, list[slice]] = (
        {"ridge": [view.span for view in table.views]} if "ridge" in wanted else {}
    )
    for view in table.views if "paths" in wanted else ():
        if view.route < 0:
            spans.setdefault(OWN, []).append(view.span)
        elif walks.graph.is_linked:
            spans.setdefault(f"path {encoder.routes[view.route].name}", []).append(view.span)
    return {name: torch.tensor(np.r_[tuple(parts)], device=walks.device) for name, parts in spans.items()}


def prior_weights(names: list[str], device: torch.device, labels_a_class: float = 0) -> Tensor:
    """The paths' members share one weight."""
    paths = sum(name not in PRIOR_WEIGHTS for name in names)
    weights = [PRIOR_WEIGHTS.get(name) or PRIOR_WEIGHTS["paths"] / paths**0.5 for name in names]
    if "diffusion" in names:
        weights[0] *= float(np.interp(labels_a_class, _LABELS_A_CLASS, _FACTOR_ON_DIFFUSION))
    return torch.tensor(weights, device=device) / sum(weights)
