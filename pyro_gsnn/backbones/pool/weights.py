"""The members' weights before any label is seen."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member


def prior_weights(members: Sequence[Member], device: torch.device, labels_a_class: float = 0) -> Tensor:
    """(members,) weights that sum to 1.

    Members of one class, such as the regressions on each path, partly repeat each other. So n of them
    together weigh only the root of n times as much as one.
    """
    alike = Counter(type(member) for member in members)
    weights = [member.prior_weight(labels_a_class) / alike[type(member)] ** 0.5 for member in members]
    return torch.tensor(weights, device=device) / sum(weights)
