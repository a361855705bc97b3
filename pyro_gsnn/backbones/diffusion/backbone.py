"""Puts the diffusion backbone together for a fit, and for any later graph."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Start
from pyro_gsnn.backbones.diffusion.batches import choose_batch_size, describe_batches
from pyro_gsnn.backbones.diffusion.edges import CandidateEdges, find_lookalikes, random_pair_cosines
from pyro_gsnn.backbones.diffusion.filtering import diffused_embedding, fit_filter, later_inputs, whole_inputs
from pyro_gsnn.backbones.diffusion.filters import NUM_FILTER_PARAMETERS, Filter, filter_at, uses_contrast
from pyro_gsnn.backbones.diffusion.findings import describe, figures
from pyro_gsnn.backbones.diffusion.networks import (
    EVIDENCE,
    DiffusionInputs,
    DiffusionPNet,
    DiffusionQNet1,
    DiffusionQNet2,
    Perceptrons,
)
from pyro_gsnn.backbones.diffusion.plan import DiffusionPlan, noise_free_logits
from pyro_gsnn.backbones.diffusion.shares import label_shift
from pyro_gsnn.backbones.diffusion.statistics import GraphStatistics
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.features.embedding import Embedding
from pyro_gsnn.features.structural import is_structural
from pyro_gsnn.graph import Graph, stratified_folds
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.networks import Networks, Sizes
from pyro_gsnn.nn.state import under_prefix

_MOST_FOLDS = {False: 10, True: 3}  # fewer with mini-batches, where each costs a diffusion of the labels


class DiffusionNetworks(Networks):
    """``statistics`` is None in a model of format 1, which takes them from the graph at hand."""

    p_net: DiffusionPNet
    hops: Tensor

    def __init__(
        self,
        sizes: Sizes,
        q_net2: DiffusionQNet2,
        p_net: DiffusionPNet,
        hops: int,
        statistics: GraphStatistics | None,
    ) -> None:
        super().__init__(sizes, DiffusionQNet1(sizes), q_net2, p_net)
        self.register_buffer("hops", torch.tensor(hops, device=p_net.bias.device))
        self.statistics = statistics


def _sizes(options: GSNNOptions, classes: int) -> Sizes:
    return Sizes(classes, options.hidden, NUM_FILTER_PARAMETERS + classes)


@dataclass(frozen=True, eq=False)
class DiffusionBackbone(Backbone):
    networks: DiffusionNetworks

    @classmethod
    @torch.no_grad()
    def start(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> Start:
        split, sizes = graph.known_split, _sizes(options, graph.num_classes)
        batch_size = choose_batch_size(graph, options, device, parallel)
        embedding = Embedding.fit(graph.features, options.rank, device, is_structural(graph.blocks))
        count = min(max(len(split.train) // graph.num_classes, 2), _MOST_FOLDS[batch_size > 0])
        folds = stratified_folds(graph.labels, split.train, count, options.seed)
        fitted = fit_filter(
            graph, embedding(graph.features), embedding.spread, folds, options, batch_size > 0
        )
        profile, probe = fitted.profile, fitted.profile.probe
        correction = DiffusionQNet2.no_correction(sizes, device)
        perceptrons = Perceptrons.new(
            embedding.basis, sizes, uses_contrast(profile.settings), options.hidden_dropout
        )
        votes, guess, shares, labeller = fitted.starting_point()
        inputs = replace(fitted.inputs, votes=votes)

        inferred = bool(options.class_prior) or "shares" not in options.pin
        of_shares = shares.normal(graph.num_nodes) if inferred else (shares.counts, shares.counts + 1)
        loc, scale = (torch.cat(pair) for pair in zip((profile.loc, profile.scale), of_shares, strict=True))
        p_net = DiffusionPNet(
            embedding,
            perceptrons,
            fitted.node_dropout(shares),
            settings=profile.settings,
            profiles=profile.profiles,
            counts=shares.with_drawn_labels(graph.num_nodes) * inferred,
            label_shift=label_shift(shares, graph),
        )
        q_net2 = DiffusionQNet2(correction, loc, scale)
        networks = DiffusionNetworks(sizes, q_net2, p_net, profile.hops, fitted.statistics)

        judged = probe.judged.bool()
        whole, val = Batch.whole(inputs, graph, device), torch.tensor(split.val, device=device)
        findings = describe(profile.parameters, profile.hops, guess.clustering, shares, graph.class_names)
        return Start(
            cls(networks),
            DiffusionPlan(whole, p_net, loc, labeller, val, batch_size, fitted.decay_factor(shares)),
            [*findings, describe_batches(batch_size)],
            figures(profile.parameters),
            (probe.rows[judged], (guess.held_out[judged] + shares.mean.log()).softmax(1)),
        )

    @classmethod
    def restore(
        cls, state: dict[str, Tensor], options: GSNNOptions, device: torch.device, features: int, classes: int
    ) -> Self:
        sizes, embedding = _sizes(options, classes), Embedding(**under_prefix(state, "p_net.embedding."))
        evidence = {name: state[f"p_net.{name}"] for name in EVIDENCE}
        perceptrons = Perceptrons.new(
            embedding.basis, sizes, uses_contrast(evidence["settings"]), options.hidden_dropout
        )
        p_net = DiffusionPNet(embedding, perceptrons, options.node_dropout, **evidence)
        correction = DiffusionQNet2.no_correction(sizes, device)
        q_net2 = DiffusionQNet2(correction, state["q_net2.loc"], state["q_net2.scale"])
        saved = under_prefix(state, "statistics.")
        statistics = GraphStatistics(**saved) if saved else None
        networks = DiffusionNetworks(sizes, q_net2, p_net, int(state["hops"]), statistics)
        if statistics is None:
            p_net.register_buffer("centring", state["p_net.centring"])
        networks.load_state_dict(state)
        return cls(networks)

    def embed(self, graph: Graph) -> Tensor:
        return self.networks.p_net.embedding(graph.features)

    def batch(self, graph: Graph, labelled: Graph) -> Batch:
        p_net, mean_z, statistics = self.networks.p_net, self.networks.q_net2.loc, self.networks.statistics
        points, parameters = self.embed(graph), filter_at(p_net.settings, mean_z)
        hops, contrast = int(self.networks.hops), p_net.of_neighbours is not None
        if statistics is None:
            inputs = _inputs_of_format_1(labelled, points, p_net, parameters, hops)
        else:
            spread = p_net.embedding.spread
            inputs = later_inputs(labelled, points, spread, statistics, parameters, hops, contrast)
        if graph.split is not None:  # the guide may be run on it
            inputs.beliefs = noise_free_logits(p_net, inputs, mean_z)
        return Batch.whole(inputs, graph, points.device)


def _inputs_of_format_1(
    graph: Graph, points: Tensor, p_net: DiffusionPNet, parameters: Filter, hops: int
) -> DiffusionInputs:
    """Such a model saved no statistics, so they are those of the graph at hand."""
    labelled = torch.tensor(graph.known_split.train, device=points.device)
    lookalikes = find_lookalikes(points, np.diff(graph.adjacency.indptr))
    candidates = CandidateEdges.build(
        graph.adjacency, points, labelled, lookalikes, random_pair_cosines(points)
    )
    diffused = diffused_embedding(points, p_net.embedding.spread, candidates, parameters, hops)
    typical = points if p_net.get_buffer("centring") else points[:0]
    statistics = GraphStatistics(points[:0], points[:0], diffused.norm(dim=1).mean(), typical)
    contrast = p_net.of_neighbours is not None
    return whole_inputs(graph, points, diffused, candidates, statistics, parameters, hops, contrast)
