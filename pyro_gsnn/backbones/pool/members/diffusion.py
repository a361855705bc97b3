"""The member that diffuses a perceptron's logits along the edges, and learns from unlabelled nodes too.

It is the diffusion backbone's network, at the filter that the training labels chose.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.batches import choose_batch_size, describe_batches
from pyro_gsnn.backbones.diffusion.filtering import FittedFilter, fit_filter, later_inputs
from pyro_gsnn.backbones.diffusion.filters import Filter, column_factors, is_guarded
from pyro_gsnn.backbones.diffusion.findings import describe, figures
from pyro_gsnn.backbones.diffusion.networks import FilterNetwork, Perceptrons
from pyro_gsnn.backbones.diffusion.pseudo_labels import relabels_at
from pyro_gsnn.backbones.diffusion.shares import Shares
from pyro_gsnn.backbones.diffusion.statistics import GraphStatistics
from pyro_gsnn.backbones.pool.member import Member, Progress, Training
from pyro_gsnn.backbones.pool.members.diffusion_copies import Copies, Copy
from pyro_gsnn.backbones.pool.members.points import Points, diffusion_graph
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import DEFAULT_MEMBERS
from pyro_gsnn.graph import Split
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.graph.rows import Rows, as_index
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.training.parallel import Alone

# With a few labels a class it is the only good member, so its prior weight is up to three times the usual.
_LABELS_A_CLASS, _FACTOR_ON_WEIGHT = (3, 9), (3, 1)
_WELL_LABELLED = 100  # a class; from there on, the other members come within about a point of the whole pool
_SPARED = (
    "On a graph this large, with this many labels, the diffusion member was left out. It may add up to "
    "about a point of accuracy, at several times the cost: --batch-size 2048 brings it in."
)


@dataclass(frozen=True, eq=False)
class DiffusionMember(Member):
    """Attributes:
    parameters, hops: the filter's.
    contrast: whether the network also reads the mean of a node's neighbours.
    statistics, weights: the buffers of the fit's ``GraphStatistics``, and the network's state.
    points: makes the embedding that is diffused.
    """

    parameters: Tensor
    hops: int
    contrast: bool
    statistics: tuple[Tensor, ...]
    weights: tuple[Tensor, ...]
    points: Points

    tasks = ("class",)
    usual_weight = 0.2
    description = "a network that averages along the edges"

    def prior_weight(self, labels_a_class: float) -> float:
        return self.usual_weight * float(np.interp(labels_a_class, _LABELS_A_CLASS, _FACTOR_ON_WEIGHT))

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        graph = diffusion_graph(inputs.graph, inputs.encoder)
        points, spread = self.points(inputs.table, graph.num_nodes), self.points.spread
        parameters, statistics = Filter(*self.parameters), GraphStatistics(*self.statistics)
        read = later_inputs(graph, points, spread, statistics, parameters, self.hops, self.contrast)
        sizes = Sizes(graph.num_classes, len(self.weights[1]), 0)
        network = FilterNetwork(Perceptrons.new(points, sizes, self.contrast, 0), 0).eval()
        network.load_state_dict(dict(zip(network.state_dict(), self.weights, strict=True)))
        factors = column_factors(spread, parameters)
        arrived = read.diffusion(parameters) @ network.sent(read, factors)
        logits = network.received(read, arrived, parameters, factors, points.new_zeros(()))
        return logits[: inputs.graph.num_nodes][as_index(rows, inputs.device)]

    @classmethod
    def serves(cls, data: TrainingSet) -> bool:
        """With times there are no edges between the examples."""
        return super().serves(data) and data.graph.timeline is None

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        if _is_spared(data):
            data.notes.append(_SPARED)
            return []
        inputs, options, points = data.whole.inputs, data.options, Points.fit(data.whole)
        batch_size = choose_batch_size(data.graph, options, inputs.device, data.parallel)
        graph = diffusion_graph(data.graph, inputs.encoder)
        embedding = points(inputs.table, graph.num_nodes)
        fitted = fit_filter(graph, embedding, points.spread, data.folds.all, options, batch_size > 0)
        return [DiffusionTraining(data, fitted, points, batch_size)]


def _is_spared(data: TrainingSet) -> bool:
    """It would be three quarters of the cost. Naming members, batches or processes asks for it."""
    graph, options = data.graph, data.options
    asked_for = data.parallel or options.members != DEFAULT_MEMBERS or options.batch_size is not None
    well_labelled = len(graph.known_split.train) >= _WELL_LABELLED * graph.num_classes
    return data.whole.inputs.aggregator.is_large and well_labelled and not asked_for


def _without(fitted: FittedFilter, fold: np.ndarray, folds: list[np.ndarray]) -> FittedFilter:
    graph = fitted.graph
    split = Split(np.setdiff1d(graph.known_split.train, fold), graph.known_split.val)
    graph = graph.replace(labels=only_at(graph.labels, split.visible), split=split)
    return fitted.relabelled(graph, [other for other in folds if other is not fold])


class DiffusionTraining(Training):
    """It takes a step in each epoch. The copy that judges a fold shares only the filter with the others."""

    def __init__(self, data: TrainingSet, fitted: FittedFilter, points: Points, batch_size: int) -> None:
        profile, train = fitted.profile, data.graph.known_split.train
        self._parameters, self._points, self.batch_size = profile.parameters, points, batch_size
        judged = [] if is_guarded(profile.parameters) else data.folds.judged
        copies = [Copy.of(_without(fitted, fold, data.folds.all), train) for fold in judged]
        copies.append(whole := Copy.of(fitted, train))
        self._copies = Copies(fitted, points.spread, copies, batch_size)
        # On the device once, so that an epoch copies nothing to it.
        device = data.whole.inputs.device
        self._own_nodes = [torch.tensor(nodes, device=device) for nodes in (*judged, data.unseen)]
        self.networks, self.shares = self._copies.networks, whole.shares
        self._hops, self._clustering, self._classes = profile.hops, whole.clustering, data.graph.class_names
        # The member shares the last copy's tensors, and so follows the training.
        self.member = DiffusionMember(
            torch.stack(list(profile.parameters)),
            profile.hops,
            fitted.inputs.neighbours is not None,
            tuple(fitted.statistics.buffers()),
            tuple(whole.network.state_dict().values()),
            points,
        )

    def revised(self, data: TrainingSet) -> TrainingSet:
        """If the training nodes' edges look poisoned, what those nodes see is no guide to other nodes."""
        if not is_guarded(self._parameters):
            return data
        embeds_paths = self._points.basis is not None
        return data.unjudged(data.tabulation if embeds_paths else data.tabulation.without_paths())

    def evidence(self, data: TrainingSet) -> Tensor:
        return self._at_own_nodes(self._copies.predictions())

    def step(self, epoch: int, data: TrainingSet, processes: Alone) -> Progress:
        evidence = None
        if relabels_at(epoch, self.batch_size):
            predictions = self._copies.predictions()
            self._copies.relabel(predictions)
            evidence = self._at_own_nodes(predictions)
        elif data.options.patience:  # each epoch is then compared with the best
            evidence = self.evidence(data)
        return Progress({"diffusion_loss": self._copies.step(processes)}, evidence)

    def state(self) -> dict[str, Tensor]:
        return self._copies.state()

    def findings(self, shares: Shares) -> tuple[list[str], dict[str, float]]:
        sentences = describe(self._parameters, self._hops, self._clustering, shares, self._classes)
        return [*sentences, describe_batches(self.batch_size)], figures(self._parameters)

    def _at_own_nodes(self, predictions: list[Tensor]) -> Tensor:
        return torch.cat([logits[nodes] for logits, nodes in zip(predictions, self._own_nodes, strict=True)])
