"""Puts the diffusion backbone together for a fit, and for any later graph."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_gsnn.backbones.base import Backbone, digest_of
from pyro_gsnn.backbones.diffusion.batches import choose_batch_size, describe_batches
from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.backbones.diffusion.filters import NUM_FILTER_PARAMETERS, column_factors, filter_at
from pyro_gsnn.backbones.diffusion.findings import describe
from pyro_gsnn.backbones.diffusion.first_guess import Guess, first_guess
from pyro_gsnn.backbones.diffusion.memory import LabelMemory
from pyro_gsnn.backbones.diffusion.networks import (
    DiffusionInputs,
    DiffusionPNet,
    DiffusionQNet1,
    DiffusionQNet2,
)
from pyro_gsnn.backbones.diffusion.operator import Diffusion, hop_weights
from pyro_gsnn.backbones.diffusion.plan import DiffusionPlan, noise_free_logits
from pyro_gsnn.backbones.diffusion.probe import as_table
from pyro_gsnn.backbones.diffusion.profile_likelihood import ProfileLikelihood
from pyro_gsnn.backbones.diffusion.pseudo_labels import PseudoLabeller
from pyro_gsnn.backbones.diffusion.shares import Shares, estimate_shares, stated_shares
from pyro_gsnn.backbones.diffusion.votes import spread_votes
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks, Sizes
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.nn.state import under_prefix

_CENTRE_BELOW = 0.25  # the diffused embedding's root mean square length; it is 1 before the diffusion
_DROPOUT_FADES_OVER = (0.35, 0.6)  # the shares' evenness; with two classes, a minority of 10% to 18%


class DiffusionBackbone(Backbone):
    _from_fit: tuple[str, DiffusionInputs] | None = None

    def _build(
        self, embedding: Embedding, memory: LabelMemory, settings: Tensor, hops: int, classes: int
    ) -> None:
        options = self.options
        sizes = Sizes(classes, options.hidden, NUM_FILTER_PARAMETERS + classes)
        with torch.device(self.device):
            self._memory, self._hops, self._q_net2 = memory, hops, DiffusionQNet2(sizes)
            self._p_net = DiffusionPNet(
                embedding, sizes, settings, options.node_dropout, options.hidden_dropout
            )
        self.networks = Networks(sizes, DiffusionQNet1(sizes), self._q_net2, self._p_net)
        self.networks.add_module("memory", memory)
        self.networks.register_buffer("hops", torch.tensor(hops, device=self.device))

    def restore(self, state: dict[str, Tensor], features: int, classes: int) -> None:
        embedding = Embedding(**under_prefix(state, "p_net.embedding."))
        memory = LabelMemory(**under_prefix(state, "memory."))
        self._build(embedding, memory, state["p_net.settings"], int(state["hops"]), classes)

    def embed(self, graph: Graph) -> Tensor:
        return self._p_net.embedding(graph.features)

    def batch(self, graph: Graph) -> Batch:
        from_fit, self._from_fit = self._from_fit, None  # used once, so that a model doesn't hold its graph
        if from_fit and from_fit[0] == digest_of(graph):
            inputs = from_fit[1]
        else:
            points = self.embed(graph)
            rows, labels = self._memory.find(graph, points)
            inputs, _ = self._inputs(
                points, CandidateEdges.build(graph.adjacency, points, rows), rows, labels
            )
        if graph.split is not None:  # the guide may be run on it
            inputs.beliefs = noise_free_logits(self._p_net, inputs, self._q_net2.loc)
        return Batch.whole(inputs, graph, self.device)

    def _inputs(
        self, points: Tensor, candidates: CandidateEdges, rows: Tensor, labels: Tensor
    ) -> tuple[DiffusionInputs, Tensor]:
        """The whole graph's inputs, and its embedding diffused at the mean of z."""
        parameters = filter_at(self._p_net.settings, self._q_net2.loc)
        diffusion = partial(Diffusion, candidates, hops=self._hops)
        votes = spread_votes(
            candidates, parameters, self._hops, rows, one_hot(labels, self.networks.sizes.classes).float()
        )
        diffused = (diffusion(parameters) @ points).mul_(
            column_factors(self._p_net.embedding.spread, parameters)
        )
        lengths = diffused.norm(dim=1)
        gain = 0.5 / (lengths + 0.1 * lengths.mean()).clamp_min(1e-3)
        neighbours = None if self._p_net.of_neighbours is None else candidates.surroundings(points)
        return DiffusionInputs(points, neighbours, diffusion, points, votes.T.contiguous().T, gain), diffused

    @torch.no_grad()
    def start(self, graph: Graph, structural: bool, parallel: bool) -> TrainingPlan:
        options, split = self.options, graph.known_split
        stated = stated_shares(options.class_prior, graph, self.device) if options.class_prior else None
        batch_size = choose_batch_size(graph, options, self.device, parallel)
        train, val = (torch.tensor(nodes, device=self.device) for nodes in (split.train, split.val))
        embedding = Embedding.fit(graph.features, options.rank, self.device, already_scaled=structural)
        points = embedding(graph.features)
        candidates = CandidateEdges.build(graph.adjacency, points, train)
        profile = ProfileLikelihood(
            graph, points, embedding.spread, candidates, options, sampled=batch_size > 0
        )

        self._build(
            embedding, LabelMemory.of(graph, points), profile.settings, profile.hops, graph.num_classes
        )
        # Dropping a node is noise worth having only where other nodes speak for it.
        from_others = 1 - float(hop_weights(profile.parameters, profile.hops)[0])
        self._p_net.node_dropout *= min(from_others / 0.8, 1)
        self._p_net.profiles.copy_(profile.profiles)
        self._q_net2.loc[:NUM_FILTER_PARAMETERS], self._q_net2.scale[:NUM_FILTER_PARAMETERS] = (
            profile.loc,
            profile.scale,
        )
        inputs, diffused = self._inputs(points, candidates, train, self._memory.labels)
        # Diffusion leaves the mean whole. Where it shrinks all else, the gain would blow that mean up.
        self._p_net.centring.copy_(torch.linalg.matrix_norm(diffused) < _CENTRE_BELOW * len(diffused) ** 0.5)
        self._from_fit = digest_of(graph), replace(inputs, votes=inputs.votes.clone())
        probe, judged = profile.probe, profile.probe.judged.bool()
        # A training node must not see its own vote, or the perceptron would have nothing to learn from it.
        inputs.votes[train] = 1 / graph.num_classes
        inputs.votes[probe.rows[judged]] = profile.held_out_votes[judged]
        guess = self._first_guess(graph, profile, inputs, diffused)
        del diffused
        whole, skill = Batch.whole(inputs, graph, self.device), probe.skill(guess.held_out)
        if stated or "shares" not in options.pin:
            shares = stated or estimate_shares(graph, guess.logits, skill)
            self._adopt(shares, whole)
        else:
            shares = Shares(self._p_net.counts, self._p_net.counts)

        labeller = PseudoLabeller(guess.logits, shares, probe.labels_a_class, skill, options.sharpening)
        plan = DiffusionPlan(whole, self._p_net, self._q_net2.loc, labeller, val, batch_size)
        # A rare class adds little to the loss, and the usual decay would silence it.
        plan.decay_factor = len(train) ** -0.5 * shares.evenness**2
        # Its few labels are also lost in the noise of dropped nodes.
        self._p_net.node_dropout *= float(np.interp(shares.evenness, _DROPOUT_FADES_OVER, (0, 1)))
        plan.held_out_guess = probe.rows[judged], (guess.held_out[judged] + shares.mean.log()).softmax(1)
        findings = describe(profile.parameters, profile.hops, guess.clustering, shares, graph.class_names)
        plan.findings = [*findings, describe_batches(batch_size)]
        plan.figures = {f"z_{name}": float(value) for name, value in profile.parameters._asdict().items()}
        return plan

    def _first_guess(
        self, graph: Graph, profile: ProfileLikelihood, inputs: DiffusionInputs, diffused: Tensor
    ) -> Guess:
        parameters = profile.parameters
        blocks = [(1.0, diffused)] + (
            [] if inputs.neighbours is None else [(float(parameters.contrast), inputs.neighbours)]
        )
        centred = [(weight, values, values.mean(0)) for weight, values in blocks]

        def table_of(rows: Tensor | slice) -> Tensor:
            return torch.cat(
                [weight * as_table(values[rows], centre) for weight, values, centre in centred], dim=1
            )

        mean_degree = None if "clusters" in self.options.pin else graph.adjacency.nnz / graph.num_nodes
        offset = parameters.votes * profile.held_out_votes
        guess = first_guess(table_of, graph.num_nodes, profile.probe, offset, mean_degree)
        return guess._replace(logits=guess.logits + parameters.votes * inputs.votes)

    def _adopt(self, shares: Shares, whole: Batch) -> None:
        nodes, picked = sum(whole.totals), whole.labels.mean(0).clamp_min(1e-6)
        self._p_net.counts.copy_(shares.with_drawn_labels(nodes))
        # Correcting for shares that the model itself estimated would feed its errors back to it.
        self._p_net.label_shift.copy_((picked / shares.mean).log() * shares.reliability)
        self._q_net2.loc[NUM_FILTER_PARAMETERS:], self._q_net2.scale[NUM_FILTER_PARAMETERS:] = shares.normal(
            nodes
        )
