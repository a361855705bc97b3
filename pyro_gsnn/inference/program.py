"""GSNN as a Pyro model and guide."""

import uuid
from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_gsnn.inference.batch import Batch, take_rows
from pyro_gsnn.inference.distributions import Labels
from pyro_gsnn.inference.encoders import Encoders
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.objective import Objective
from pyro_gsnn.inference.priors import Labelled
from pyro_gsnn.nn.functional import log_softmax, softmax


class Program(nn.Module):
    """One latent z picks a classifier out of p_net's family, and that classifier labels every node."""

    def __init__(
        self,
        networks: Networks,
        prior: Callable[[Labelled], Any],
        posterior: Callable[[Encoders], None],
        objective: Objective,
        temperature: float,
    ) -> None:
        super().__init__()
        self.networks, self.prior, self.posterior = networks, prior, posterior
        self.objective, self.temperature = objective, temperature
        # Pyro's parameters are global by name: with a shared name, a second instance would not train.
        self._name = f"gsnn-{uuid.uuid4().hex[:12]}"

    def model(self, batch: Batch) -> None:
        """z ~ p(z | A, X, Y_L);  y_v ~ Categorical(p_net(A, X, z)_v) for every v, observed on L."""
        p_net, inputs = self.networks.p_net, batch.inputs
        encoded = batch.once("p_net", lambda: p_net.encode(inputs))
        labelled = Labelled(batch.labels, lambda: p_net.states(inputs, encoded)[batch.labelled])
        with self.objective.scales(batch):
            z = pyro.sample("z", self.prior(labelled).expand([self.objective.z_draws]).to_event(1))
            z = z.reshape(z.shape[-2:])  # Predictive pads a guide's draws with the plate's dimension
            if (held_out := p_net.held_out_likelihood(z)) is not None:
                pyro.factor("held_out", held_out.mean())
            logits = [p_net(inputs, encoded, draw) for draw in z]  # Eq. 9
            log_p = _mean([log_softmax(each) for each in logits])
            with batch.labelled_plate():
                pyro.sample(
                    "y_L", Labels(p_net.as_picked(take_rows(log_p, batch.labelled))), obs=batch.labels
                )
            with batch.unlabelled_plate():
                stop = None if self.objective.trains_q_net1_on_unlabelled else "value"
                pyro.sample("y_U", Labels(take_rows(log_p, batch.unlabelled), stop=stop))
        if not self.training:
            _record_probabilities(_mean([softmax(each) for each in logits]))

    def guide(self, batch: Batch) -> None:
        """y_v ~ Categorical(q_net1(A, X)_v) on U (Eq. 7);  z ~ q_net2(hidden states, Y_L, Y_U) (Eq. 8)."""
        with self.objective.scales(batch):
            q = Encoders(self.networks, batch, self.objective, self.temperature)
            self.posterior(q)
            with batch.labelled_plate():  # Eq. 10's last term; a guide's factor counts against the bound
                cross_entropy = -(take_rows(q.log_probs, batch.labelled) * batch.labels).sum(-1)
                pyro.factor("supervision", cross_entropy, has_rsample=True)

    def register(self) -> None:
        """Declare every weight to Pyro, for callers who bring their own ``SVI`` and optimiser."""
        pyro.module(self._name, self)


class ClassifierModel:
    """The model without its labels, for Eq. 11: ``Predictive`` supplies z, so the prior plays no part.

    ``Predictive`` first makes two passes of its own to learn the shapes. They get ``first_draw``, whose
    result is kept, so they cost nothing.
    """

    def __init__(self, networks: Networks, first_draw: Tensor) -> None:
        self.p_net, self.first_draw = networks.p_net, first_draw
        self._of_first: Tensor | None = None

    def __call__(self, batch: Batch) -> None:
        z = pyro.sample("z", dist.Delta(self.first_draw, event_dim=1))
        if self._of_first is None:
            self._of_first = self._classify(batch, self.first_draw)
        _record_probabilities(self._of_first if torch.equal(z, self.first_draw) else self._classify(batch, z))

    def _classify(self, batch: Batch, z: Tensor) -> Tensor:
        encoded = batch.once("p_net", lambda: self.p_net.encode(batch.inputs))
        return softmax(self.p_net(batch.inputs, encoded, z))


def _record_probabilities(probabilities: Tensor) -> None:
    with pyro.plate("nodes", len(probabilities), dim=-1, device=probabilities.device):
        pyro.deterministic("probs", probabilities, event_dim=1)


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean(0)
