"""All that is worked out from a graph before a network trains: the filter, its inputs and the first guess."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges, find_lookalikes, random_pair_cosines
from pyro_gsnn.backbones.diffusion.filters import Filter, column_factors, uses_contrast
from pyro_gsnn.backbones.diffusion.first_guess import Guess, first_guess
from pyro_gsnn.backbones.diffusion.networks import DiffusionInputs
from pyro_gsnn.backbones.diffusion.operator import Diffusion, hop_weights
from pyro_gsnn.backbones.diffusion.probe import Probe, as_table
from pyro_gsnn.backbones.diffusion.profile_likelihood import Profile, profile_likelihood
from pyro_gsnn.backbones.diffusion.pseudo_labels import PseudoLabeller
from pyro_gsnn.backbones.diffusion.shares import Shares, estimate_shares, stated_shares
from pyro_gsnn.backbones.diffusion.statistics import GraphStatistics, typical_rows
from pyro_gsnn.backbones.diffusion.votes import cross_fitted_votes, votes_of
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.rows import as_index

_DROPOUT_FADES_OVER = (0.35, 0.6)  # the shares' evenness; with two classes, a minority of 10% to 18%


def diffused_embedding(
    points: Tensor, spread: Tensor, candidates: CandidateEdges, parameters: Filter, hops: int
) -> Tensor:
    return (Diffusion(candidates, parameters, hops) @ points).mul_(column_factors(spread, parameters))


def whole_inputs(
    graph: Graph,
    points: Tensor,
    diffused: Tensor,
    candidates: CandidateEdges,
    statistics: GraphStatistics,
    parameters: Filter,
    hops: int,
    contrast: bool,
) -> DiffusionInputs:
    """For every node of a graph, whose training labels vote."""
    votes = votes_of(candidates, parameters, hops, graph, graph.known_split.train)
    return DiffusionInputs(
        embedding=points,
        neighbours=candidates.surroundings(points) if contrast else None,
        diffusion=partial(Diffusion, candidates, hops=hops),
        own=points,
        votes=votes.T.contiguous().T,
        gain=0.5 / (diffused.norm(dim=1) + 0.1 * statistics.mean_length).clamp_min(1e-3),
        typical=statistics.typical,
    )


def later_inputs(
    graph: Graph,
    points: Tensor,
    spread: Tensor,
    statistics: GraphStatistics,
    parameters: Filter,
    hops: int,
    contrast: bool,
) -> DiffusionInputs:
    """``whole_inputs`` for any graph, by the ``statistics`` of the fit's."""
    candidates = statistics.edges(graph, points)
    diffused = diffused_embedding(points, spread, candidates, parameters, hops)
    return whole_inputs(graph, points, diffused, candidates, statistics, parameters, hops, contrast)


class StartingPoint(NamedTuple):
    """What a network's training starts from.

    Attributes:
        votes: (nodes, classes) the spread labels, in which a training node leaves out its own fold.
        guess: the probe's, with the votes added.
        shares: the classes' shares of all nodes.
        labeller: teaches the unlabelled nodes.
    """

    votes: Tensor
    guess: Guess
    shares: Shares
    labeller: PseudoLabeller


@dataclass(frozen=True, eq=False)
class FittedFilter:
    """The filter's posterior, and the graph as it looks at that posterior's mean."""

    graph: Graph
    options: GSNNOptions
    profile: Profile
    candidates: CandidateEdges
    statistics: GraphStatistics
    inputs: DiffusionInputs
    diffused: Tensor

    def relabelled(self, graph: Graph, folds: list[np.ndarray]) -> "FittedFilter":
        """The same filter, with a probe and votes that read the labels of ``graph`` alone.

        Args:
            graph: this one's nodes and edges, with some of its training labels.
            folds: of those labels. A single one can't be held out, so it counts as none.
        """
        folds, profile = folds if len(folds) > 1 else [], self.profile
        probe = Probe.of(graph, self.diffused.device, self.options.seed, folds)
        votes = cross_fitted_votes(self.candidates, profile.parameters, profile.hops, graph, folds)
        profile = replace(
            profile,
            probe=replace(probe, penalty=profile.probe.penalty),
            held_out_votes=votes[as_index(graph.known_split.train, votes.device)],
            probe_votes=votes[probe.rows],
        )
        return replace(self, graph=graph, profile=profile, inputs=replace(self.inputs, votes=votes))

    def starting_point(self) -> StartingPoint:
        votes, guess, probe = self._training_votes(), self._guess(), self.profile.probe
        guess = guess._replace(logits=guess.logits + self.profile.parameters.votes * votes)
        shares, skill = self._shares(guess), probe.skill(guess.held_out)
        labeller = PseudoLabeller(guess.logits, shares, probe.labels_a_class, skill, self.options.sharpening)
        return StartingPoint(votes, guess, shares, labeller)

    def _training_votes(self) -> Tensor:
        """A training node must not see its own vote, or the perceptron would have nothing to learn."""
        votes = self.inputs.votes.T.clone(memory_format=torch.contiguous_format).T
        votes[as_index(self.graph.known_split.train, votes.device)] = self.profile.held_out_votes
        return votes

    def _guess(self) -> Guess:
        """The probe's first guess, to which the votes are still to be added."""
        parameters, neighbours = self.profile.parameters, self.inputs.neighbours
        blocks = [(1.0, self.diffused)]
        blocks += [] if neighbours is None else [(float(parameters.contrast), neighbours)]
        centred = [(weight, values, values.mean(0)) for weight, values in blocks]

        def table_of(rows: Tensor | slice) -> Tensor:
            parts = [weight * as_table(values[rows], centre) for weight, values, centre in centred]
            return torch.cat(parts, dim=1)

        nodes = self.graph.num_nodes
        mean_degree = None if "clusters" in self.options.pin else self.graph.adjacency.nnz / nodes
        offset = parameters.votes * self.profile.probe_votes
        return first_guess(table_of, nodes, self.profile.probe, offset, mean_degree)

    def _shares(self, guess: Guess) -> Shares:
        """Stated, estimated, or even if they are pinned."""
        if self.options.class_prior:
            return stated_shares(self.options.class_prior, self.graph, guess.logits.device)
        if "shares" in self.options.pin:
            return Shares(torch.zeros_like(guess.logits[0]), torch.zeros_like(guess.logits[0]))
        return estimate_shares(self.graph, guess.logits, self.profile.probe.skill(guess.held_out))

    def node_dropout(self, shares: Shares) -> float:
        """Dropping a node helps only where its neighbours predict its class, and no class is rare."""
        from_others = 1 - float(hop_weights(self.profile.parameters, self.profile.hops)[0])
        rate = self.options.node_dropout * min(from_others / 0.8, 1)
        return rate * float(np.interp(shares.evenness, _DROPOUT_FADES_OVER, (0, 1)))

    def decay_factor(self, shares: Shares) -> float:
        """A rare class adds little to the loss, and the usual decay would silence it."""
        return len(self.graph.known_split.train) ** -0.5 * shares.evenness**2


def fit_filter(
    graph: Graph, points: Tensor, spread: Tensor, folds: list[np.ndarray], options: GSNNOptions, sampled: bool
) -> FittedFilter:
    """``points`` is the embedding and ``spread`` that of its columns; ``folds`` hold training nodes."""
    train = torch.tensor(graph.known_split.train, device=points.device)
    lookalikes, quantiles = (
        find_lookalikes(points, np.diff(graph.adjacency.indptr)),
        random_pair_cosines(points),
    )
    candidates = CandidateEdges.build(graph.adjacency, points, train, lookalikes, quantiles)
    profile = profile_likelihood(graph, points, spread, candidates, folds, options, sampled)
    parameters, contrast = profile.parameters, uses_contrast(profile.settings)
    diffused = diffused_embedding(points, spread, candidates, parameters, profile.hops)
    keys = torch.tensor(graph.keys[lookalikes], device=points.device)
    statistics = GraphStatistics(keys, quantiles, diffused.norm(dim=1).mean(), typical_rows(points, diffused))
    inputs = whole_inputs(graph, points, diffused, candidates, statistics, parameters, profile.hops, contrast)
    return FittedFilter(graph, options, profile, candidates, statistics, inputs, diffused)
