"""The processes that torchrun starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyro_gsnn.errors import InputError


def rank() -> int | None:
    """This process's place among several; None when it is alone."""
    return int(os.environ.get("RANK", "0")) if int(os.environ.get("WORLD_SIZE", "1")) > 1 else None


@contextmanager
def process_group(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Join the others, if any, over gloo or NCCL. Yields the model's settings with this process's own GPU."""
    if rank() is None:
        yield settings
        return
    import torch
    import torch.distributed as distributed

    from pyro_gsnn.core.runtime import resolve_device

    device = resolve_device(settings.get("device", "auto"))
    if device.type == "cuda":
        if device.index is not None:
            raise InputError(f"--device {device} would put every process on one GPU. Use --device cuda.")
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield settings | {"device": str(device)}
    finally:
        distributed.destroy_process_group()
