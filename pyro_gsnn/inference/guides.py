"""Guides q(Y_U, z | A, X, Y_L). Each draws the sites ``y_U`` and ``z`` from what q_net1 and q_net2 give."""

import pyro
import torch
from torch import nn

from pyro_gsnn.inference.encoders import Encoders
from pyro_gsnn.inference.networks import Sizes


class Guide(nn.Module):
    """Subclass this for a guide of your own; see docs/ablations.md.

    Args:
        sizes: the numbers of classes, hidden units and coordinates of z.
    """

    enumerates = False
    """Whether ``y_U`` is summed out exactly, which needs ``TraceEnum_ELBO``."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes

    def forward(self, q: Encoders) -> None:
        """Draw the sites ``y_U``, within ``q.unlabelled``, and ``z``, with the event shape ``q.z_shape``."""
        raise NotImplementedError


class RelaxedGuide(Guide):
    """The paper's: a straight-through draw of Y_U, then z given all labels."""

    def forward(self, q: Encoders) -> None:
        with q.unlabelled:
            y = pyro.sample("y_U", q.relaxed_labels())  # Eq. 7
        pyro.sample("z", q.normal(*q.q_net2(y)))  # Eq. 8


class EnumeratedGuide(Guide):
    """Y_U is summed out. That is exact only because z reads expected messages and no drawn label."""

    enumerates = True

    def forward(self, q: Encoders) -> None:
        pyro.sample("z", q.normal(*q.q_net2_expected()))
        with q.unlabelled:
            pyro.sample("y_U", q.discrete_labels(), infer={"enumerate": "parallel"})


class MeanFieldGuide(Guide):
    """z ignores Y_U."""

    def forward(self, q: Encoders) -> None:
        with q.unlabelled:
            y = pyro.sample("y_U", q.relaxed_labels())
        pyro.sample("z", q.normal(*q.q_net2(torch.zeros_like(y))))


class PointGuide(Guide):
    """A point estimate of z: the ablation that shows what its uncertainty adds."""

    def forward(self, q: Encoders) -> None:
        with q.unlabelled:
            y = pyro.sample("y_U", q.relaxed_labels())
        loc, _ = q.q_net2(y)
        pyro.sample("z", q.point(loc))


GUIDES: dict[str, type[Guide]] = {
    "relaxed": RelaxedGuide,
    "enumerated": EnumeratedGuide,
    "mean-field": MeanFieldGuide,
    "point": PointGuide,
}
