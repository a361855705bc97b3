"""Trains the prior's network for the likelihood of unlabelled nodes after the posterior update."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from experiments.prior.cases import Case
from pyro_gsnn.backbones.pool.networks import PoolInputs, PoolPNet, Scales
from pyro_gsnn.backbones.pool.prior_network import PriorNetwork, features
from pyro_gsnn.backbones.pool.statistics import ROLES
from pyro_gsnn.inference.likelihoods import Categorical

_CASES_A_STEP = 8
_NODES_A_STEP = 128
_SMALLEST_UNIT = 0.05  # of a statistic that hardly varies for some role


@dataclass(frozen=True)
class Design:
    """``decay`` is the precision of a Normal prior on the network's weights, against a case's mean loss."""

    hidden: int = 16
    decay: float = 0.01
    epochs: int = 8
    rate: float = 0.02
    draws: int = 96


def _log_probabilities(case: Case, inputs: PoolInputs, z: Tensor) -> Tensor:
    """(draws, classes, rows); a softmax over a short last axis is slow."""
    p_net = PoolPNet(case.weights, Scales.current(), Categorical(), pinned=False)
    return p_net(inputs, None, z).transpose(1, 2).log_softmax(1)


def posterior_draws(case: Case, loc: Tensor, scale: Tensor, draws: int) -> tuple[Tensor, Tensor]:
    """Draws from the prior, and their log weights given the held-out labels. This stands in for SVI."""
    noise = torch.randn(draws // 2, len(loc))
    z = loc + scale * torch.cat([noise, -noise])
    on_labels = _log_probabilities(case, case.seen.first(len(case.targets)), z)
    return z, (on_labels * case.targets.T).sum((1, 2)).log_softmax(0)


def prior_of(network: PriorNetwork, case: Case) -> tuple[Tensor, Tensor]:
    return network(features(case.statistics, case.seen.evidence, case.members), case.members, case.weights)


def _loss(network: PriorNetwork, case: Case, draws: int) -> Tensor:
    z, log_weights = posterior_draws(case, *prior_of(network, case), draws)
    rows, scored = torch.randperm(len(case.truth))[:_NODES_A_STEP], case.scored
    inputs = PoolInputs(scored.evidence[:, rows], scored.context[rows], scored.base[rows])
    of_truth = _log_probabilities(case, inputs, z).gather(1, case.truth[rows].expand(len(z), 1, -1))[:, 0]
    return -(of_truth + log_weights[:, None]).logsumexp(0).mean()


def _untrained(cases: Sequence[Case], hidden: int) -> PriorNetwork:
    rows = torch.cat([features(case.statistics, case.seen.evidence, case.members) for case in cases])
    roles = torch.tensor([ROLES.index(role) for case in cases for role in case.members])
    by_role = [rows[roles == at] for at in range(len(ROLES))]
    centre = torch.stack([part.nanmean(0) for part in by_role]).nan_to_num(0)
    unit = (rows - centre[roles]).square().nanmean(0).sqrt().nan_to_num(1).clamp_min(_SMALLEST_UNIT)
    network = PriorNetwork(centre, unit.expand_as(centre).clone(), hidden)
    torch.nn.init.normal_(network.first, std=len(network.first) ** -0.5)
    return network


def trained(cases: Sequence[Case], design: Design) -> PriorNetwork:
    """It starts as the standard prior, and weight decay draws it back there."""
    torch.manual_seed(0)
    network = _untrained(cases, design.hidden)
    optimiser = torch.optim.Adam(network.parameters(), design.rate, weight_decay=design.decay)
    steps = design.epochs * math.ceil(len(cases) / _CASES_A_STEP)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(design.epochs):
        for batch in torch.randperm(len(cases)).split(_CASES_A_STEP):
            optimiser.zero_grad()
            torch.stack([_loss(network, cases[at], design.draws) for at in batch]).mean().backward()
            optimiser.step()
            schedule.step()
    return network


@torch.no_grad()
def predicted(case: Case, network: PriorNetwork | None, draws: int = 2048, samples: int = 40) -> Tensor:
    """(scored nodes, classes) probabilities; without a network, under the standard prior."""
    torch.manual_seed(0)
    zeros = torch.zeros(len(case.members) + len(Scales.current().other_spreads))
    z, log_weights = posterior_draws(
        case, *(prior_of(network, case) if network else (zeros, zeros + 1)), draws
    )
    picked = torch.searchsorted(log_weights.exp().cumsum(0), (torch.arange(samples) + 0.5) / samples)
    return _log_probabilities(case, case.scored, z[picked]).exp().mean(0).T
