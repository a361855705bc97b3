"""Small tensor operations in the forms that are fastest on graphs."""

import math

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.graph.sparse import Operand, SparseMatrix

_LONG_AXIS = 64  # classes; they fill the vector registers, and moving them would cost more than the softmax
_LEVELS = 2**8  # drawing the random bits is most of dropout's cost
_THIN_FROM = 0.7  # from this rate on, drawing the few kept entries is quicker than a mask


def masked_rate(rate: float) -> float:
    """The nearest rate that ``keep_mask`` can draw."""
    return min(round(rate * _LEVELS), _LEVELS - 1) / _LEVELS


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Dropout's multiplier: 0 with the probability ``masked_rate``, else what makes its mean 1.

    Eight entries come from each 64-bit draw, which is many times faster than ``bernoulli_``.
    """
    size = like.numel()
    words = torch.empty(math.ceil(size / 8), dtype=torch.int64, device=like.device).random_(-(2**63), None)
    dropped_levels = round(masked_rate(rate) * _LEVELS)
    levels = words.view(torch.int8)[:size].view(like.shape).to(like.dtype)
    # Arithmetic on floats is vectorised on the CPU; comparisons and casts from bool are not.
    return (
        levels.sub_(dropped_levels - _LEVELS // 2 - 1).clamp_(0, 1).mul_(_LEVELS / (_LEVELS - dropped_levels))
    )


def half_mask(like: Tensor) -> Tensor:
    """``keep_mask`` at a rate of one half, from one random bit an entry."""
    size = like.numel()
    words = torch.empty(math.ceil(size / 64), dtype=torch.int64, device=like.device).random_(-(2**63), None)
    bits = 2 ** torch.arange(8, dtype=torch.uint8, device=like.device)
    kept = (words.view(torch.uint8) & bits[:, None]).clamp_max_(1).mul_(2)
    return kept.view(-1)[:size].view(like.shape).to(like.dtype)


def dropout(values: Tensor, rate: float, training: bool = True) -> Tensor:
    """Inverted dropout."""
    return values * keep_mask(values, rate) if training and rate > 0 else values


def drop_features(features: Operand, rate: float, training: bool = True) -> Operand:
    """Dropout on features. Of sparse ones only stored values are drawn for: the same distribution."""
    if not isinstance(features, SparseMatrix):
        return dropout(features, rate, training)
    if not training or rate == 0:
        return features
    # Thinning has a size that the host must learn, which would stall a GPU.
    if rate >= _THIN_FROM and features.device.type == "cpu":
        return features.thinned(kept_positions(len(features.values), rate), 1 / (1 - rate))
    return features.with_values(dropout(features.values, rate))


def kept_positions(size: int, rate: float) -> np.ndarray:
    """The entries of ``size`` that dropout keeps, from geometric gaps: one draw for each survivor."""
    parts, reached = [], -1
    while reached < size:
        expected = (size - reached) * (1 - rate)
        uniform = torch.rand(int(expected + 4 * math.sqrt(expected)) + 1, device="cpu").clamp_min_(1e-12)
        gaps = uniform.log_().div_(math.log(rate)).numpy().astype(np.int64) + 1
        parts.append(reached + gaps.cumsum())
        reached = parts[-1][-1]
    positions = np.concatenate(parts)
    return positions[: positions.searchsorted(size)]


def _is_long_and_last(logits: Tensor) -> bool:
    return logits.shape[-1] >= _LONG_AXIS and logits.stride(-1) == 1


def log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis of (..., nodes, classes). A short last axis is slow, so it is moved inwards."""
    if _is_long_and_last(logits):
        return logits.log_softmax(-1)
    return logits.mT.contiguous().log_softmax(-2).mT


def softmax(logits: Tensor) -> Tensor:
    """Over the last axis of (..., nodes, classes); see ``log_softmax``."""
    if _is_long_and_last(logits):
        return logits.softmax(-1)
    return logits.mT.contiguous().softmax(-2).mT
