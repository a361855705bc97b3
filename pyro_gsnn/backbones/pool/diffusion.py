"""The member that diffuses a perceptron's logits and learns from the unlabelled nodes too.

It is the diffusion backbone's network at that backbone's best filter. A copy trains without each judged
fold, side by side with the whole one, and all share the products with the graph.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from pyro_gsnn.backbones.diffusion.batches import describe_batches, inputs_around, rows_of_a_batch
from pyro_gsnn.backbones.diffusion.filtering import FittedFilter, diffused_embedding, fit_filter, whole_inputs
from pyro_gsnn.backbones.diffusion.filters import Filter, column_factors, is_guarded
from pyro_gsnn.backbones.diffusion.findings import describe, figures
from pyro_gsnn.backbones.diffusion.networks import DiffusionInputs, FilterNetwork, Perceptrons
from pyro_gsnn.backbones.diffusion.pseudo_labels import PseudoLabeller
from pyro_gsnn.backbones.diffusion.shares import Shares, label_shift
from pyro_gsnn.backbones.diffusion.statistics import GraphStatistics
from pyro_gsnn.backbones.diffusion.votes import votes_of
from pyro_gsnn.backbones.diffusion.walks import WALKS_A_NODE, Walker
from pyro_gsnn.backbones.pool.training_set import Folds
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import take_rows
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.nn.functional import log_softmax
from pyro_gsnn.training.optimiser import adam, moments_of
from pyro_gsnn.training.parallel import Alone

_NODES_SCORED = 4096  # of each of L and U in a step on the whole graph; more add cost and hardly any signal


@dataclass(frozen=True, eq=False)
class DiffusionMember:
    """``parameters`` are the filter's, ``statistics`` the graph's, and ``weights`` the network's."""

    parameters: Tensor
    hops: int
    contrast: bool
    statistics: tuple[Tensor, ...]
    weights: tuple[Tensor, ...]

    def __call__(self, graph: Graph, points: Tensor, spread: Tensor) -> Tensor:
        """Logits for even class shares. The graph's training labels vote."""
        parameters, statistics = Filter(*self.parameters), GraphStatistics(*self.statistics)
        candidates = statistics.edges(graph, points)
        diffused = diffused_embedding(points, spread, candidates, parameters, self.hops)
        inputs = whole_inputs(
            graph, points, diffused, candidates, statistics, parameters, self.hops, self.contrast
        )
        sizes = Sizes(graph.num_classes, len(self.weights[1]), 0)
        network = FilterNetwork(Perceptrons.new(points, sizes, self.contrast, 0), 0).eval()
        network.load_state_dict(dict(zip(network.state_dict(), self.weights, strict=True)))
        factors = column_factors(spread, parameters)
        arrived = inputs.diffusion(parameters) @ network.sent(inputs, factors)
        return network.received(inputs, arrived, parameters, factors, points.new_zeros(()))


@dataclass(frozen=True, eq=False)
class _Copy:
    """One network, and what it may know: ``weights`` is 1 over their number at its labels, and else 0."""

    network: FilterNetwork
    votes: Tensor
    weights: Tensor
    labeller: PseudoLabeller
    pseudo_labels: Tensor


class DiffusionTrainer:
    """Trains the copies a step at a time. The last copy has all the training labels."""

    def __init__(
        self,
        fitted: FittedFilter,
        spread: Tensor,
        copies: list[_Copy],
        shares: Shares,
        clustering: float,
        batch_size: int,
    ) -> None:
        options, graph = fitted.options, fitted.graph
        self._fitted, self._copies, self._batch_size = fitted, copies, batch_size
        self.shares, self._clustering = shares, clustering
        self._parameters = fitted.profile.parameters
        self._factors = column_factors(spread, self._parameters)
        self._diffusion = fitted.inputs.diffusion(self._parameters)
        self._walker = Walker(self._diffusion, WALKS_A_NODE) if batch_size else None
        self._log_shares, self._shift = shares.mean.log(), label_shift(shares, graph)
        train = graph.known_split.train
        others = np.setdiff1d(np.arange(graph.num_nodes), train, assume_unique=True)
        self._train, self._others, labels = (
            torch.tensor(part, device=spread.device) for part in (train, others, graph.labels[train])
        )
        self._labels = one_hot(labels, graph.num_classes).float()
        self.networks = nn.ModuleList(copy.network for copy in copies)
        decay = options.weight_decay * fitted.decay_factor(shares)
        self._optimiser = adam(self.networks.parameters(), options.lr, decay)

    @classmethod
    def of(
        cls, graph: Graph, points: Tensor, spread: Tensor, folds: Folds, options: GSNNOptions, batch_size: int
    ) -> Self:
        """``points`` is the embedding, and ``spread`` that of its columns."""
        fitted = fit_filter(graph, points, spread, folds.all, options, batch_size > 0)
        profile, guess = fitted.profile, fitted.guess()
        voted = profile.parameters.votes * fitted.training_votes(fitted.inputs.votes)
        shares = fitted.shares(guess._replace(logits=guess.logits + voted))
        judged = [] if is_guarded(profile.parameters) else folds.judged
        train, sizes = graph.known_split.train, Sizes(graph.num_classes, options.hidden, 0)
        skill, copies = profile.probe.skill(guess.held_out), []
        for at, fold in enumerate([*judged, train[:0]]):
            kept = ~np.isin(train, fold)
            votes = fitted.training_votes(
                votes_of(fitted.candidates, profile.parameters, profile.hops, graph, train[kept])
            )
            first = guess.of_fit(at if len(fold) else -1) + profile.parameters.votes * votes
            labeller = PseudoLabeller(first, shares, profile.probe.labels_a_class, skill, options.sharpening)
            contrast = fitted.inputs.neighbours is not None
            perceptrons = Perceptrons.new(fitted.inputs.own, sizes, contrast, options.hidden_dropout)
            network = FilterNetwork(perceptrons, fitted.node_dropout(shares))
            weights = votes.new_tensor(kept / kept.sum())
            copies.append(_Copy(network, votes, weights, labeller, labeller.beliefs().exp()))
        return cls(replace(fitted, diffused=points[:0]), spread, copies, shares, guess.clustering, batch_size)

    @property
    def guarded(self) -> bool:
        return is_guarded(self._parameters)

    def findings(self, shares: Shares) -> tuple[list[str], dict[str, float]]:
        classes, hops = self._fitted.graph.class_names, self._fitted.profile.hops
        sentences = describe(self._parameters, hops, self._clustering, shares, classes)
        return [*sentences, describe_batches(self._batch_size)], figures(self._parameters)

    def _logits(self, inputs: DiffusionInputs, rows: Tensor | slice, sampled: bool = False) -> list[Tensor]:
        """Of each copy at ``rows``, for even shares. ``sampled``: the inputs are those around the rows."""
        sent = torch.cat([copy.network.sent(inputs, self._factors) for copy in self._copies], dim=1)
        if sampled:
            arrived = inputs.diffusion(self._parameters) @ sent
        else:
            neighbours = None if inputs.neighbours is None else inputs.neighbours[rows]
            arrived, inputs = (
                (self._diffusion @ sent)[rows],
                replace(inputs, neighbours=neighbours, gain=inputs.gain[rows]),
            )
        zero = self._factors.new_zeros(())
        return [
            copy.network.received(
                replace(inputs, votes=copy.votes[rows]), part, self._parameters, self._factors, zero
            )
            for copy, part in zip(self._copies, arrived.chunk(len(self._copies), dim=1), strict=True)
        ]

    @torch.no_grad()
    def predictions(self) -> list[Tensor]:
        """Each copy's noise-free logits for every node."""
        self.networks.eval()
        return self._logits(self._fitted.inputs, slice(None))

    def relabel(self, predictions: list[Tensor]) -> None:
        for copy, logits in zip(self._copies, predictions, strict=True):
            copy.labeller.observe(logits + self._log_shares)
            copy.pseudo_labels.copy_(copy.labeller.beliefs().exp())

    def step(self, processes: Alone) -> float:
        """Returns the whole copy's loss."""
        self.networks.train()
        totals = len(self._train), len(self._others)
        of_l, of_u = rows_of_a_batch(totals, self._batch_size or _NODES_SCORED, self._train.device)
        rows, inputs = torch.cat([self._train[of_l], self._others[of_u]]), self._fitted.inputs
        if self._walker:
            inputs = inputs_around(inputs, self._walker, rows)
        losses, unlabelled_weight = [], self._fitted.options.unlabelled_weight / max(len(of_u), 1)
        for copy, logits in zip(self._copies, self._logits(inputs, rows, bool(self._walker)), strict=True):
            on_l, on_u = log_softmax(logits + self._log_shares).split([len(of_l), len(of_u)])
            supervised = (log_softmax(on_l + self._shift) * self._labels[of_l]).sum(1) @ copy.weights[of_l]
            imitated = (on_u * take_rows(copy.pseudo_labels, rows[len(of_l) :])).sum()
            losses.append(-supervised * totals[0] / len(of_l) - unlabelled_weight * imitated)
        self._optimiser.zero_grad()
        torch.stack(losses).sum().backward()
        processes.average_gradients(self.networks.parameters())
        self._optimiser.step()
        return losses[-1].item()

    def state(self) -> dict[str, Tensor]:
        """The tensors that a step changes."""
        state = self.networks.state_dict(prefix="copies.") | moments_of(self._optimiser, "copies.adam")
        for at, copy in enumerate(self._copies):
            state |= {f"mean.{at}": copy.labeller.running_mean, f"pseudo_labels.{at}": copy.pseudo_labels}
        return state

    def member(self) -> DiffusionMember:
        """It shares the whole copy's weights, and so follows the training."""
        fitted = self._fitted
        return DiffusionMember(
            torch.stack(list(self._parameters)),
            fitted.profile.hops,
            fitted.inputs.neighbours is not None,
            tuple(fitted.statistics.buffers()),
            tuple(self._copies[-1].network.state_dict().values()),
        )
