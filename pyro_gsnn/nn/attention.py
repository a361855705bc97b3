"""Graph attention (Velickovic et al. 2018) on the stored entries of a sparse matrix."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.graph.sparse import Operand, SparseMatrix
from pyro_gsnn.nn.functional import dropout

_NEGATIVE_SLOPE = 0.2  # as published


class _StackedHeads:
    """A pattern repeated along the diagonal, so that one sparse product serves every head."""

    def __init__(self, links: SparseMatrix, heads: int) -> None:
        indptr, indices = (part.cpu().numpy().astype(np.int64) for part in (links.indptr, links.indices))
        targets, sources = links.shape
        columns = (np.arange(heads)[:, None] * sources + indices).ravel()
        counts = np.tile(np.diff(indptr), heads)
        parts = np.ones(len(columns), np.float32), columns, np.r_[0, counts.cumsum()]
        self.matrix = SparseMatrix(sp.csr_array(parts, (heads * targets, heads * sources)), links.device)
        self.rows = torch.as_tensor(np.repeat(np.arange(len(counts)), counts), device=links.device)
        self.columns = torch.as_tensor(columns, device=links.device)


_STACKED: WeakKeyDictionary[SparseMatrix, dict[int, _StackedHeads]] = WeakKeyDictionary()


def _stacked(links: SparseMatrix, heads: int) -> _StackedHeads:
    """Built once for each ``links`` object, and freed with it."""
    known = _STACKED.setdefault(links, {})
    if heads not in known:
        known[heads] = _StackedHeads(links, heads)
    return known[heads]


class GraphAttention(nn.Module):
    """One attention layer, without input dropout or activation.

    Node i gives node j a share proportional to ``links[i, j] * exp(score_ij)``. ``dropout`` falls on the
    shares, and ``message_dropout`` on the projected features once the scores have been taken.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int,
        *,
        concat: bool = True,
        dropout: float = 0.0,
        message_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.heads, self.concat = heads, concat
        self.dropout, self.message_dropout = dropout, message_dropout
        # Glorot's bounds, head by head.
        weight_bound = math.sqrt(6 / (in_features + out_features))
        score_bound = math.sqrt(6 / (out_features + 1))
        self.weight = nn.Parameter(
            torch.empty(in_features, heads * out_features).uniform_(-weight_bound, weight_bound)
        )
        # For each head, the vector for the receiving node and then that for the sending one.
        self.scorer = nn.Parameter(torch.empty(heads, 2, out_features).uniform_(-score_bound, score_bound))
        self.bias = nn.Parameter(torch.zeros(heads * out_features if concat else out_features))

    def forward(self, x: Operand, links: SparseMatrix) -> Tensor:
        """(rows of links, heads * out_features), or the mean over heads without ``concat``.

        ``links`` is A + I, or some of its rows if those nodes come first among the columns and in ``x``.
        """
        targets, sources = links.shape
        stacked = _stacked(links, self.heads)
        messages = (x @ self.weight).view(sources, self.heads, -1).transpose(0, 1).contiguous()
        receiving, sending = (self.scorer @ messages.mT).unbind(1)
        scores = nn.functional.leaky_relu(
            receiving[:, :targets].flatten().gather(0, stacked.rows)
            + sending.flatten().gather(0, stacked.columns),
            _NEGATIVE_SLOPE,
        )
        zeros = scores.new_zeros(self.heads * targets)
        largest = zeros.scatter_reduce(0, stacked.rows, scores.detach(), "amax", include_self=False)
        shares = (
            (scores - largest.gather(0, stacked.rows)).exp().view(self.heads, -1) * links.values
        ).ravel()
        totals = zeros.scatter_add(0, stacked.rows, shares).clamp_min(torch.finfo(shares.dtype).tiny)
        mixing = stacked.matrix.with_values(dropout(shares, self.dropout, self.training))
        mixed = mixing @ dropout(messages, self.message_dropout, self.training).flatten(0, 1)
        by_head = (mixed / totals[:, None]).view(self.heads, targets, -1)
        return (by_head.transpose(0, 1).flatten(1) if self.concat else by_head.mean(0)) + self.bias
