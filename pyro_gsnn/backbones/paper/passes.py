"""The layers of the paper's networks, with their backward passes written out.

On a small graph most of a step is the fixed cost of each operation that autograd records. The graph and its
features get no gradient.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyro_gsnn.graph.sparse import Operand, SparseMatrix
from pyro_gsnn.nn.functional import half_mask, keep_mask, masked_rate

Links = tuple[SparseMatrix, SparseMatrix]
"""S for the first layer and for the second."""


def _through_relu(gradient: Tensor, output: Tensor) -> Tensor:
    """In place, since the gradient is still in the cache."""
    return torch.ops.aten.threshold_backward.grad_input(gradient, output, 0, grad_input=gradient)


def lengths(squared_length: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The length of each [h_v, z], and the factor that takes it to 1."""
    length = (squared_length + z.dot(z)).clamp_min(1e-24).sqrt()
    return length, (length + 1e-6).reciprocal()


class QConvolutions(torch.autograd.Function):
    """Eq. 7: hidden = S dropout(relu(S X W1 + b1)), and the logits hidden W2' + b2."""

    @staticmethod
    def forward(
        ctx: Any, features: Operand, links: Links, rate: float, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor
    ) -> tuple[Tensor, Tensor]:
        inner, outer = links
        kept = (inner @ (features @ w1)).add_(b1).relu_()
        if rate:
            kept.mul_(half_mask(kept) if rate == 0.5 else keep_mask(kept, rate))
        hidden = outer @ kept
        ctx.constants = features, links, rate
        ctx.save_for_backward(kept, hidden, w2)
        # Stored class by class: the faster product, and the layout that log_softmax wants.
        return hidden, torch.addmm(b2[:, None], w2, hidden.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_hidden: Tensor, by_class: Tensor) -> tuple[Tensor | None, ...]:
        (features, (inner, outer), rate), (kept, hidden, w2) = ctx.constants, ctx.saved_tensors
        scale = 1 / (1 - masked_rate(rate))  # dropout's; its zeros are among those of ``kept``
        of_kept = outer.T @ torch.addmm(of_hidden, by_class.T, w2, beta=scale, alpha=scale)
        of_first = _through_relu(of_kept, kept)
        of_w1 = features.T @ (inner.T @ of_first)
        return None, None, None, of_w1, of_first.sum(0), by_class @ hidden, by_class.sum(1)


class PEmbedding(torch.autograd.Function):
    """h = relu(X W + b), and the squared length of each h_v.

    h gets a column of ones, where z will enter, and one of zeros, which leaves room for a bias.
    """

    @staticmethod
    def forward(ctx: Any, features: Operand, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        h = (features @ weight).add_(bias).relu_()
        ctx.features = features
        ctx.save_for_backward(h)
        padding = torch.eye(1, 2, dtype=h.dtype, device=h.device).expand(len(h), 2)
        return torch.cat([h, padding], dim=1), torch.linalg.vector_norm(h, dim=1).square_()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_padded: Tensor, of_squared: Tensor) -> tuple[Tensor | None, ...]:
        (h,) = ctx.saved_tensors
        of_sum = _through_relu(torch.addcmul(of_padded[:, :-2], h, of_squared[:, None], value=2), h)
        return None, ctx.features.T @ of_sum, of_sum.sum(0)


class PConvolutions(torch.autograd.Function):
    """Eq. 9: the logits S relu(S U W1' + b1) W2' + b2, where u_v is [h_v, z] at unit length.

    z is the same for all nodes, so it folds into one column of W1, and S runs at half the width.
    b1 is one more column, which spares a pass over the layer's output in each direction.
    """

    @staticmethod
    def forward(
        ctx: Any, links: Links, padded: Tensor, squared: Tensor, z: Tensor, *weights: Tensor
    ) -> Tensor:
        (inner, outer), (w1, b1, w2, b2) = links, weights
        length, factor = lengths(squared, z)
        w_z = w1[:, -len(z) :]
        folded = torch.cat([w1[:, : -len(z)], w_z.mv(z)[:, None], b1[:, None]], dim=1)
        gathered = inner @ (padded * factor[:, None])
        gathered[:, -1] = 1
        first = (gathered @ folded.T).relu_()
        ctx.links = links
        ctx.save_for_backward(padded, z, length, factor, w_z, folded, gathered, first, w2)
        return (outer @ (first @ w2.T.contiguous())).add_(b2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_logits: Tensor) -> tuple[Tensor | None, ...]:
        inner, outer = ctx.links
        padded, z, length, factor, w_z, folded, gathered, first, w2 = ctx.saved_tensors
        of_scores = outer.T @ of_logits
        of_first = _through_relu(of_scores @ w2, first)
        of_folded, of_rows = (gathered.T @ of_first).T, inner.T @ (of_first @ folded)
        of_factor = (of_rows * padded).mv(z.new_ones(padded.shape[1]))  # quicker than a sum over short rows
        of_squared = of_factor.mul_(factor.square()).div_(length).mul_(-0.5)
        of_column, of_b1 = of_folded[:, -2:].unbind(1)
        of_z = torch.addmv(z * of_squared.sum(), w_z.T, of_column, beta=2)
        of_w1 = torch.cat([of_folded[:, :-2], torch.outer(of_column, z)], dim=1)
        of_weights = of_w1, of_b1.contiguous(), of_scores.T @ first, of_logits.sum(0)
        return None, of_rows.mul_(factor[:, None]), of_squared, of_z, *of_weights
