"""q_net1 and q_net2 for one pass of the guide, as the distributions that a guide draws from."""

import pyro.distributions as dist
import torch
from torch import Tensor

from pyro_gsnn.inference.batch import Batch, take_rows
from pyro_gsnn.inference.distributions import PathMultivariateNormal, PathNormal
from pyro_gsnn.inference.likelihoods import Likelihood
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.objective import Objective


class Encoders:
    """What a guide is given.

    Attributes:
        hidden: q_net1's hidden states, (nodes, hidden).
        log_probs: q_net1's log-probabilities for every node, (nodes, classes), or other parameters.
        unlabelled: the plate over U, in which ``y_U`` is drawn.
        z_shape: the event shape of ``z``: (n, latent), for Algorithm 1's n draws.
    """

    def __init__(
        self,
        networks: Networks,
        batch: Batch,
        objective: Objective,
        temperature: float,
        likelihood: Likelihood,
    ) -> None:
        self._networks, self._batch, self._temperature = networks, batch, temperature
        self._likelihood = likelihood
        self._attached = objective.trains_q_net1_on_unlabelled
        self.hidden, logits = batch.once("q_net1", lambda: networks.q_net1(batch.inputs))
        self.log_probs = batch.once("log_q", lambda: likelihood.parameters(logits))
        self._on_unlabelled = take_rows(self.log_probs, batch.unlabelled)
        self.unlabelled = batch.unlabelled_plate()
        self.z_shape = (objective.z_draws, networks.sizes.latent)

    def relaxed_labels(self) -> dist.TorchDistribution:
        """q(Y_U) with reparameterised one-hot draws."""
        return self._likelihood.distribution(
            self._on_unlabelled, self._temperature, None if self._attached else "all"
        )

    def discrete_labels(self) -> dist.OneHotCategorical:
        """q(Y_U) for enumeration, which goes silently wrong for a distribution that has ``rsample``."""
        return dist.OneHotCategorical(
            logits=self._on_unlabelled if self._attached else self._on_unlabelled.detach()
        )

    def q_net2(self, y_unlabelled: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and scale of z, each (latent,), given Y_L and these rows for U."""
        if y_unlabelled.dim() == 2:
            return self._networks.q_net2(self.hidden, self._all_labels(y_unlabelled))
        # Vectorised draws. z stands outside the plate over nodes, so it has a 1 in that place.
        if getattr(self._networks.q_net2, "broadcasts", False):
            loc, scale = self._networks.q_net2(self.hidden, self._all_labels(y_unlabelled))
        else:
            loc, scale = map(
                torch.stack, zip(*map(self.q_net2, y_unlabelled.flatten(end_dim=-3)), strict=True)
            )
        shape = (*y_unlabelled.shape[:-2], 1, -1)
        return loc.reshape(shape), scale.reshape(shape) if scale.dim() > 1 else scale

    def q_net2_expected(self) -> tuple[Tensor, Tensor]:
        """The same from messages averaged over q(Y_U)."""
        return self._networks.q_net2.expected(self.hidden, self._all_labels(self._on_unlabelled.exp()))

    def _for_each_draw(self, values: Tensor) -> Tensor:
        values = values.unsqueeze(-2)
        return (
            values if values.shape[-2:] == self.z_shape else values.expand(*values.shape[:-2], *self.z_shape)
        )

    def normal(self, loc: Tensor, scale: Tensor) -> dist.TorchDistribution:
        """A Normal over z with the low-variance path gradient, and q_net2's correlations if it has any."""
        loc, scale = (self._for_each_draw(part) for part in torch.broadcast_tensors(loc, scale))
        if factor_of := getattr(self._networks.q_net2, "correlation_factor", None):
            return PathMultivariateNormal(loc, scale_tril=scale[..., None] * factor_of()).to_event(1)
        return PathNormal(loc, scale).to_event(2)

    def point(self, loc: Tensor) -> dist.TorchDistribution:
        """All of z's mass at ``loc``."""
        return dist.Delta(self._for_each_draw(loc), event_dim=2)

    def _all_labels(self, y_unlabelled: Tensor) -> Tensor:
        batch, draws = self._batch, y_unlabelled.shape[:-2]
        by_class = y_unlabelled.new_zeros(*draws, batch.labels.shape[1], len(self.hidden))
        by_class.index_copy_(-1, batch.labelled, batch.labels.T.expand(*draws, -1, -1))
        return by_class.index_copy(-1, batch.unlabelled, y_unlabelled.mT).mT
