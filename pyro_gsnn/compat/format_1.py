"""Models of format 1, from release 0.1.0."""

import torch
from torch import Tensor

from pyro_gsnn.nn.state import under_prefix

_MEMORY = "model.program.networks.memory."


def from_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The diffusion backbone kept a copy of the training labels, which is now the model's one memory."""
    memory = under_prefix(tensors, _MEMORY)
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(_MEMORY)}
    if memory and not under_prefix(tensors, "given."):
        keys = memory["keys"]
        given = {"keys": keys, "labels": memory["labels"], "roles": torch.zeros_like(keys, dtype=torch.int8)}
        given |= {"signed": keys[:0], "signatures": torch.zeros(0, 0, device=keys.device)}
        tensors |= {f"given.{name}": tensor for name, tensor in given.items()}
    return tensors
