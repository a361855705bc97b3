"""Distributions whose gradients Pyro's own get wrong, or too noisy, for GSNN."""

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.distributions.util import broadcast_shape
from torch import Tensor
from torch.nn.functional import softplus

from pyro_gsnn.nn.functional import softmax

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def gumbel_like(like: Tensor) -> Tensor:
    """Standard Gumbel noise, with the memory layout of ``like``."""
    return torch.rand_like(like).clamp_min_(1e-20).log_().neg_().log_().neg_()


class Labels(dist.TorchDistribution):
    """One-hot labels with ``log_prob(y) = sum_c y_c log p_c`` and straight-through Gumbel-softmax draws.

    Pyro's relaxed distribution scores a density instead of the class, and its plain straight-through one
    passes no gradient to the value, so ``Trace_ELBO`` would silently lose a term.

    ``log_probs`` are used as given: a mean of log-probabilities must not be renormalised. ``stop`` cuts
    the gradient of ``log_prob`` into the ``"value"``, or into ``"all"`` of it.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, log_probs: Tensor, temperature: float = 1.0, stop: str | None = None) -> None:
        self.log_probs, self.temperature, self.stop = log_probs, temperature, stop
        super().__init__(log_probs.shape[:-1], log_probs.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Labels":
        if tuple(batch_shape) == self.batch_shape:  # as every plate asks
            return self
        return type(self)(self.log_probs.expand(*batch_shape, -1), self.temperature, self.stop)

    @property
    def mean(self) -> Tensor:
        return softmax(self.log_probs)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        log_probs = self.expand((*sample_shape, *self.batch_shape)).log_probs
        scores = log_probs + gumbel_like(log_probs)
        soft = softmax(scores if self.temperature == 1 else scores / self.temperature)
        plain = soft.detach()
        labels = soft - plain  # zeros, with the gradient of ``soft``
        labels.detach().scatter_(-1, plain.max(-1, keepdim=True).indices, 1.0)
        return labels

    def log_prob(self, value: Tensor) -> Tensor:
        log_probs = self.log_probs.detach() if self.stop == "all" else self.log_probs
        return (log_probs * (value.detach() if self.stop else value)).sum(-1)


class PathNormal(dist.Normal):
    """A Normal whose parameters get no gradient from ``log_prob`` (Roeder et al. 2017).

    The dropped term has mean zero, and its noise alone would hold the KL of z far above its optimum.
    """

    def log_prob(self, value: Tensor) -> Tensor:
        scale = self.scale.detach()
        standard = (value - self.loc.detach()) / scale
        return torch.addcmul(-_LOG_ROOT_TWO_PI - scale.log(), standard, standard, value=-0.5)


class StandardNormal(dist.Normal):
    """Give it zeros and ones. It spares the arithmetic on them."""

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.addcmul(self.loc - _LOG_ROOT_TWO_PI, value, value, value=-0.5)


class LabelSets(Labels):
    """Rows of 0 and 1 with these logits, and straight-through draws of the binary Concrete distribution."""

    support = constraints.independent(constraints.unit_interval, 1)

    @property
    def mean(self) -> Tensor:
        return self.log_probs.sigmoid()

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        logits = self.log_probs.expand(self._extended_shape(sample_shape))
        scores = logits + torch.rand_like(logits).logit_(1e-7)
        soft = (scores / self.temperature).sigmoid()
        return (scores > 0).to(soft.dtype) + (soft - soft.detach())

    def log_prob(self, value: Tensor) -> Tensor:
        logits = self.log_probs.detach() if self.stop == "all" else self.log_probs
        return ((value.detach() if self.stop else value) * logits - softplus(logits)).sum(-1)


class PathMultivariateNormal(dist.TorchDistribution):
    """``PathNormal`` with correlations. torch's own imports sympy, which takes half a second.

    Args:
        loc, scale_tril: (..., size) and (..., size, size), whose leading axes broadcast.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector
    has_rsample = True

    def __init__(self, loc: Tensor, scale_tril: Tensor) -> None:
        shape = broadcast_shape(loc.shape, scale_tril.shape[:-1])
        self.loc, self.scale_tril = loc.expand(shape), scale_tril
        super().__init__(torch.Size(shape[:-1]), loc.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "PathMultivariateNormal":
        return PathMultivariateNormal(self.loc.expand(*batch_shape, -1), self.scale_tril)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1).expand_as(self.loc)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.loc.shape).normal_()
        return self.loc + (self.scale_tril @ noise[..., None])[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        factor, offsets = self.scale_tril.detach(), value - self.loc.detach()
        standard = torch.linalg.solve_triangular(factor, offsets[..., None], upper=False)[..., 0]
        log_scales = factor.diagonal(dim1=-2, dim2=-1).log()
        return -(standard.square() / 2 + log_scales + _LOG_ROOT_TWO_PI).sum(-1)


class OneANode(dist.Independent):
    """``to_event(1)`` that also works on no nodes, as when every node is labelled; torch's reshape fails."""

    def log_prob(self, value: Tensor) -> Tensor:
        return self.base_dist.log_prob(value).sum(-1)
