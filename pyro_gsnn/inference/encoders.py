"""q_net1 and q_net2 for one pass of the guide, as the distributions that a guide draws from."""

import pyro.distributions as dist
from torch import Tensor

from pyro_gsnn.inference.batch import Batch, take_rows
from pyro_gsnn.inference.distributions import Labels, PathNormal
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.objective import Objective
from pyro_gsnn.nn.functional import log_softmax


class Encoders:
    """What a guide is given.

    Attributes:
        hidden: q_net1's hidden states, (nodes, hidden).
        log_probs: q_net1's log-probabilities for every node, (nodes, classes).
        unlabelled: the plate over U, in which ``y_U`` is drawn.
        z_shape: the event shape of ``z``: (n, latent), for Algorithm 1's n draws.
    """

    def __init__(self, networks: Networks, batch: Batch, objective: Objective, temperature: float) -> None:
        self._networks, self._batch, self._temperature = networks, batch, temperature
        self._attached = objective.trains_q_net1_on_unlabelled
        self.hidden, logits = batch.once("q_net1", lambda: networks.q_net1(batch.inputs))
        self.log_probs = batch.once("log_q", lambda: log_softmax(logits))
        self._on_unlabelled = take_rows(self.log_probs, batch.unlabelled)
        self.unlabelled = batch.unlabelled_plate()
        self.z_shape = (objective.z_draws, networks.sizes.latent)

    def relaxed_labels(self) -> Labels:
        """q(Y_U) with reparameterised one-hot draws."""
        return Labels(self._on_unlabelled, self._temperature, stop=None if self._attached else "all")

    def discrete_labels(self) -> dist.OneHotCategorical:
        """q(Y_U) for enumeration, which goes silently wrong for a distribution that has ``rsample``."""
        return dist.OneHotCategorical(
            logits=self._on_unlabelled if self._attached else self._on_unlabelled.detach()
        )

    def q_net2(self, y_unlabelled: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and scale of z, each (latent,), given Y_L and these rows for U."""
        return self._networks.q_net2(self.hidden, self._all_labels(y_unlabelled))

    def q_net2_expected(self) -> tuple[Tensor, Tensor]:
        """The same from messages averaged over q(Y_U)."""
        return self._networks.q_net2.expected(self.hidden, self._all_labels(self._on_unlabelled.exp()))

    def normal(self, loc: Tensor, scale: Tensor) -> dist.TorchDistribution:
        """A Normal over z with the low-variance path gradient."""
        return PathNormal(loc.expand(self.z_shape), scale.expand(self.z_shape)).to_event(2)

    def _all_labels(self, y_unlabelled: Tensor) -> Tensor:
        batch = self._batch
        by_class = y_unlabelled.new_zeros(self.log_probs.T.shape).index_copy_(
            1, batch.labelled, batch.labels.T
        )
        return by_class.index_copy(1, batch.unlabelled, y_unlabelled.T).T
