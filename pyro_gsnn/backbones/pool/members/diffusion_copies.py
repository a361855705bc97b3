"""The diffusion member's networks: one for each judged fold, and one on all labels, trained side by side."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from pyro_gsnn.backbones.diffusion.batches import inputs_around, rows_of_a_batch
from pyro_gsnn.backbones.diffusion.filtering import FittedFilter
from pyro_gsnn.backbones.diffusion.filters import column_factors
from pyro_gsnn.backbones.diffusion.networks import DiffusionInputs, FilterNetwork, Perceptrons
from pyro_gsnn.backbones.diffusion.pseudo_labels import PseudoLabeller
from pyro_gsnn.backbones.diffusion.shares import Shares, label_shift
from pyro_gsnn.backbones.diffusion.walks import WALKS_A_NODE, Walker
from pyro_gsnn.graph.rows import as_index
from pyro_gsnn.inference.batch import take_rows
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.nn.functional import log_softmax
from pyro_gsnn.training.optimiser import adam, moments_of
from pyro_gsnn.training.parallel import Alone

_NODES_SCORED = 4096  # of each of L and U in a step on the whole graph; more add cost and hardly any signal


@dataclass(frozen=True, eq=False)
class Copy:
    """One network, with all that it takes from its own training labels.

    Attributes:
        votes: (nodes, classes) its labels, spread along the edges.
        labels: (all training nodes, classes) its one-hot labels over their number; 0 for the others.
        shares, shift: the classes' shares of all nodes, and the log ratio of its labels' shares to those.
        pseudo_labels: (nodes, classes) its targets for the unlabelled nodes.
        clustering: the weight of the graph's clusters in its first guess.
    """

    network: FilterNetwork
    votes: Tensor
    labels: Tensor
    shares: Shares
    shift: Tensor
    weight_decay: float
    labeller: PseudoLabeller
    pseudo_labels: Tensor
    clustering: float

    @classmethod
    def of(cls, fitted: FittedFilter, all_training_nodes: np.ndarray) -> Self:
        """For the labels of ``fitted.graph``."""
        graph, options = fitted.graph, fitted.options
        votes, guess, shares, labeller = fitted.starting_point()

        sizes, contrast = Sizes(graph.num_classes, options.hidden, 0), fitted.inputs.neighbours is not None
        perceptrons = Perceptrons.new(fitted.inputs.own, sizes, contrast, options.hidden_dropout)
        network = FilterNetwork(perceptrons, fitted.node_dropout(shares))

        train = graph.known_split.train
        labels = votes.new_zeros(len(all_training_nodes), graph.num_classes)
        known = one_hot(torch.tensor(graph.labels[train], device=votes.device), graph.num_classes)
        labels[as_index(np.searchsorted(all_training_nodes, train), votes.device)] = known / len(train)
        decay, shift = options.weight_decay * fitted.decay_factor(shares), label_shift(shares, graph)
        pseudo_labels = labeller.beliefs().exp()
        return cls(network, votes, labels, shares, shift, decay, labeller, pseudo_labels, guess.clustering)


def _at(values: Tensor, rows: Tensor | slice) -> Tensor:
    """``index_select`` copies whole rows, and so is several times quicker than indexing."""
    return values[rows] if isinstance(rows, slice) else values.index_select(0, rows)


class Copies:
    """Trains the copies a step at a time. They share the products with the graph, which are the main cost.

    Args:
        fitted: the filter, on all labels.
        spread: (columns,) that of the embedding.
        copies: the last has all the training labels.
        batch_size: the nodes of a step; 0 for the whole graph.
    """

    def __init__(self, fitted: FittedFilter, spread: Tensor, copies: list[Copy], batch_size: int) -> None:
        self._inputs, self._options, self._copies = fitted.inputs, fitted.options, copies
        self._batch_size, self._parameters = batch_size, fitted.profile.parameters
        self._factors = column_factors(spread, self._parameters)
        self._diffusion = fitted.inputs.diffusion(self._parameters)
        self._walker = Walker(self._diffusion, WALKS_A_NODE) if batch_size else None
        train = fitted.graph.known_split.train
        others = np.setdiff1d(np.arange(fitted.graph.num_nodes), train, assume_unique=True)
        self._train, self._others = (torch.tensor(part, device=spread.device) for part in (train, others))
        self.networks = nn.ModuleList(copy.network for copy in copies)
        groups = [{"params": copy.network.parameters(), "weight_decay": copy.weight_decay} for copy in copies]
        self._optimiser = adam(groups, fitted.options.lr)

    def _logits(self, inputs: DiffusionInputs, rows: Tensor | slice, sampled: bool = False) -> list[Tensor]:
        """Of each copy at ``rows``, for even shares. ``sampled``: the inputs are those around the rows."""
        sent = torch.cat([copy.network.sent(inputs, self._factors) for copy in self._copies], dim=1)
        if sampled:
            arrived = inputs.diffusion(self._parameters) @ sent
        else:
            arrived = (self._diffusion @ sent)[rows]
            neighbours = None if inputs.neighbours is None else _at(inputs.neighbours, rows)
            inputs = replace(inputs, neighbours=neighbours, gain=inputs.gain[rows])
        zero = self._factors.new_zeros(())
        return [
            copy.network.received(
                replace(inputs, votes=copy.votes[rows]), part, self._parameters, self._factors, zero
            )
            for copy, part in zip(self._copies, arrived.chunk(len(self._copies), dim=1), strict=True)
        ]

    @torch.no_grad()
    def predictions(self) -> list[Tensor]:
        """Each copy's noise-free (nodes, classes) logits, for even shares."""
        self.networks.eval()
        return self._logits(self._inputs, slice(None))

    def relabel(self, predictions: list[Tensor]) -> None:
        """Move each copy's pseudo-labels towards its own predictions."""
        for copy, logits in zip(self._copies, predictions, strict=True):
            copy.labeller.observe(logits + copy.shares.mean.log())
            copy.pseudo_labels.copy_(copy.labeller.beliefs().exp())

    def step(self, processes: Alone) -> float:
        """One step of Adam for all. Returns the last copy's loss."""
        self.networks.train()
        totals = len(self._train), len(self._others)
        of_l, of_u = rows_of_a_batch(totals, self._batch_size or _NODES_SCORED, self._train.device)
        rows = torch.cat([self._train[of_l], self._others[of_u]])
        inputs = inputs_around(self._inputs, self._walker, rows) if self._walker else self._inputs
        losses, unlabelled_weight = [], self._options.unlabelled_weight / max(len(of_u), 1)
        for copy, logits in zip(self._copies, self._logits(inputs, rows, bool(self._walker)), strict=True):
            on_l, on_u = log_softmax(logits + copy.shares.mean.log()).split([len(of_l), len(of_u)])
            supervised = (log_softmax(on_l + copy.shift) * copy.labels[of_l]).sum()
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
