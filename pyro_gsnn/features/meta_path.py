"""What a node sees along one path: the columns, degrees, identities and labels of the nodes at its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.hop_filter import HopFilter
from pyro_gsnn.features.signals import Degrees, Positions, Signal
from pyro_gsnn.features.steps import Path, Step, mean_of_hops, reverse
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph.iterations import leading_subspace
from pyro_gsnn.graph.rows import HOST

Of = Literal["components", "columns", "degrees", "identities", "labels", "diffused"]
"""What a view is of."""
_POSITIONS = 32  # more than the communities that a few labels can tell apart
_POWER_STEPS = 4  # the leading subspace need only be rough, since a member reads all of it
FAR_HOPS = 8
"""The longest walk of a far path, which reaches most of a node's community."""


@dataclass(frozen=True, eq=False)
class MetaPath:
    """A path, and a position for each node at its end, which tells who a node's neighbours are.

    Attributes:
        steps: each as the relation's name and the way along it.
        name: in the user's words.
        far: whether the one step is repeated, and the mean is taken over walks of 1 to ``hops`` steps.
        keys, positions: by id; a node that joins later has none.
        filter: of a far path that also gives the diffused components.
    """

    steps: list[list[str]]
    name: str
    far: bool = False
    keys: Tensor | None = None
    positions: Tensor | None = None
    hops: int = 8
    filter: HopFilter | None = None

    @classmethod
    def fit(cls, aggregator: Aggregator, path: Path, positions: bool) -> Self:
        """The positions are the leading right singular vectors of the path's regularised operator."""
        steps = [list(step) for step in path]
        if not (positions and aggregator.has_edges):  # a model holds them all, which a cluster's client can't
            return cls(steps, aggregator.describe(path))
        kind = aggregator.graph.kinds[aggregator.end(path)]
        arriving = aggregator.degrees(path[-1].reverse)[:, 1:].expm1()
        # Without the regularisation, small components would take all the leading vectors (Qin and Rohe 2013).
        trust = (arriving / (arriving + arriving.mean().clamp_min(1e-9))).sqrt()

        def back_and_forth(values: Tensor) -> Tensor:
            return trust * aggregator.mean((*reverse(path), *path), trust * values)

        shape = kind.size, min(_POSITIONS, kind.size)
        basis = leading_subspace(back_and_forth, torch.randn(shape, device=aggregator.device), _POWER_STEPS)
        back = back_and_forth(basis)
        values, rotation = torch.linalg.eigh(basis.T @ back + back.T @ basis)
        found = basis @ (rotation * values.clamp_min(0).sqrt()).flip(1) * kind.size**0.5
        return cls(
            steps,
            aggregator.describe(path),
            False,
            torch.tensor(kind.keys, device=HOST),
            found.half(),
        )

    @property
    def path(self) -> Path:
        return tuple(Step(relation, way) for relation, way in self.steps)  # type: ignore[arg-type]

    @property
    def _repeats(self) -> int:
        return self.hops if self.far else 1

    def mean(self, aggregator: Aggregator, signal: Signal, columns: slice = slice(None)) -> Tensor:
        """(nodes, columns) of the signal at the path's end."""
        return mean_of_hops(aggregator.hops(self.path, signal, columns), self._repeats)

    def identities(self, aggregator: Aggregator) -> Tensor:
        """(nodes, positions) rows of unit length."""
        assert self.keys is not None and self.positions is not None
        return normalize(self.mean(aggregator, Positions(self.keys, self.positions)), dim=1)

    def degrees(self, aggregator: Aggregator) -> Tensor:
        """(nodes, 3) the mean ``Degrees`` where the last step starts, and the first of them where it ends."""
        last = self.path[-1]
        at_start = mean_of_hops(aggregator.hops(self.path[:-1], Degrees(last)), 1)
        return torch.cat([at_start, self.mean(aggregator, Degrees(last.reverse), slice(1))], dim=1)

    def labels(self, aggregator: Aggregator, labels: TrainingLabels) -> Tensor:
        """Those at the end or, if that is another kind, those of the nodes that lead to the same ends."""
        return self.labels_of_fits(aggregator, [labels])[0]

    def labels_of_fits(self, aggregator: Aggregator, fits: Sequence[TrainingLabels]) -> list[Tensor]:
        """``labels`` for each. The first has all labels, and the others lack whole folds of them."""
        path = (*self.path, *reverse(self.path)) if aggregator.end(self.path) else self.path
        means = aggregator.label_means_of_fits(path, self._repeats, fits, returns=self.far or len(path) > 1)
        return [labels.features(each) for labels, each in zip(fits, means, strict=True)]
