"""Row numbers: arrays on the host, where scipy reads them too, and tensors on a device."""

from typing import overload

import numpy as np
import torch
from torch import Tensor

Rows = np.ndarray | slice
HOST = torch.device("cpu")
"""Where a fit keeps the saved tensors that only NumPy reads, such as the keys of ids."""


@overload
def as_index(rows: np.ndarray | Tensor, device: torch.device) -> Tensor: ...
@overload
def as_index(rows: slice, device: torch.device) -> slice: ...
def as_index(rows: Rows | Tensor, device: torch.device) -> Tensor | slice:
    """What indexes any number of tensors on the device, for one copy. The array may be read-only."""
    if isinstance(rows, slice):
        return rows
    if isinstance(rows, Tensor):
        return rows.to(device)
    return torch.from_numpy(np.array(rows, dtype=np.int64)).to(device)
