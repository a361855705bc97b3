"""Priors p(z | A, X, Y_L). Each maps the labelled nodes to a distribution over one z."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pyro.distributions as dist
import torch
from pyro.distributions.transforms import AffineAutoregressive
from pyro.nn import AutoRegressiveNN
from torch import Tensor, nn

from pyro_gsnn.inference.distributions import StandardNormal
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.inference.q_net2 import QNet2


@dataclass(eq=False)
class Labelled:
    """What a prior may depend on: the one-hot ``labels`` of the training nodes, and their ``states``."""

    labels: Tensor
    compute_states: Callable[[], Tensor]

    @cached_property
    def states(self) -> Tensor:
        """p_net's (labelled, hidden) view of A and X. It costs nothing unless it is read."""
        return self.compute_states()


class Prior(nn.Module):
    """Subclass this for a prior of your own; see docs/ablations.md.

    Args:
        sizes: the numbers of classes, hidden units and coordinates of z.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        """A distribution with event shape (latent,) and no batch shape."""
        raise NotImplementedError

    def standard_normal(self, labelled: Labelled) -> dist.TorchDistribution:
        """Normal(0, I) with event shape (latent,), on the device of ``labelled``."""
        zeros = labelled.labels.new_zeros(self.sizes.latent)
        return StandardNormal(zeros, torch.ones_like(zeros)).to_event(1)


class StandardPrior(Prior):
    """Normal(0, I)."""

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        return self.standard_normal(labelled)


class LearnedPrior(Prior):
    """A Normal with what the backbone expects of this graph; Normal(0, I) if it has no expectation.

    The pool's comes from a network that was trained once, on generated graphs. A model saves the mean and the
    spread that it was given, so it doesn't depend on that network afterwards.
    """

    loc: Tensor
    scale: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.register_buffer("loc", torch.zeros(sizes.latent))
        self.register_buffer("scale", torch.ones(sizes.latent))

    def expect(self, loc: Tensor, scale: Tensor) -> None:
        """Set the (latent,) mean and spread."""
        self.loc.copy_(loc)
        self.scale.copy_(scale)

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        return dist.Normal(self.loc, self.scale).to_event(1)


class ConditionalPrior(Prior):
    """A Normal from pooling over the labelled nodes alone, as in a neural process."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.pool = QNet2(sizes)

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        return dist.Normal(*self.pool(labelled.states, labelled.labels)).to_event(1)


class MixturePrior(Prior):
    """A learned mixture of diagonal Normals."""

    def __init__(self, sizes: Sizes, components: int = 5) -> None:
        super().__init__(sizes)
        _require_count("components", components)
        self.logits = nn.Parameter(torch.zeros(components))
        self.loc = nn.Parameter(torch.randn(components, sizes.latent) * sizes.latent**-0.5)
        self.log_scale = nn.Parameter(torch.zeros(components, sizes.latent))

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        components = dist.Normal(self.loc, self.log_scale.exp()).to_event(1)
        return dist.MixtureSameFamily(dist.Categorical(logits=self.logits), components)


class FlowPrior(Prior):
    """Normal(0, I) through learned affine autoregressive transforms, which start close to the identity."""

    def __init__(self, sizes: Sizes, layers: int = 2, width: int = 64) -> None:
        super().__init__(sizes)
        _require_count("layers", layers)
        _require_count("width", width)
        nets = [AutoRegressiveNN(sizes.latent, [max(width, sizes.latent)]) for _ in range(layers)]
        with torch.no_grad():
            for net in nets:
                net.layers[-1].weight.mul_(0.01)
                net.layers[-1].bias.zero_()
        self.layers = nn.ModuleList(AffineAutoregressive(net) for net in nets)

    def forward(self, labelled: Labelled) -> dist.TorchDistribution:
        # Inverted, so that the density, which every step needs, takes one pass and not one a dimension.
        return dist.TransformedDistribution(
            self.standard_normal(labelled), [layer.inv for layer in self.layers]
        )


def _require_count(name: str, value: int) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} is {value!r}, not a whole number from 1 up")


PRIORS: dict[str, type[Prior]] = {
    "standard": StandardPrior,
    "learned": LearnedPrior,
    "conditional": ConditionalPrior,
    "mixture": MixturePrior,
    "flow": FlowPrior,
}
