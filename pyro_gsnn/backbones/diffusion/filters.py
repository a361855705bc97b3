"""What z means in the diffusion backbone: the nine parameters of a graph filter, then the classes' shares."""

from typing import NamedTuple

import torch
from torch import Tensor

KNOTS = (-2.0, -1.0, 0.0, 1.0, 2.0)
"""The values of a coordinate of z at which its parameter's settings are listed; between them it is linear."""

SHARE_SCALE = 1.0
"""The prior's standard deviation of each class's log share."""


class Filter(NamedTuple):
    """One classifier out of the family.

    Attributes:
        depth: hop k has the weight depth^k; near 0 the graph is ignored.
        band: gathers the weights into a bell around a few hops. That suits graphs where a node's own features
            are noisy and long walks soon forget their class.
        detail: about how many principal components of the features are used.
        focus: principal components are scaled by their spread to this power.
        lookalikes: the weight of added edges between nodes with like features.
        distrust: a given edge has the weight exp(-distrust * how unlike its ends are).
        guard: a given edge at a labelled node has the weight exp(-guard).
        votes: the weight of labels spread along edges.
        contrast: the weight of a second perceptron, which reads the mean features one and two steps away.
    """

    depth: Tensor
    band: Tensor
    detail: Tensor
    focus: Tensor
    lookalikes: Tensor
    distrust: Tensor
    guard: Tensor
    votes: Tensor
    contrast: Tensor


SETTINGS = {
    "depth": (0.05, 0.6, 1.05, 1.3, 1.6),
    "band": (0.0, 0.0, 0.0, 0.6, 1.5),
    "detail": (14.0, 28.0, 80.0, 160.0, 400.0),
    "focus": (-0.5, -0.25, 0.0, 0.6, 1.2),
    "lookalikes": (0.0, 0.02, 0.08, 0.25, 0.8),
    "distrust": (0.0, 0.0, 0.0, 0.0, 4.0),
    "guard": (0.0, 0.0, 0.0, 0.0, 8.0),
    "votes": (0.0, 0.0, 0.5, 2.0, 5.0),
    "contrast": (0.0, 0.0, 0.0, 0.5, 1.5),
}
NUM_FILTER_PARAMETERS = len(Filter._fields)


def interpolate(table: Tensor, z: Tensor) -> Tensor:
    """Read each row of a (parameters, knots) table at its coordinate of z. Flat past the ends."""
    distance = z.clamp(KNOTS[0], KNOTS[-1])[..., None] - torch.linspace(
        KNOTS[0], KNOTS[-1], len(KNOTS), device=z.device
    )
    return ((1 - distance.abs()).clamp_min(0) * table).sum(-1)


def settings_table(device: torch.device) -> Tensor:
    return torch.tensor([SETTINGS[name] for name in Filter._fields], device=device)


def filter_at(table: Tensor, z: Tensor) -> Filter:
    return Filter(*interpolate(table, z[:NUM_FILTER_PARAMETERS]).unbind())


def is_guarded(parameters: Filter) -> bool:
    """Whether the edges at training nodes are all but cut."""
    return bool(parameters.guard > 1)


def uses_contrast(table: Tensor) -> bool:
    return bool(Filter(*table).contrast.any())


def log_shares(z: Tensor) -> Tensor:
    return (SHARE_SCALE * z[..., NUM_FILTER_PARAMETERS:]).log_softmax(-1)


def column_factors(spread: Tensor, parameters: Filter) -> Tensor:
    """The detail and focus parameters, as factors that keep the embedding's mean squared length at 1."""
    order = torch.arange(len(spread), device=spread.device)
    factors = spread**parameters.focus / (1 + (order / parameters.detail) ** 4)
    return factors / (factors * spread).norm()
