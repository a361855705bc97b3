"""GSNN as a Pyro model and guide."""

import uuid
from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
from torch import Tensor, nn

from pyro_gsnn.inference.batch import Batch, take_rows
from pyro_gsnn.inference.encoders import Encoders
from pyro_gsnn.inference.likelihoods import Likelihood
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.objective import Objective
from pyro_gsnn.inference.priors import Labelled


class Program(nn.Module):
    """One latent z picks a classifier out of p_net's family, and that classifier labels every node."""

    def __init__(
        self,
        networks: Networks,
        prior: Callable[[Labelled], Any],
        posterior: Callable[[Encoders], None],
        objective: Objective,
        temperature: float,
        likelihood: Likelihood | None = None,
    ) -> None:
        super().__init__()
        self.networks, self.prior, self.posterior = networks, prior, posterior
        self.objective, self.temperature = objective, temperature
        self.likelihood = likelihood or networks.likelihood
        # Pyro's parameters are global by name: with a shared name, a second instance would not train.
        self._name = f"gsnn-{uuid.uuid4().hex[:12]}"

    def prior_of(self, batch: Batch, encoded: Any = None) -> Any:
        """p(z | A, X, Y_L), for one z."""
        p_net, inputs = self.networks.p_net, batch.inputs

        def states() -> Tensor:
            return p_net.states(inputs, p_net.encode(inputs) if encoded is None else encoded)[batch.labelled]

        return self.prior(Labelled(batch.labels, states))

    def model(self, batch: Batch) -> None:
        """z ~ p(z | A, X, Y_L);  y_v ~ likelihood(p_net(A, X, z)_v) for every v, observed on L."""
        p_net, likelihood = self.networks.p_net, self.likelihood
        encoded = batch.once("p_net", lambda: p_net.encode(batch.inputs))
        with self.objective.scales(batch):
            z = pyro.sample("z", self.prior_of(batch, encoded).expand([self.objective.z_draws]).to_event(1))
            if (held_out := p_net.held_out_likelihood(z)) is not None:
                pyro.factor("held_out", held_out.mean(-1))
            # Vectorised draws have a 1 in the place of the plates over nodes, which the outputs fill.
            outputs = p_net.for_draws(batch.inputs, encoded, z.squeeze(-3) if z.dim() > 2 else z)  # Eq. 9
            parameters = _over_draws(likelihood.parameters(outputs))
            with batch.labelled_plate():
                on_labelled = p_net.as_picked(take_rows(parameters, batch.labelled))
                pyro.sample("y_L", likelihood.distribution(on_labelled), obs=batch.labels)
            with batch.unlabelled_plate():
                stop = None if self.objective.trains_q_net1_on_unlabelled else "value"
                pyro.sample(
                    "y_U", likelihood.distribution(take_rows(parameters, batch.unlabelled), stop=stop)
                )
        if not self.training:
            _record_probabilities(_over_draws(likelihood.moments(outputs[..., : batch.nodes, :])))

    def guide(self, batch: Batch) -> None:
        """y_v ~ likelihood(q_net1(A, X)_v) on U (Eq. 7);  z ~ q_net2(hidden states, Y_L, Y_U) (Eq. 8)."""
        with self.objective.scales(batch):
            q = Encoders(self.networks, batch, self.objective, self.temperature, self.likelihood)
            self.posterior(q)
            with batch.labelled_plate():  # Eq. 10's last term; a guide's factor counts against the bound
                on_labelled = self.likelihood.distribution(take_rows(q.log_probs, batch.labelled))
                pyro.factor("supervision", -on_labelled.log_prob(batch.labels), has_rsample=True)

    def register(self) -> None:
        """Declare every weight to Pyro, for callers who bring their own ``SVI`` and optimiser."""
        pyro.module(self._name, self)


class ClassifierModel:
    """The model without its labels, for Eq. 11: ``Predictive`` supplies z, so the prior plays no part.

    ``Predictive`` first makes two passes of its own to learn the shapes. They get ``first_draw``, whose
    result is kept, so they cost nothing.
    """

    def __init__(self, networks: Networks, first_draw: Tensor) -> None:
        self.p_net, self.likelihood, self.first_draw = networks.p_net, networks.likelihood, first_draw
        self._of_first: Tensor | None = None

    def __call__(self, batch: Batch) -> None:
        z = pyro.sample("z", dist.Delta(self.first_draw, event_dim=1))
        if self._of_first is None:
            self._of_first = self._classify(batch, self.first_draw)
        is_first = z.data_ptr() == self.first_draw.data_ptr()  # to compare the values, a GPU is waited for
        _record_probabilities(self._of_first if is_first else self._classify(batch, z))

    def _classify(self, batch: Batch, z: Tensor) -> Tensor:
        encoded = batch.once("p_net", lambda: self.p_net.encode(batch.inputs))
        return self.likelihood.moments(self.p_net(batch.inputs, encoded, z)[: batch.nodes])


def _record_probabilities(probabilities: Tensor) -> None:
    with pyro.plate("nodes", probabilities.shape[-2], dim=-1, device=probabilities.device):
        pyro.deterministic("probs", probabilities, event_dim=1)


def _over_draws(values: Tensor) -> Tensor:
    """The mean over Algorithm 1's n draws of z."""
    return values.squeeze(-3) if values.shape[-3] == 1 else values.mean(-3)
