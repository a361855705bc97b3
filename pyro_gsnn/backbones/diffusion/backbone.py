"""Puts the diffusion backbone together for a fit, and for any later graph."""

import dataclasses

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_gsnn.backbones.base import Backbone, Course
from pyro_gsnn.backbones.diffusion.findings import describe
from pyro_gsnn.backbones.diffusion.first_guess import first_guess
from pyro_gsnn.backbones.diffusion.memory import LabelMemory
from pyro_gsnn.backbones.diffusion.probe import as_table
from pyro_gsnn.backbones.diffusion.shares import Shares, estimate_shares, stated_shares
from pyro_gsnn.backbones.diffusion.survey import Survey
from pyro_gsnn.backbones.diffusion.teacher import Teacher
from pyro_gsnn.backbones.diffusion.votes import spread_votes
from pyro_gsnn.classifier import under_prefix
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.nn.dials import NUM_DIALS, focus_factors, read_dials
from pyro_gsnn.nn.diffusion import Diffusion, hop_weights
from pyro_gsnn.nn.diffusion_nets import DiffusionInputs, DiffusionPNet, DiffusionQNet1, DiffusionQNet2
from pyro_gsnn.nn.embedding import Embedding
from pyro_gsnn.nn.links import Links
from pyro_gsnn.nn.networks import Networks, Sizes

TUNE = dict(keep=0.7, keep_n=20, adj=0.0, warm=12, every=4)


class DiffusionBackbone(Backbone):
    def _build(self, embedding: Embedding, memory: LabelMemory, classes: int, contrast: bool) -> None:
        options = self.options
        sizes = Sizes(classes, options.hidden, NUM_DIALS + classes)
        self._memory, self._q_net2 = memory, DiffusionQNet2(sizes)
        self._p_net = DiffusionPNet(
            embedding,
            sizes,
            hops=options.hops,
            node_dropout=options.node_dropout,
            hidden_dropout=options.hidden_dropout,
            contrast=contrast,
        )
        self.networks = Networks(sizes, DiffusionQNet1(sizes), self._q_net2, self._p_net)
        self.networks.add_module("memory", memory)
        self.networks.to(self.device)

    def restore(self, state: dict[str, Tensor], features: int, classes: int) -> None:
        embedding = Embedding(**under_prefix(state, "p_net.embedding."))
        self._build(
            embedding,
            LabelMemory(**under_prefix(state, "memory.")),
            classes,
            "p_net.neighbours.weight" in state,
        )

    def batch(self, graph: Graph) -> Batch:
        points = self._p_net.embedding(graph.features)
        rows, labels = self._memory.find(graph, points)
        inputs = self._inputs(points, Links.build(graph.adjacency, points, rows), rows, labels)
        if graph.split is not None:  # the guide may be run on it
            with torch.no_grad():
                inputs.beliefs = self._noise_free_logits(inputs)
        return Batch.whole(inputs, graph, self.device)

    def embed(self, graph: Graph) -> Tensor:
        return self._p_net.embedding(graph.features)

    def _inputs(self, points: Tensor, links: Links, rows: Tensor, labels: Tensor) -> DiffusionInputs:
        dials = read_dials(self._p_net.settings, self._q_net2.loc)
        votes = spread_votes(
            links, dials, self.options.hops, rows, one_hot(labels, self.networks.sizes.classes).float()
        )
        neighbours = None if self._p_net.neighbours is None else links.neighbour_mean(points)
        return DiffusionInputs(points, neighbours, links, votes.T.contiguous().T)

    def _noise_free_logits(self, inputs: DiffusionInputs) -> Tensor:
        was_training = self._p_net.training
        logits = self._p_net.eval()(inputs, None, self._q_net2.loc)
        self._p_net.train(was_training)
        return logits

    @torch.no_grad()
    def start(self, graph: Graph, structural: bool) -> Course:
        options, split = self.options, graph.known_split
        stated = stated_shares(options.class_prior, graph, self.device) if options.class_prior else None
        embedding = Embedding.fit(graph.features, options.rank, self.device, already_scaled=structural)
        points = embedding(graph.features)
        train, val = (torch.tensor(nodes, device=self.device) for nodes in (split.train, split.val))
        links = Links.build(graph.adjacency, points, train)
        pinned = set(options.pin)
        survey = Survey(graph, points, embedding.spread, links, options.hops, pinned, options.seed)
        dials, probe = survey.dials, survey.probe

        self._build(
            embedding, LabelMemory.of(graph, points), graph.num_classes, not survey.is_pinned("contrast")
        )
        p_net, q_net2 = self._p_net, self._q_net2
        p_net.settings.copy_(survey.settings)
        p_net.profiles.copy_(survey.profiles)
        q_net2.loc[:NUM_DIALS], q_net2.scale[:NUM_DIALS] = survey.loc, survey.scale
        inputs = self._inputs(points, links, train, self._memory.labels)
        # A training node must not see its own vote, or the perceptron would have nothing to learn from it.
        inputs.votes[train] = 1 / graph.num_classes
        judged = probe.judged.bool()
        inputs.votes[probe.rows[judged]] = survey.held_out_votes[judged]

        table = (Diffusion(links, dials, options.hops) @ points).mul_(
            focus_factors(embedding.spread, dials.focus)
        )
        table = as_table(table, table.mean(0))
        if inputs.neighbours is not None:
            table = torch.cat(
                [table, dials.contrast * as_table(inputs.neighbours, inputs.neighbours.mean(0))], dim=1
            )
        guess = first_guess(table, probe, dials.votes * survey.held_out_votes, "clusters" not in pinned)
        logits, clustering = guess.logits + dials.votes * inputs.votes, guess.clustering
        none = torch.zeros_like(p_net.counts)
        shares = stated or (Shares(none, none) if "shares" in pinned else estimate_shares(graph, logits))
        p_net.counts.copy_(shares.with_drawn_labels(graph.num_nodes))
        p_net.shares_free.fill_(bool(stated) or "shares" not in pinned)
        q_net2.loc[NUM_DIALS:], q_net2.scale[NUM_DIALS:] = shares.normal(graph.num_nodes)
        whole = Batch.whole(inputs, graph, self.device)
        picked = whole.labels.mean(0).clamp_min(1e-6)
        p_net.label_shift.copy_((picked / shares.mean).log() * max(shares.reliability, TUNE["adj"]))

        first_weight = TUNE["keep"] / (1 + probe.labels_a_class / TUNE["keep_n"])
        teacher = Teacher(logits + shares.mean.log(), shares.mean, first_weight, options.sharpening)
        inputs.beliefs = teacher.beliefs()

        @torch.no_grad()
        def batch_for(epoch: int) -> Batch:
            if epoch >= TUNE["warm"] and epoch % TUNE["every"] == 0:
                teacher.observe(self._noise_free_logits(inputs))
                inputs.beliefs = teacher.beliefs()
            return whole

        weights = hop_weights(dials.depth, options.hops)
        mean_hops = float(weights @ torch.arange(len(weights)).to(weights))
        self.debug = dict(
            first=logits + shares.mean.log(), z=survey.loc, clustering=clustering, shares=shares.mean
        )
        return Course(
            whole,
            batch_for,
            lambda z: p_net(inputs, None, z)[val],
            held_out_guess=(probe.rows[judged], (guess.held_out[judged] + shares.mean.log()).softmax(1)),
            decay_factor=len(train) ** -0.5,
            findings=describe(dials, mean_hops, clustering, shares, graph.class_names),
        )
