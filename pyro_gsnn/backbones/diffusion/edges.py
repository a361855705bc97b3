"""The edges that the diffusion backbone may use, and what is known about each."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.graph.completion import completed
from pyro_gsnn.graph.normalise import with_self_loops
from pyro_gsnn.graph.sparse import SparseMatrix

_LOOKALIKES = 6  # nearest nodes by features that become candidate edges; few keep the graph sparse
_WELL_LINKED = 8  # a node with this many edges gains nothing from lookalikes
_LEAF = 4096  # nodes compared pair by pair: their similarities take 64 MB
_SIMILARITY_WIDTH = 64  # leading components; the later ones add cost and noise
_PAIRS_A_CHUNK = 2**14  # bounds the memory of the gathered rows
_RANDOM_PAIRS = 20_000  # enough to know the similarity of unlinked nodes to a hundredth


def _leaves(points: Tensor, rows: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Halve ``rows`` along their main direction until each part is small enough to search exactly."""
    if len(rows) <= _LEAF:
        return [rows]
    sample = points[rows[:: math.ceil(len(rows) / 1024)]]
    sample = sample - sample.mean(0)
    direction = torch.randn(points.shape[1], generator=generator, device="cpu").to(points)
    for _ in range(4):
        direction = normalize(sample.T @ (sample @ direction), dim=0)
    halves = rows[(points[rows] @ direction).argsort(stable=True)].chunk(2)
    return [leaf for half in halves for leaf in _leaves(points, half, generator)]


def _directions(embedding: Tensor) -> Tensor:
    return normalize(embedding[:, :_SIMILARITY_WIDTH], dim=1)


def find_lookalikes(embedding: Tensor, degrees: np.ndarray) -> np.ndarray:
    """The (2, pairs) rows of each poorly linked node and its (approximately) most similar nodes."""
    points, size, device = _directions(embedding), len(embedding), embedding.device
    wanted = torch.tensor(degrees < _WELL_LINKED, device=device) & points.any(1)
    sources, targets = [], []
    for leaf in _leaves(points, torch.arange(size, device=device), torch.Generator().manual_seed(0)):
        at = wanted[leaf].nonzero()[:, 0]
        similarity = points[leaf[at]] @ points[leaf].T
        similarity[torch.arange(len(at), device=device), at] = -2
        nearest = similarity.topk(min(_LOOKALIKES, len(leaf) - 1)).indices
        sources.append(leaf[at].repeat_interleave(nearest.shape[1]))
        targets.append(leaf[nearest.flatten()])
    return torch.stack([torch.cat(sources), torch.cat(targets)]).int().cpu().numpy()


def _cosines(points: Tensor, first: Tensor, second: Tensor) -> Tensor:
    chunks = zip(first.split(_PAIRS_A_CHUNK), second.split(_PAIRS_A_CHUNK), strict=True)
    result = points.new_empty(len(first))
    for (a, b), out in zip(chunks, result.split(_PAIRS_A_CHUNK), strict=True):
        torch.sum(points.index_select(0, a).mul_(points.index_select(0, b)), dim=1, out=out)
    return result


def random_pair_cosines(embedding: Tensor) -> Tensor:
    """255 quantiles of the similarity of two nodes picked at random."""
    generator = torch.Generator().manual_seed(0)
    pairs = torch.randint(len(embedding), (2, _RANDOM_PAIRS), generator=generator, device="cpu")
    levels = torch.linspace(0, 1, 257, device=embedding.device)[1:-1]
    return _cosines(_directions(embedding), *pairs.to(embedding.device)).quantile(levels)


def _unlikeness(points: Tensor, first: Tensor, second: Tensor, quantiles: Tensor) -> Tensor:
    """The share of random pairs that are more alike than each given pair."""
    return torch.bucketize(_cosines(points, first, second), quantiles, out_int32=True).div(-255).add_(1)


@dataclass(frozen=True, eq=False)
class CandidateEdges:
    """Given edges, lookalike edges and self-loops on one symmetric pattern, each kind with its own values.

    Attributes:
        given: the pattern, holding the given edges' weights.
        unlike: from 0 for ends with the same features, through 0.5 for a random pair, to 1.
        at_label: 1 where an end is a training node.
        keys: the nodes', in a prediction.
    """

    given: SparseMatrix
    lookalike: Tensor
    loop: Tensor
    unlike: Tensor
    at_label: Tensor
    keys: np.ndarray | None = None

    @classmethod
    def build(
        cls,
        adjacency: sp.csr_array,
        embedding: Tensor,
        labelled: Tensor,
        lookalikes: np.ndarray,
        quantiles: Tensor,
    ) -> Self:
        """``lookalikes`` and ``quantiles`` are those of ``find_lookalikes`` and ``random_pair_cosines``."""
        points, device = _directions(embedding), embedding.device
        halves = np.full(lookalikes.shape[1], 0.5, np.float32)
        added = sp.csr_array((halves, tuple(lookalikes)), shape=adjacency.shape)
        # As the imaginary part, the second kind of edge is aligned with the first by one sparse sum.
        both = with_self_loops(adjacency) + (added + added.T) * np.complex64(1j)
        pattern = SparseMatrix(
            sp.csr_array((both.data.real.copy(), both.indices, both.indptr), both.shape), device
        )
        lookalike = torch.tensor(both.data.imag, dtype=torch.float32, device=device)
        del both
        rows = torch.repeat_interleave(pattern.indptr.diff())
        loop = rows == pattern.indices
        is_labelled = torch.zeros(len(points), dtype=torch.bool, device=device).index_fill_(0, labelled, True)
        at_label = is_labelled.index_select(0, rows) | is_labelled.index_select(0, pattern.indices)
        given = pattern.with_values(pattern.values.masked_fill_(loop, 0), symmetric=True)
        return cls(
            given,
            lookalike,
            loop.float(),
            _unlikeness(points, rows, pattern.indices, quantiles),
            at_label.float(),
        )

    def weighted(self, parameters: Filter) -> SparseMatrix:
        """The graph as this filter weighs it."""
        trust = (self.unlike * -parameters.distrust).addcmul_(self.at_label, -parameters.guard).exp_()
        values = trust.mul_(self.given.values).add_(self.loop).addcmul_(self.lookalike, parameters.lookalikes)
        return self.given.with_values(values, symmetric=True)

    def row_sums(self, values: Tensor) -> Tensor:
        sums = torch.segment_reduce(values, "sum", offsets=self.given.indptr, unsafe=True)
        return completed(sums, self.keys)

    def surroundings(self, values: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """The mean ``values`` one step away beside those two steps away, each at unit length."""
        parts = []
        for _ in range(2):
            values = self.neighbour_mean(values)
            parts.append(values[rows])
        result = torch.stack(parts, dim=1)
        return result.div_(result.norm(dim=2, keepdim=True).clamp_min_(1e-12)).flatten(1)

    def neighbour_mean(self, values: Tensor) -> Tensor:
        """Over the given edges; zero for an isolated node."""
        sums = completed(self.given @ values, self.keys)
        return sums.div_(self.row_sums(self.given.values).clamp_min(1e-12)[:, None])
