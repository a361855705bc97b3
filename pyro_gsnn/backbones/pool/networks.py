"""p_net, q_net1 and q_net2 of the pool.

    outputs_v = trust_v(z) * sharpness(z) * sum_m weight_m(z) evidence_mv + base

z has a coordinate for each member's log weight, and then those of ``OTHER_COORDINATES``.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pyro_gsnn.inference.likelihoods import Likelihood
from pyro_gsnn.inference.networks import PNet

OTHER_COORDINATES = {"sharpness": 0.3, "by_degree": 0.15, "without_edges": 0.7, "free": 1.0}
"""What one standard deviation of each adds to a logarithm."""
_WEIGHT_SPREAD = 1.5  # so that 40 labels can move most of the weight to another member, and 14 seldom do
# The labels of one period, or of one node, are alike, and the best member of the past is often not the next.
_WEIGHT_SPREAD_WITH_TIMES = 0.2
_USUAL_LOG_SHARPNESS = -0.1  # members that were fitted by their own likelihood are a little too sure


@dataclass(frozen=True)
class Scales:
    """How p_net reads z. They are saved, so that retuning one leaves the answers of saved models alone."""

    weight_spread: float
    usual_log_sharpness: float
    other_spreads: list[float]

    @classmethod
    def current(cls, has_times: bool = False) -> "Scales":
        weight_spread = _WEIGHT_SPREAD_WITH_TIMES if has_times else _WEIGHT_SPREAD
        return cls(weight_spread, _USUAL_LOG_SHARPNESS, list(OTHER_COORDINATES.values()))


@dataclass(frozen=True, eq=False)
class PoolInputs:
    """What p_net reads of each row.

    Attributes:
        evidence: (members, rows, width).
        context: (rows, 2), the standardised log degree and whether there is no edge.
        base: (rows, width), or one row for all.
    """

    evidence: Tensor
    context: Tensor
    base: Tensor

    def first(self, rows: int) -> "PoolInputs":
        """Views of the first rows."""
        return PoolInputs(self.evidence[:, :rows], self.context[:rows], self.base[:rows])


def centred(evidence: Tensor, task: str) -> Tensor:
    """Logits of classes lose their common offset, which means nothing."""
    return evidence - evidence.mean(-1, keepdim=True) if task == "class" else evidence


class PoolPNet(PNet):
    """``prior_weights`` are the members' at z = 0. A ``pinned`` pool stays there whatever z is."""

    prior_weights: Tensor
    _spreads: Tensor

    def __init__(self, prior_weights: Tensor, scales: Scales, likelihood: Likelihood, pinned: bool) -> None:
        super().__init__()
        self.register_buffer("prior_weights", prior_weights)
        spreads = prior_weights.new_tensor(scales.other_spreads)
        self.register_buffer("_spreads", spreads, persistent=False)
        self.scales, self.likelihood, self.pinned = scales, likelihood, pinned

    def _read(self, z: Tensor) -> tuple[Tensor, Tensor]:
        of_members, others = (z * (not self.pinned)).split([len(self.prior_weights), len(self._spreads)], -1)
        weights = (self.prior_weights.log() + self.scales.weight_spread * of_members).softmax(-1)
        return weights, others * self._spreads

    def weights(self, z: Tensor) -> Tensor:
        """(..., members) weights that sum to 1, from (..., latent) draws of z."""
        return self._read(z)[0]

    def sharpness(self, z: Tensor) -> Tensor:
        return (self._read(z)[1][..., 0] + self.scales.usual_log_sharpness).exp()

    def encode(self, inputs: PoolInputs) -> None:
        return None

    def states(self, inputs: PoolInputs, encoded: None) -> Tensor:
        """(rows, members) the mean size of each member's evidence."""
        return inputs.evidence.abs().mean(-1).T

    def forward(self, inputs: PoolInputs, encoded: None, z: Tensor) -> Tensor:
        weights, others = self._read(z)
        weights = weights * (others[..., :1] + self.scales.usual_log_sharpness).exp()
        evidence = torch.tensordot(weights, inputs.evidence, dims=1)
        log_trust = (others[..., 1:3] @ inputs.context.T)[..., None]
        return self.likelihood.outputs(evidence, inputs.base, log_trust, others[..., 3:, None])

    def for_draws(self, inputs: PoolInputs, encoded: None, z: Tensor) -> Tensor:
        return self(inputs, encoded, z)


class PoolQNet1(nn.Module):
    """A pool with weights of its own, which follows p_net's mean over z."""

    def __init__(self, p_net: PoolPNet, latent: int) -> None:
        super().__init__()
        self.point = nn.Parameter(p_net.prior_weights.new_zeros(latent))
        self._pool = (p_net,)  # not a submodule: p_net is saved once, under its own name

    def forward(self, inputs: PoolInputs) -> tuple[Tensor, Tensor]:
        return self._pool[0].states(inputs, None), self._pool[0](inputs, None, self.point)


class PoolQNet2(nn.Module):
    """A Normal with correlations, whose mean also reads the mean label.

    Its weights are in units of the prior's ``centre`` and ``unit``, so one rate of learning suits any prior.
    """

    centre: Tensor
    unit: Tensor
    broadcasts = True
    _START = 0.5  # of the prior's spread
    _DAMPING = 0.01  # the drawn labels are noise to z, to which Adam's full steps would tie it

    def __init__(self, latent: int, width: int, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(latent, device=device))
        self.register_buffer("unit", torch.ones(latent, device=device))
        self.loc, self.log_scale = (nn.Parameter(torch.zeros(latent, device=device)) for _ in range(2))
        self.couplings = nn.Parameter(torch.zeros(latent, latent, device=device))
        self.of_labels = nn.Parameter(torch.zeros(width, latent, device=device))

    def start_at(self, prior_draws: Tensor) -> None:
        """By quantiles, which a prior with heavy tails has too."""
        low, middle, high = prior_draws.quantile(prior_draws.new_tensor([0.159, 0.5, 0.841]), dim=0)
        self.centre.copy_(middle)
        self.unit.copy_((high - low).clamp_min(1e-6) / 2)

    def forward(self, hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        mean = labels.sum(-2) / labels.any(-1).sum(-1, keepdim=True).clamp_min(1)  # zeros stand for no label
        loc = self.loc + self._DAMPING * mean @ self.of_labels
        return self.centre + self.unit * loc, self.unit * self._START * self.log_scale.exp()

    def expected(self, hidden: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward(hidden, probabilities)  # the pooled message is linear in the labels

    def correlation_factor(self) -> Tensor:
        """The Cholesky factor of z's correlations."""
        factor = self.couplings.tril(-1) + torch.eye(len(self.loc), device=self.loc.device)
        return factor / factor.norm(dim=1, keepdim=True)
