"""What a node sees along one path: the columns, degrees, identities and labels of the nodes at its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyro_gsnn.features.walks import Path, Step, Walks, reverse
from pyro_gsnn.graph.keys import rows_of

Of = Literal["components", "columns", "degrees", "identities", "labels"]
"""What a view is of."""
_POSITIONS = 32
_POWER_STEPS = 4
_FAR_HOPS = 8
COLUMNS_A_PASS = 32
"""More columns share the cost of reading the edges, but each is held several times over."""
_CACHE_LINE = 16  # floats; rows that straddle two lines take nearly twice as long to gather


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
        total = (values := walks.mean(self.path, values)).clone()
        for _ in range(_FAR_HOPS - 1):
            total += (values := walks.mean(self.path, values))
        return total.div_(_FAR_HOPS)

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
        folds, slots = np.unique(self.folds, return_inverse=True)
        silent = folds if returns else folds[:0]
        voting = np.stack([self.folds != fold for fold in (-1, *silent)], axis=1)  # first with every fold
        counted = pad(self.targets, (0, 1), value=1)
        sent = counted.new_tensor(voting)[..., None] * counted[:, None]
        heard, at_voters = self._arrivals(mean, sent.flatten(1), counted.shape[1])
        if returns:
            by_silent_fold = at_voters.view(sent.shape)[:, 1:]
            heard[self.rows.tolist()] = by_silent_fold[list(range(len(slots))), slots.tolist()]
        return heard.div_(heard[:, -1:] + self.rate / 2)

    def _arrivals(self, mean: Callable[[Tensor], Tensor], sent: Tensor, first: int) -> tuple[Tensor, Tensor]:
        """Of the ``first`` columns at every node, and of all columns at the voters."""
        rows, everywhere, at_voters = self.rows.tolist(), [], []
        for start in range(0, sent.shape[1], COLUMNS_A_PASS):
            part = sent[:, start : start + COLUMNS_A_PASS]
            width = part.shape[1]
            spread = part.new_zeros(self.num_nodes, width + -width % _CACHE_LINE)
            spread[rows, :width] = part
            arrived = mean(spread)[:, :width]
            everywhere.append(arrived[:, : max(first - start, 0)].clone())
            at_voters.append(arrived[rows])
        return torch.cat(everywhere, dim=1), torch.cat(at_voters, dim=1)
