"""What a node sees along one path: the columns, degrees, identities and labels of the nodes at its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyro_gsnn.features.walks import Path, Step, Walks, reverse
from pyro_gsnn.graph.keys import rows_of

Of = Literal["components", "columns", "degrees", "identities", "labels"]
"""What a view is of."""
_POSITIONS = 32
_POWER_STEPS = 4
_FAR_HOPS = 8


@dataclass(frozen=True, eq=False)
class Route:
    """A path, and a position for each node at its end, which tells who a node's neighbours are.

    Attributes:
        name: in the user's words.
        far: whether the one step is repeated, and the mean over all lengths is taken.
        keys, positions: by id; a node that joins later has none.
    """

    steps: list[list[str]]
    name: str
    far: bool = False
    keys: Tensor | None = None
    positions: Tensor | None = None

    @classmethod
    def fit(cls, walks: Walks, path: Path, positions: bool) -> Self:
        """The positions are the leading right singular vectors of the path's regularised operator."""
        steps = [list(step) for step in path]
        if not positions:
            return cls(steps, walks.describe(path))
        kind = walks.graph.kinds[walks.end(path)]
        arriving = walks.degrees(path[-1].reverse)[:, 1:].expm1()
        # Without the regularisation, small components would take all the leading vectors (Qin and Rohe 2013).
        trust = (arriving / (arriving + arriving.mean().clamp_min(1e-9))).sqrt()
        basis = torch.randn(kind.size, min(_POSITIONS, kind.size), device=walks.device)
        for _ in range(_POWER_STEPS):
            basis = torch.linalg.qr(trust * walks.mean((*reverse(path), *path), trust * basis)).Q
        back = trust * walks.mean((*reverse(path), *path), trust * basis)
        values, rotation = torch.linalg.eigh(basis.T @ back + back.T @ basis)
        found = basis @ (rotation * values.clamp_min(0).sqrt()).flip(1) * kind.size**0.5
        return cls(
            steps, walks.describe(path), False, torch.tensor(kind.keys, device=walks.device), found.half()
        )

    @property
    def path(self) -> Path:
        return tuple(Step(relation, way) for relation, way in self.steps)  # type: ignore[arg-type]

    def mean(self, walks: Walks, values: Tensor) -> Tensor:
        if not self.far:
            return walks.mean(self.path, values)
        total = values = walks.mean(self.path, values)
        for _ in range(_FAR_HOPS - 1):
            total = total + (values := walks.mean(self.path, values))
        return total / _FAR_HOPS

    def identities(self, walks: Walks) -> Tensor:
        assert self.keys is not None and self.positions is not None
        slots = rows_of(self.keys.cpu().numpy(), walks.graph.kinds[walks.end(self.path)].keys)
        found = torch.tensor(slots, device=walks.device)
        return normalize(self.mean(walks, self.positions[found].float() * (found >= 0)[:, None]), dim=1)

    def degrees(self, walks: Walks) -> Tensor:
        """The mean degree where the last step starts, and where it ends."""
        last = self.path[-1]
        at_start = walks.mean(self.path[:-1], walks.degrees(last))
        return torch.cat([at_start, self.mean(walks, walks.degrees(last.reverse)[:, :1])], dim=1)

    def labels(self, walks: Walks, voters: "Voters") -> Tensor:
        """Those at the end or, if that is another kind, those of the nodes that lead to the same ends."""
        if walks.end(self.path):
            return voters.heard(lambda values: walks.mean((*self.path, *reverse(self.path)), values))
        return voters.heard(lambda values: self.mean(walks, values), returns=self.far or len(self.steps) > 1)


@dataclass(frozen=True, eq=False)
class Voters:
    """The training nodes of a graph, with their centred targets.

    Attributes:
        folds: each one's fold, numbered from 0.
        rate: the share of the fit's nodes that were training nodes.
    """

    num_nodes: int
    rows: np.ndarray
    targets: Tensor
    folds: np.ndarray
    rate: float

    def heard(self, mean: Callable[[Tensor], Tensor], returns: bool = True) -> Tensor:
        """The mean target that reaches each node, shrunk where few do, and how much of them does.

        If a walk ``returns``, a voter hears no label of its own fold. Leaving out its own label alone would
        give that away: among nodes with the same neighbours, it would hear the least of its own class.
        """
        heard = self._heard(mean, np.ones(len(self.rows), bool))
        for fold in np.unique(self.folds) if returns else ():
            rows = self.rows[self.folds == fold].tolist()
            heard[rows] = self._heard(mean, self.folds != fold)[rows]
        return heard

    def _heard(self, mean: Callable[[Tensor], Tensor], voting: np.ndarray) -> Tensor:
        sent = self.targets.new_zeros(self.num_nodes, self.targets.shape[1] + 1)
        rows, chosen = self.rows[voting].tolist(), torch.tensor(voting, device=sent.device)
        sent[rows, :-1], sent[rows, -1] = self.targets[chosen], 1
        arrived = mean(sent)
        return arrived / (arrived[:, -1:] + self.rate / 2)
