"""Eq. 11: draws of z from the guide, and the mean of p_net's probabilities over them."""

import dataclasses
import math
from collections.abc import Iterator

import torch
from pyro import poutine
from pyro.infer import Predictive
from torch import Tensor

from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.program import ClassifierModel, Program

# Predictive holds all of a call's draws at once, so a call gets only as many as fit in this many floats.
_FLOATS_A_CALL = 2**24
_LEAST_LIKELIHOOD = 0.01  # truncates importance weights, so that one draw can't take them all
_DRAWS_FOR_KL = 256  # the estimate is only reported, so a few percent of error is fine


@torch.no_grad()
def draw_z(program: Program, batch: Batch, samples: int) -> tuple[Tensor, float]:
    """``samples`` draws of z, each through its own draw of Y_U when n is 1, and the mean KL to the prior."""
    batch = dataclasses.replace(batch, shared={})
    prior = program.prior_of(batch)
    sites = [
        poutine.trace(program.guide).get_trace(batch).nodes["z"]
        for _ in range(math.ceil(samples / program.objective.z_draws))
    ]
    draws = torch.cat([site["value"] for site in sites])[:samples]
    kl = torch.stack([_kl(site["fn"], prior) for site in sites]).mean()
    return draws, float(kl) / program.objective.z_draws


def _kl(posterior: torch.distributions.Distribution, prior: torch.distributions.Distribution) -> Tensor:
    """Closed for two Normals and sampled otherwise. For a point mass this is -log p(z)."""
    inner = [getattr(each, "base_dist", None) for each in (posterior, prior)]
    if all(isinstance(each, torch.distributions.Independent) for each in (posterior, prior)) and all(
        isinstance(each, torch.distributions.Normal) for each in inner
    ):
        return torch.distributions.kl_divergence(*inner).sum()  # type: ignore[arg-type]
    z = posterior.sample((_DRAWS_FOR_KL,))
    return (posterior.log_prob(z) - prior.log_prob(z).sum(-1)).mean()


def _by_draw(networks: Networks, batch: Batch, draws: Tensor) -> Iterator[Tensor]:
    """(draws, nodes, width) moments of the likelihood, a few draws at a time."""
    batch = dataclasses.replace(batch, shared={})
    draws_a_call = max(1, _FLOATS_A_CALL // (max(sum(batch.totals), 1) * networks.sizes.classes))
    for chunk in draws.split(draws_a_call):
        predictive = Predictive(ClassifierModel(networks, chunk[0]), {"z": chunk}, return_sites=["probs"])
        yield predictive(batch)["probs"]


@torch.no_grad()
def leave_one_out(networks: Networks, batch: Batch, draws: Tensor) -> Tensor:
    """(nodes, classes) probabilities of a batch of labelled nodes, as if z had not seen each one's label.

    A draw is weighed by one over its likelihood of that label (Gelfand, Dey and Chang 1992).
    """
    total = draws.new_zeros(())
    for probabilities in _by_draw(networks, batch, draws):
        likelihoods = (probabilities * batch.labels).sum(-1, keepdim=True)
        total = total + (probabilities / likelihoods.clamp_min(_LEAST_LIKELIHOOD)).sum(0)
    return total / total.sum(-1, keepdim=True)


@torch.no_grad()
def average_over_z(networks: Networks, batch: Batch, draws: Tensor) -> tuple[Tensor, Tensor]:
    """The likelihood's mean moments, such as probabilities, and each node's mutual information with z."""
    total, total_entropy = draws.new_zeros(()), draws.new_zeros(())
    for probabilities in _by_draw(networks, batch, draws):
        total = total + probabilities.sum(0)
        total_entropy = total_entropy + networks.likelihood.entropy(probabilities).sum(0)
    mean = total / len(draws)
    return mean, (networks.likelihood.entropy(mean) - total_entropy / len(draws)).clamp_min(0)
