"""Flat dictionaries of tensors, as they are saved."""

import numpy as np
from torch import Tensor


def under_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def shapes_of(tensors: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def arrays_under(tensors: dict[str, Tensor], prefix: str) -> dict[str, np.ndarray]:
    return {name: part.cpu().numpy() for name, part in under_prefix(tensors, prefix).items()}
