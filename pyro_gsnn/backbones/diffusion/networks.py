"""q_net1, q_net2 and p_net of the diffusion backbone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.diffusion.filters import (
    NUM_FILTER_PARAMETERS,
    Filter,
    column_factors,
    filter_at,
    interpolate,
    log_shares,
)
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.inference.networks import PNet, Sizes
from pyro_gsnn.nn.functional import dropout

EVIDENCE = ("settings", "profiles", "counts", "label_shift")
"""What DiffusionPNet knows before it trains."""


@dataclass(eq=False)
class DiffusionInputs:
    """Source nodes send logits to target nodes. In a whole graph both are all nodes.

    Attributes:
        embedding: (sources, width).
        neighbours: the targets' ``surroundings``; None unless the contrast is on.
        diffusion: gives the (targets, sources) operator for some parameters.
        own: the targets' embedding.
        votes: (targets, classes) shares of the training labels that reach each node.
        gain: (targets,) factors that even out how much the diffusion shrinks each node's logits.
        typical: rows of the fit's embedding, whose mean logits are taken out of what is sent; may be none.
        beliefs: q_net1's (targets, classes) log-probabilities; only the guide reads them.
    """

    embedding: Tensor
    neighbours: Tensor | None
    diffusion: Callable[[Filter], Any]
    own: Tensor
    votes: Tensor
    gain: Tensor
    typical: Tensor
    beliefs: Tensor | None = None


class Perceptron(nn.Module):
    """Logits from one row of the embedding. Column ``factors`` are folded into the first weights."""

    def __init__(self, width: int, sizes: Sizes, dropout_rate: float) -> None:
        super().__init__()
        self.first, self.dropout_rate = nn.Linear(width, sizes.hidden), dropout_rate
        nn.init.zeros_(self.first.bias)
        self.second = nn.Parameter(torch.randn(sizes.hidden, sizes.classes) * sizes.hidden**-0.5)

    def hidden(self, rows: Tensor, factors: Tensor) -> Tensor:
        hidden = nn.functional.linear(rows, self.first.weight * factors, self.first.bias).relu_()
        return dropout(hidden, self.dropout_rate, self.training)

    def forward(self, rows: Tensor, factors: Tensor) -> Tensor:
        # With the weights stored class by class, their gradient takes a quarter of the time.
        return nn.functional.linear(self.hidden(rows, factors), self.second.T.contiguous())


class Perceptrons(NamedTuple):
    """One that reads a node's own embedding and, if the contrast is on, one that reads its surroundings."""

    of_own: Perceptron
    of_neighbours: Perceptron | None

    @classmethod
    def new(cls, points: Tensor, sizes: Sizes, contrast: bool, dropout_rate: float) -> Self:
        """For an embedding as wide as ``points``, and on its device."""
        with torch.device(points.device):
            own = Perceptron(points.shape[1], sizes, dropout_rate)
            return cls(own, Perceptron(2 * points.shape[1], sizes, dropout_rate) if contrast else None)


class FilterNetwork(nn.Module):
    """gain * diffusion(perceptron(embedding)) + contrast + votes, before and after the diffusion."""

    def __init__(self, perceptrons: Perceptrons, node_dropout: float) -> None:
        super().__init__()
        self.of_own, self.of_neighbours = perceptrons
        self.bias = nn.Parameter(torch.zeros_like(self.of_own.second[0]))
        self.node_dropout = node_dropout

    @property
    def _sends_hidden(self) -> bool:
        """The last layer commutes with the diffusion, so the narrower of its two sides is sent."""
        hidden, classes = self.of_own.second.shape
        return hidden < classes

    def _message(self, rows: Tensor, factors: Tensor) -> Tensor:
        return self.of_own.hidden(rows, factors) if self._sends_hidden else self.of_own(rows, factors)

    def sent(self, inputs: DiffusionInputs, factors: Tensor) -> Tensor:
        """Each source's own message. A dropped node sends none, and it is never computed."""
        embedding, size = inputs.embedding, len(inputs.embedding)
        if not self.training or self.node_dropout == 0:
            return self._centred(self._message(embedding, factors), inputs, factors)
        kept = torch.randperm(size, device=embedding.device)[: max(1, round(size * (1 - self.node_dropout)))]
        sent = self._message(embedding.index_select(0, kept), factors)
        sent = self._centred(sent, inputs, factors) * (size / len(kept))
        return sent.new_zeros(size, sent.shape[1]).index_copy(0, kept, sent)

    def _centred(self, sent: Tensor, inputs: DiffusionInputs, factors: Tensor) -> Tensor:
        if not len(inputs.typical):
            return sent
        return sent - (sent if self.training else self._message(inputs.typical, factors)).mean(0)

    def received(
        self, inputs: DiffusionInputs, arrived: Tensor, parameters: Filter, factors: Tensor, offset: Tensor
    ) -> Tensor:
        """The targets' logits, from the diffused ``sent`` and an ``offset`` for each class."""
        if self._sends_hidden:
            by_class = self.of_own.second.T @ (arrived.T * inputs.gain)
        else:
            by_class = arrived.T.contiguous() * inputs.gain
        if self.of_neighbours is not None:
            around = self.of_neighbours(inputs.neighbours, factors.repeat(2))
            by_class = by_class.addcmul(around.T, parameters.contrast)
        return by_class.addcmul_(inputs.votes.T, parameters.votes).add_((self.bias + offset)[:, None]).T


class DiffusionPNet(FilterNetwork, PNet):
    """The network under the filter that z sets, plus the log shares that z sets.

    z is detached here. The training labels, which the perceptron can memorise, would always ask for no
    diffusion at all, so z answers to ``held_out_likelihood`` instead.

    Attributes:
        settings: what each parameter is at each knot of z. It is saved, so a model's z keeps its meaning.
        profiles: the log-likelihood of held-out labels at those knots.
        counts: the evidence for the classes' shares; all zero holds them even.
        label_shift: the log ratio of each class's share among the training labels to its share of all nodes.
    """

    settings: Tensor
    profiles: Tensor
    counts: Tensor
    label_shift: Tensor

    def __init__(
        self, embedding: Embedding, perceptrons: Perceptrons, node_dropout: float, **evidence: Tensor
    ) -> None:
        super().__init__(perceptrons, node_dropout)
        self.embedding = embedding
        for name in EVIDENCE:
            self.register_buffer(name, evidence[name].clone())

    def encode(self, inputs: DiffusionInputs) -> None:
        return None

    def states(self, inputs: DiffusionInputs, encoded: None) -> Tensor:
        return self.of_own.first(inputs.own).relu()

    def forward(self, inputs: DiffusionInputs, encoded: None, z: Tensor) -> Tensor:
        z = z.detach()
        parameters = filter_at(self.settings, z)
        factors = column_factors(self.embedding.spread, parameters)
        arrived = inputs.diffusion(parameters) @ self.sent(inputs, factors)
        return self.received(inputs, arrived, parameters, factors, log_shares(z * self.counts.any()))

    def as_picked(self, log_probs: Tensor) -> Tensor:
        return (log_probs + self.label_shift).log_softmax(-1)

    def held_out_likelihood(self, z: Tensor) -> Tensor:
        """Relative to its largest value, so that the loss stays readable."""
        best = torch.xlogy(self.counts, self.counts / self.counts.sum().clamp_min(1e-9)).sum()
        return (
            interpolate(self.profiles, z[..., :NUM_FILTER_PARAMETERS]).sum(-1)
            + log_shares(z) @ self.counts
            - best
        )


class DiffusionQNet1(nn.Module):
    """It has no weights of its own: its beliefs are the pseudo-labels, which follow p_net."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.hidden

    def forward(self, inputs: DiffusionInputs) -> tuple[Tensor, Tensor]:
        assert inputs.beliefs is not None
        hidden = inputs.own[:, : self.width]
        missing = self.width - hidden.shape[1]
        return nn.functional.pad(hidden, (0, missing)) if missing else hidden, inputs.beliefs


class DiffusionQNet2(nn.Module):
    """The Normal that matches the held-out evidence, plus a learned correction from the labels' shares."""

    loc: Tensor
    scale: Tensor
    _DAMPING = 0.1  # Adam's steps suit the perceptron, and would shake z

    def __init__(self, correction: nn.Linear, loc: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.correction = correction
        self.register_buffer("loc", loc)
        self.register_buffer("scale", scale)

    @staticmethod
    def no_correction(sizes: Sizes, device: torch.device) -> nn.Linear:
        correction = nn.Linear(sizes.classes, 2 * sizes.latent, device=device)
        for parameter in correction.parameters():
            nn.init.zeros_(parameter)
        return correction

    def forward(self, hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        shift, stretch = (self._DAMPING * self.correction(labels.mean(0))).chunk(2)
        return self.loc + self.scale * shift, self.scale * stretch.exp()

    def expected(self, hidden: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward(hidden, probabilities)  # the pooled message is linear in the labels
