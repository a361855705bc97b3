"""q_net1, q_net2 and p_net of the diffusion backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pyro_gsnn.nn.dials import (
    NUM_DIALS,
    Dials,
    focus_factors,
    interpolate,
    log_shares,
    read_dials,
    settings_table,
)
from pyro_gsnn.nn.diffusion import Diffusion
from pyro_gsnn.nn.embedding import Embedding
from pyro_gsnn.nn.functional import dropout
from pyro_gsnn.nn.links import Links
from pyro_gsnn.nn.networks import PNet, Sizes


@dataclass(eq=False)
class DiffusionInputs:
    """A graph as the diffusion networks read it.

    Attributes:
        embedding: (nodes, width).
        neighbours: the mean embedding of each node's neighbours; None unless the contrast dial is in use.
        votes: (nodes, classes) shares of the training labels that reach each node.
        beliefs: q_net1's (nodes, classes) log-probabilities; None until it has made a pass.
    """

    embedding: Tensor
    neighbours: Tensor | None
    links: Links
    votes: Tensor
    beliefs: Tensor | None = None

    def diffuse(self, logits_of: "NodeLogits", dials: Dials, hops: int, drop: float) -> Tensor:
        """Spread every node's own logits. A dropped node sends none, and they are never computed."""
        if drop == 0:
            return Diffusion(self.links, dials, hops) @ logits_of(self.embedding, self.neighbours)
        size = len(self.embedding)
        kept = torch.randperm(size, device=self.embedding.device)[: max(1, round(size * (1 - drop)))]
        neighbours = None if self.neighbours is None else self.neighbours.index_select(0, kept)
        own = logits_of(self.embedding.index_select(0, kept), neighbours) * (size / len(kept))
        return Diffusion(self.links, dials, hops) @ own.new_zeros(size, own.shape[1]).index_copy(0, kept, own)


class NodeLogits:
    """A perceptron on each node alone, with the focus and contrast dials folded into its first weights."""

    def __init__(self, net: "DiffusionPNet", dials: Dials) -> None:
        self.net, self.contrast = net, dials.contrast
        self.factors = focus_factors(net.embedding.spread, dials.focus)

    def __call__(self, embedding: Tensor, neighbours: Tensor | None) -> Tensor:
        net = self.net
        hidden = nn.functional.linear(embedding, net.own.weight * self.factors, net.own.bias)
        if neighbours is not None and net.neighbours is not None:
            hidden = hidden.addmm(neighbours, (net.neighbours.weight * (self.factors * self.contrast)).T)
        return dropout(hidden.relu_(), net.hidden_dropout, net.training) @ net.output.weight.T


class DiffusionPNet(PNet):
    """logits = diffusion_z(perceptron_z(embedding)) + votes_z + log shares_z.

    z is detached here. The training labels, which the perceptron can memorise, would always ask for no
    diffusion at all, so z answers to ``held_out_likelihood`` instead.
    """

    settings: Tensor
    profiles: Tensor
    counts: Tensor
    label_shift: Tensor

    def __init__(
        self,
        embedding: Embedding,
        sizes: Sizes,
        *,
        hops: int,
        node_dropout: float,
        hidden_dropout: float,
        contrast: bool,
    ) -> None:
        super().__init__()
        self.embedding, self.hops = embedding, hops
        self.node_dropout, self.hidden_dropout = node_dropout, hidden_dropout
        self.own = nn.Linear(embedding.width, sizes.hidden)
        self.neighbours = nn.Linear(embedding.width, sizes.hidden, bias=False) if contrast else None
        self.output = nn.Linear(sizes.hidden, sizes.classes)
        nn.init.zeros_(self.own.bias)
        nn.init.zeros_(self.output.bias)
        nn.init.normal_(self.output.weight, std=sizes.hidden**-0.5)
        # Saved with the model, so that its z keeps its meaning.
        self.register_buffer("settings", settings_table(torch.device("cpu")))
        self.register_buffer("profiles", torch.zeros_like(self.settings))
        self.register_buffer("counts", torch.zeros(sizes.classes))
        self.register_buffer("label_shift", torch.zeros(sizes.classes))
        self.register_buffer("shares_free", torch.ones(()))

    def encode(self, inputs: DiffusionInputs) -> None:
        return None

    def states(self, inputs: DiffusionInputs, encoded: None) -> Tensor:
        return self.own(inputs.embedding).relu()

    def forward(self, inputs: DiffusionInputs, encoded: None, z: Tensor) -> Tensor:
        z = z.detach()
        dials = read_dials(self.settings, z)
        spread = inputs.diffuse(NodeLogits(self, dials), dials, self.hops, self.node_dropout * self.training)
        offset = self.output.bias + log_shares(z * self.shares_free)
        return spread.T.contiguous().addcmul_(inputs.votes.T, dials.votes).add_(offset[:, None]).T

    def as_picked(self, log_probs: Tensor) -> Tensor:
        return (log_probs + self.label_shift).log_softmax(-1)

    def held_out_likelihood(self, z: Tensor) -> Tensor:
        return interpolate(self.profiles, z[:, :NUM_DIALS]).sum(-1) + log_shares(z) @ self.counts


class DiffusionQNet1(nn.Module):
    """q_net1 has no weights of its own: it is p_net's running mean, sharpened and balanced by the teacher."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.hidden

    def forward(self, inputs: DiffusionInputs) -> tuple[Tensor, Tensor]:
        assert inputs.beliefs is not None
        hidden = inputs.embedding[:, : self.width]
        missing = self.width - hidden.shape[1]
        return nn.functional.pad(hidden, (0, missing)) if missing else hidden, inputs.beliefs


class DiffusionQNet2(nn.Module):
    """The Normal that matches the held-out evidence, plus a learned correction that reads the labels' shares."""

    loc: Tensor
    scale: Tensor
    _DAMPING = 0.1  # Adam's steps suit the perceptron, and would shake z

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.register_buffer("loc", torch.zeros(sizes.latent))
        self.register_buffer("scale", torch.ones(sizes.latent))
        self.correction = nn.Linear(sizes.classes, 2 * sizes.latent)
        for parameter in self.correction.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        shift, stretch = (self._DAMPING * self.correction(labels.mean(0))).chunk(2)
        return self.loc + self.scale * shift, self.scale * stretch.exp()

    def expected(self, hidden: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward(hidden, probabilities)  # the pooled message is linear in the labels
