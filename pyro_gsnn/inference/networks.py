"""What the model and the guide need from a backbone."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pyro_gsnn.inference.likelihoods import Categorical, Likelihood


@dataclass(frozen=True)
class Sizes:
    """The widths that a guide or a prior is built for."""

    classes: int
    hidden: int
    latent: int


class PNet(nn.Module):
    """Eq. 9, in two stages so that draws of z share the first."""

    def encode(self, inputs: Any) -> Any:
        """The work that doesn't depend on z."""
        raise NotImplementedError

    def states(self, inputs: Any, encoded: Any) -> Tensor:
        """A (nodes, hidden) summary of A and X, for a conditional prior."""
        raise NotImplementedError

    def forward(self, inputs: Any, encoded: Any, z: Tensor) -> Tensor:
        """Logits (nodes, classes) of the classifier that one z picks."""
        raise NotImplementedError

    def for_draws(self, inputs: Any, encoded: Any, z: Tensor) -> Tensor:
        """(..., nodes, classes) for (..., latent) draws, one at a time."""
        if z.shape[:-1] == (1,):
            return self(inputs, encoded, z.squeeze(0)).unsqueeze(0)
        each = [self(inputs, encoded, draw) for draw in z.flatten(end_dim=-2)]
        return torch.stack(each).unflatten(0, z.shape[:-1])

    def as_picked(self, log_probs: Tensor) -> Tensor:
        """The labelled nodes' log-probabilities, allowing for how they were picked."""
        return log_probs

    def held_out_likelihood(self, z: Tensor) -> Tensor | None:
        """The log-likelihood of cross-fitted labels for each of (..., latent) draws, if there is one."""
        return None


class Networks(nn.Module):
    """The three networks of one backbone.

    ``out_of_fold``: p_net's outputs on L come from fits that never saw those labels.
    """

    def __init__(
        self,
        sizes: Sizes,
        q_net1: nn.Module,
        q_net2: Any,
        p_net: Any,
        likelihood: Likelihood | None = None,
        out_of_fold: bool = False,
    ) -> None:
        super().__init__()
        self.sizes, self.q_net1, self.q_net2, self.p_net = sizes, q_net1, q_net2, p_net
        self.likelihood, self.out_of_fold = likelihood or Categorical(), out_of_fold
