"""The assortative mixed-membership block model behind BGCN, fitted and sampled in O(N + E).

Both ends of a pair draw a community from their memberships. They link with probability ``strengths[k]`` if
both drew k, and with probability ``cross`` otherwise.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

_ITERATIONS = 10  # a few large steps that add up to the authors' many small ones
_PARTNERS = 32  # sampled nodes that stand for all of the unlinked pairs
# The release's warm fit moves 500 nodes in each of 200 iterations, by steps that add up to this.
_RELEASE_STEP_SUM, _RELEASE_BATCH = 0.95, 500
_MARGIN = 1e-9  # keeps probabilities off 0 and 1, where their logarithms are infinite


def _distinct_pairs(size: int, probability: float, rng: np.random.Generator) -> np.ndarray:
    """Each unordered pair of ``size`` items with this probability, as a (2, pairs) array."""
    total = size * (size - 1) // 2
    codes = rng.choice(total, rng.binomial(total, probability), replace=False, shuffle=False)
    # Items stand in a ring, and a code names an item and a distance of at most half the ring.
    distance, first = np.divmod(codes, max(size, 1))
    return np.stack([first, (first + distance + 1) % max(size, 1)])


@dataclass(frozen=True)
class BlockModel:
    """``memberships`` is (nodes, communities), in float64."""

    memberships: np.ndarray
    strengths: np.ndarray
    cross: float

    @classmethod
    def fit(cls, adjacency: sp.csr_array, start: np.ndarray, cross: float, rng: np.random.Generator) -> Self:
        """Move the memberships ``start`` towards explaining the edges, whose weights play no part."""
        size, communities = start.shape
        # A fixed cross probability would bury a large, sparse graph in random edges.
        cross = min(cross, max(adjacency.nnz, 1) / size**2)
        hard, degrees = start.argmax(axis=1), np.diff(adjacency.indptr)
        ends = np.repeat(hard, degrees)
        inside = np.bincount(ends[ends == hard[adjacency.indices]], minlength=communities)
        strengths = inside / (np.bincount(hard, minlength=communities) ** 2 + 1)
        model = cls(start.astype(np.float64), strengths.clip(_MARGIN, 1 - _MARGIN), cross)
        step = _RELEASE_STEP_SUM * min(1, _RELEASE_BATCH / size) / _ITERATIONS
        # A node's gradient grows with its degree: the cap keeps hubs from overshooting.
        steps = np.minimum(step, 1 / (2 * degrees + 1))[:, None]
        for _ in range(_ITERATIONS):
            partners = rng.choice(size, min(size, _PARTNERS), replace=False)
            gradient, linked, unlinked = model.statistics(adjacency, partners)
            moved = abs(model.memberships + steps * gradient)
            strengths = linked / (linked + unlinked.clip(0) + _MARGIN)
            model = replace(
                model,
                memberships=moved / moved.sum(axis=1, keepdims=True),
                strengths=strengths.clip(_MARGIN, 1 - _MARGIN),
            )
        return model

    def statistics(
        self, adjacency: sp.csr_array, partners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log-likelihood's gradient in the logarithms of the unnormalised memberships, and for each
        community the expected numbers of edges and of non-edges whose two ends drew it.

        Sums over non-edges are unbiased if ``partners`` is a uniform sample of nodes, and exact if it is all.
        """
        pi, size = self.memberships, len(self.memberships)
        gaps = self.strengths - self.cross
        weighted = pi * gaps
        excess = np.einsum(
            "ek,ek->e", np.repeat(weighted, np.diff(adjacency.indptr), axis=0), pi.take(adjacency.indices, 0)
        )

        def over_neighbours(likelihoods: np.ndarray) -> np.ndarray:
            return sp.csr_array((1 / likelihoods, adjacency.indices, adjacency.indptr), adjacency.shape) @ pi

        # For each node a and community k: the sum of pi_bk / Z_ab over its edges, then over its non-edges.
        linked = over_neighbours(self.cross + excess)
        apart = 1 - self.cross
        # 1 / Z is nearly constant over non-edges, so only its small remainder is estimated from the sample.
        remainder = 1 / (apart - weighted @ pi[partners].T) - 1 / apart
        with_all = pi.sum(axis=0) / apart + remainder @ pi[partners] * (size / len(partners))
        with_itself = pi / (apart - np.einsum("nk,nk->n", weighted, pi))[:, None]
        unlinked = with_all - with_itself - over_neighbours(apart - excess)
        pull = weighted * (linked - unlinked)
        return (
            pull - pi * pull.sum(axis=1, keepdims=True),
            self.strengths * np.einsum("nk,nk->k", pi, linked) / 2,
            (1 - self.strengths) * np.einsum("nk,nk->k", pi, unlinked) / 2,
        )

    def sample(self, rng: np.random.Generator) -> sp.csr_array:
        """An adjacency drawn with each node in its likeliest community."""
        hard, size = self.memberships.argmax(axis=1), len(self.memberships)
        anywhere = _distinct_pairs(size, self.cross, rng)
        pairs = [anywhere[:, hard[anywhere[0]] != hard[anywhere[1]]]]
        for community, strength in enumerate(self.strengths):
            members = np.flatnonzero(hard == community)
            pairs.append(members[_distinct_pairs(len(members), strength, rng)])
        ends = np.concatenate(pairs, axis=1).astype(np.int32)
        rows, columns = np.concatenate([ends, ends[::-1]], axis=1)
        return sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(size, size))
