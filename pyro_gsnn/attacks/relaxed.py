"""Relaxed flips: an amount s in [0, 1] for each pair, with sum s within the budget. Zeros aren't stored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pyro_gsnn.attacks.gradient import PairGradient
from pyro_gsnn.attacks.pairs import NO_PAIRS, FlippableGraph

_BISECTIONS = 40  # halvings of the bracket: more than float32 can resolve
_PRUNE_ABOVE = 50_000  # with fewer pairs, a bisection over all of them is cheap
_MOST_PAIRS = 4_000_000  # bounds the memory, so that nothing is N x N
_DRAWS = 20  # roundings to choose among, as in DeepRobust


def projection_shift(values: np.ndarray, budget: float) -> float:
    """The least nu >= 0 for which clip(values - nu, 0, 1) sums to at most ``budget``.

    That clip is the Euclidean projection onto the feasible set.
    """
    if values.clip(0, 1).sum() <= budget:
        return 0.0
    low, high = 0.0, float(values.max())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if (values - middle).clip(0, 1).sum() > budget:
            low, values = middle, values[values > middle]
        else:
            high = middle
    return high


def _pruned(pairs: np.ndarray, values: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The pairs that the projection leaves above zero, and its shift."""
    shift = projection_shift(values, budget)
    if len(values) > (most := max(_MOST_PAIRS, 2 * budget)):
        shift = max(shift, np.partition(values, -most)[-most])
    kept = values > shift
    return pairs[kept], values[kept], shift


@dataclass(frozen=True, eq=False)
class RelaxedFlips:
    """Sorted pairs and their amounts; none by default."""

    pairs: np.ndarray = field(default_factory=NO_PAIRS.copy)
    amounts: np.ndarray = field(default_factory=lambda: np.empty(0))

    def ascended(self, gradient: PairGradient, graph: FlippableGraph, budget: int) -> Self:
        """The projection of s + dJ/ds over all pairs; scale the gradient to set the step.

        More pairs can only raise the shift, so whatever lies below the shift of the pairs seen so far is
        dropped at once, and the result is still exact.
        """
        listed = np.union1d(graph.edges, self.pairs)
        current = np.zeros(len(listed))
        current[np.searchsorted(listed, self.pairs)] = self.amounts
        pairs, values, floor = NO_PAIRS, np.empty(0), 0.0
        for start, block in gradient.scan(listed, graph.changes(listed), current):
            rows = (block.amax(1) > floor).nonzero()[:, 0]
            scores = block[rows].cpu().numpy()
            at, columns = np.divmod(np.flatnonzero(scores > floor), block.shape[1])
            pairs = np.append(pairs, (start + rows.cpu().numpy()[at]) * graph.num_nodes + start + columns)
            values = np.append(values, scores[at, columns])
            if len(values) > _PRUNE_ABOVE:
                pairs, values, shift = _pruned(pairs, values, budget)
                floor = max(floor, shift)
        pairs, values, shift = _pruned(pairs, values, budget)
        return type(self)(pairs, (values - max(floor, shift)).clip(0, 1))

    def rounded(
        self, budget: int, loss: Callable[[np.ndarray], float], rng: np.random.Generator
    ) -> np.ndarray:
        """The Bernoulli(s) draw within budget that has the largest loss; failing any, the largest amounts."""
        draws = (self.pairs[rng.random(len(self.pairs)) < self.amounts] for _ in range(_DRAWS))
        feasible = [draw for draw in draws if len(draw) <= budget]
        if not feasible:
            return self.pairs[np.argsort(-self.amounts, kind="stable")[:budget]]
        return max(feasible, key=loss)
