"""The network of ``--prior learned``: from statistics of a graph and its members to z's mean and spread.

experiments/prior trains it on generated graphs, and writes the weights that lie beside this file.
"""

from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.pool.networks import OTHER_COORDINATES, Scales
from pyro_gsnn.backbones.pool.statistics import ROLES, member_statistics

WEIGHTS = Path(__file__).with_name("prior.safetensors")
_MOST_DEVIATIONS = 2.0  # of a statistic, so that an unusual graph is taken for the nearest usual one
_MOST_SHIFT, _MOST_LOG_SPREAD = 2.0, 0.7  # of a coordinate, so that labels can always overrule the prior


def features(statistics: dict[str, float], evidence: Tensor, roles: list[str]) -> Tensor:
    """(members, statistics): each member's own, and then the graph's."""
    of_members = torch.stack(list(member_statistics(evidence, roles).values()), dim=1)
    of_graph = of_members.new_tensor(list(statistics.values()))
    return torch.cat([of_members, of_graph.expand(len(roles), -1)], dim=1)


class PriorNetwork(nn.Module):
    """One perceptron reads each member in turn, beside a linear term for the member's role.

    It gives the member's own coordinate, and a vote on the other coordinates, weighed like its evidence.
    With weights of 0 it gives Normal(0, I).

    Args:
        centre, unit: (roles, statistics) the mean and spread of the ``features`` on the generated graphs.
    """

    centre: Tensor
    unit: Tensor

    def __init__(self, centre: Tensor, unit: Tensor, hidden: int) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("unit", unit)
        (roles, width), outputs = centre.shape, 2 * (1 + len(OTHER_COORDINATES))
        self.first = nn.Parameter(centre.new_zeros(width + roles, hidden))
        self.second = nn.Parameter(centre.new_zeros(hidden, outputs))
        self.shared = nn.Parameter(centre.new_zeros(width + roles, outputs))
        self.by_role = nn.Parameter(centre.new_zeros(roles, width))

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> Self:
        state = safetensors.torch.load_file(path)
        network = cls(state["centre"], state["unit"], len(state["second"]))
        network.load_state_dict(state)
        return network

    def forward(self, features: Tensor, roles: list[str], weights: Tensor) -> tuple[Tensor, Tensor]:
        """z's (latent,) mean and spread. ``weights`` are the members' at z = 0.

        A member of an unknown role keeps Normal(0, 1), and at the mean it keeps its weight.
        """
        known = [at for at, role in enumerate(roles) if role in ROLES]
        places = [ROLES.index(roles[at]) for at in known]
        standard = ((features[known] - self.centre[places]) / self.unit[places]).nan_to_num(0)
        standard = standard.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        inputs = torch.cat([standard, torch.eye(len(ROLES), device=standard.device)[places]], dim=1)
        outputs = inputs @ self.shared + (inputs @ self.first).tanh() @ self.second
        shifts, log_spreads = outputs.chunk(2, dim=1)
        shares = weights[known] / weights[known].sum()

        own = _bounded(shifts[:, 0] + (standard * self.by_role[places]).sum(1), _MOST_SHIFT)
        spread = Scales.current().weight_spread
        own = own - (shares.log() + spread * own).logsumexp(0) / spread
        loc, log_scale = weights.new_zeros(2, len(roles)).unbind()
        index = (torch.tensor(known, device=weights.device),)
        loc = torch.cat([loc.index_put(index, own), _bounded(shares @ shifts[:, 1:], _MOST_SHIFT)])
        log_scale = torch.cat([log_scale.index_put(index, log_spreads[:, 0]), shares @ log_spreads[:, 1:]])
        return loc, _bounded(log_scale, _MOST_LOG_SPREAD).exp()


def _bounded(values: Tensor, bound: float) -> Tensor:
    return bound * (values / bound).tanh()
