"""The paper's GSNN in plain, dense PyTorch, with no Pyro and no shortcut.

The tests hold the product's loss and gradients to this, and the benchmark times it. It is N x N on purpose.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.distributions import Normal
from torch.nn.functional import one_hot

from pyro_gsnn.graph import Graph


@dataclass(frozen=True)
class Noise:
    """Dropout multipliers of q_net1 and p_net, Gumbel noise on U, and (n, latent) standard Normals."""

    q_mask: Tensor
    p_mask: Tensor
    gumbel: Tensor
    normal: Tensor


class DenseGSNN:
    """``weights`` are named as in the ``gcn`` backbone's ``state_dict``."""

    def __init__(self, graph: Graph, weights: Mapping[str, Tensor]) -> None:
        device = next(iter(weights.values())).device
        self.weights = {name: weight.detach().clone().requires_grad_() for name, weight in weights.items()}
        self.s = torch.tensor(graph.adjacency.toarray(), device=device).fill_diagonal_(1)
        root = self.s.sum(1).rsqrt()
        self.s.mul_(root[:, None]).mul_(root)
        self.x = torch.tensor(sp.csr_array(graph.features).toarray(), device=device)
        self.x_normalised = self.x / (self.x.sum(1, keepdim=True) + 1e-4)
        train = graph.known_split.train
        self.labelled = torch.tensor(train, device=device)
        self.unlabelled = torch.tensor(np.setdiff1d(np.arange(graph.num_nodes), train), device=device)
        self.y_labelled = one_hot(torch.tensor(graph.labels[train], device=device), graph.num_classes).float()

    def draw_noise(self) -> Noise:
        hidden, latent = (len(self.weights[name]) for name in ("q_net1.first.bias", "q_net2.loc.bias"))
        return Noise(
            q_mask=self.x.new_empty(len(self.x), hidden).bernoulli_(0.5) / 0.5,
            p_mask=torch.empty_like(self.x).bernoulli_(0.1) / 0.1,
            gumbel=-self.x.new_empty(len(self.unlabelled), self.y_labelled.shape[1]).exponential_().log(),
            normal=self.x.new_empty(1, latent).normal_(),
        )

    def _linear(self, name: str, values: Tensor) -> Tensor:
        return values @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def q_net1(self, mask: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Eq. 7: hidden states and log-probabilities."""
        first = (
            self.s @ (self.x_normalised @ self.weights["q_net1.first.weight"])
            + self.weights["q_net1.first.bias"]
        )
        hidden = self.s @ (first.relu() * mask)
        return hidden, self._linear("q_net1.second", hidden).log_softmax(1)

    def messages(self, hidden: Tensor, labels: Tensor) -> Tensor:
        return self._linear(
            "q_net2.summary", self._linear("q_net2.message", torch.cat([hidden, labels], 1)).relu()
        )

    def q_net2(self, messages: Tensor) -> Normal:
        """Eq. 8."""
        trunk = self._linear("q_net2.trunk", messages.mean(0)).relu()
        return Normal(
            self._linear("q_net2.loc", trunk), 0.1 + 0.9 * self._linear("q_net2.scale", trunk).sigmoid()
        )

    def p_net(self, z: Tensor, mask: Tensor | float = 1.0) -> Tensor:
        """Eq. 9: log-probabilities."""
        h = ((self.x * mask) @ self.weights["p_net.embed.weight"] + self.weights["p_net.embed.bias"]).relu()
        u = torch.cat([h, z.expand(len(h), -1)], 1)
        u = u / (u.norm(dim=1, keepdim=True) + 1e-6)
        first = self._linear("p_net.first", self.s @ u).relu()
        return self._linear("p_net.second", self.s @ first).log_softmax(1)

    def all_labels(self, y_unlabelled: Tensor) -> Tensor:
        labels = self.x.new_zeros(len(self.x), self.y_labelled.shape[1])
        return labels.index_put((self.labelled,), self.y_labelled).index_put((self.unlabelled,), y_unlabelled)

    def loss(self, noise: Noise, objective: str = "balanced") -> Tensor:
        """Eq. 10, with one straight-through draw of Y_U."""
        hidden, log_q = self.q_net1(noise.q_mask)
        soft = (log_q[self.unlabelled] + noise.gumbel).softmax(1)
        y = one_hot(soft.argmax(1), soft.shape[1]) + soft - soft.detach()
        posterior = self.q_net2(self.messages(hidden, self.all_labels(y)))
        z = posterior.loc + posterior.scale * noise.normal
        log_ratio = Normal(posterior.loc.detach(), posterior.scale.detach()).log_prob(z) - Normal(
            0, 1
        ).log_prob(z)
        log_p = torch.stack([self.p_net(draw, noise.p_mask) for draw in z]).mean(0)
        fit_p, fit_q = (-(each[self.labelled] * self.y_labelled).sum(1) for each in (log_p, log_q))
        log_q, log_p, kl = log_q[self.unlabelled], log_p[self.unlabelled], log_ratio.sum(1).mean()
        if objective == "balanced":
            return fit_p.mean() + kl + (y.detach() * (log_q.detach() - log_p)).sum(1).mean() + fit_q.mean()
        alpha = 0.1 * len(self.x) / len(self.labelled)
        return fit_p.sum() + kl + (y * (log_q - log_p)).sum() + alpha * fit_q.sum()
