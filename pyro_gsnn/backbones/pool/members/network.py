"""The member that learns its own aggregation: a deep graph network, for graphs with many labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.members.rivals import Rivals
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.features.steps import Path
from pyro_gsnn.graph.completion import uses_record
from pyro_gsnn.graph.rows import Rows, as_index
from pyro_gsnn.nn.residual import ResidualNetwork
from pyro_gsnn.training.optimiser import adam

_FEWEST_LABELS = 2000  # from there on at most two folds are judged, each by a network of its own
_MOST_NODES, _MOST_EDGES = 50_000, 2_000_000  # an epoch then takes about a second on one core
_MOST_PATHS = 3  # each adds a product to every block
_COMPONENTS = 32  # the network is no wider
_EPOCHS_A_STEP = 4  # so that fewer --epochs shorten every member
_RATE = 0.01  # high, as the epochs are few and the weights are averaged
_STOPPING_SHARE, _MOST_STOPPING_LABELS = 0.125, 500  # of a fit's labels, which choose its best epoch
_AVERAGING = 0.2  # an epoch's share of the running mean of the weights, whose loss falls without jumps
_EPOCHS_A_LOOK, _PATIENCE = 5, 20  # epochs
_WORTH_KEEPING = 3.0  # nats on the held-out labels; noise seldom gains that much

Weights = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Reading:
    """What the network reads: a node's own columns, its degrees, and the labels that it is shown.

    Attributes:
        centre, factors: (columns,) standardise the first two.
        warp: the scale of a number.
    """

    centre: Tensor
    factors: Tensor
    warp: TargetTransform

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        spread, centre = torch.std_mean(_columns(data.whole.inputs), dim=0)
        return cls(centre, torch.where(spread > 1e-6, 1 / spread, 0), data.tabulation.warp)

    def columns(self, inputs: Inputs) -> Tensor:
        """(nodes, columns). The far tails of a skewed column are drawn in."""
        return ((_columns(inputs) - self.centre) * self.factors).asinh()

    def labels(self, inputs: Inputs, shown: np.ndarray) -> Tensor:
        """(nodes, label columns + 1): the centred target and a 1 at the ``shown`` nodes, and else 0."""
        graph, encoder = inputs.graph, inputs.encoder
        targets = inputs.likelihood.targets(graph.labels[shown], graph.num_classes, self.warp, inputs.device)
        labels = targets.new_zeros(graph.num_nodes, encoder.codes.shape[1] + 1)
        labels[as_index(shown, inputs.device)] = pad(
            (targets - encoder.centre) @ encoder.codes, (0, 1), value=1
        )
        return labels


def _columns(inputs: Inputs) -> Tensor:
    table = inputs.table
    parts = [
        part[:, :_COMPONENTS] if view.of == "components" else part
        for part, view in zip(table.parts, table.views, strict=True)
        if view.path < 0 or view.of == "degrees"
    ]
    return torch.cat(parts, dim=1)


def _paths(inputs: Inputs) -> list[Path]:
    """The table's paths to a node's nearest neighbours of its own kind."""
    aggregator = inputs.aggregator
    paths = [each.path for each in inputs.encoder.routes if not each.far and not aggregator.end(each.path)]
    return [path for path in paths if len(path) == 1 or aggregator.end(path[:1])][:_MOST_PATHS]


class _Runner:
    """A new network on one graph."""

    def __init__(self, reading: Reading, inputs: Inputs) -> None:
        self._reading, self._inputs, self._columns = reading, inputs, reading.columns(inputs)
        self._means = [partial(inputs.aggregator.mean, path) for path in _paths(inputs)]
        width, label_columns = inputs.encoder.codes.shape
        with inputs.device:
            self.network = ResidualNetwork(
                self._columns.shape[1] + label_columns + 1, len(self._means), width
            )

    def __call__(self, shown: np.ndarray, rows: np.ndarray, training: bool = False) -> Tensor:
        """(rows, width) evidence, given the labels of the ``shown`` nodes."""
        columns = torch.cat([self._columns, self._reading.labels(self._inputs, shown)], dim=1)
        with torch.set_grad_enabled(training):
            return self.network.train(training)(
                columns, self._means, torch.tensor(rows, device=columns.device)
            )


@dataclass(frozen=True, eq=False)
class DeepNetwork(Member):
    """In each epoch it is shown a random half of its labels, and learns to tell the other half.

    Its weights learn the hidden labels too, so each judged fold has a network that never saw it. Those
    networks are averaged in place of a further one on all labels, and are then shown all labels.

    Attributes:
        weights: each network's state.
    """

    reading: Reading
    weights: tuple[Weights, ...]

    usual_weight = 0.1
    description = "a deep graph network"

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        graph, run = inputs.graph, _Runner(self.reading, inputs)
        nodes, train = np.arange(graph.num_nodes)[rows], graph.known_split.train
        # It never answered for a node whose label it was shown, so training nodes are hidden, half at a time.
        groups = np.full(graph.num_nodes, -1)
        groups[train] = graph.keys[train] % 2
        hidden = np.full(len(nodes), -1) if uses_record() else groups[nodes]
        total = inputs.mean.new_zeros(len(nodes), len(inputs.mean))
        for weights in self.weights:
            run.network.load_state_dict(weights)
            for group in np.unique(hidden):
                places = np.flatnonzero(hidden == group)
                total[as_index(places, inputs.device)] += run(train[groups[train] != group], nodes[places])
        return total / len(self.weights)

    @classmethod
    def serves(cls, data: TrainingSet) -> bool:
        """As the only member, it takes a graph of any size."""
        graph, inputs = data.graph, data.whole.inputs
        if graph.timeline or not inputs.aggregator.has_edges or not _paths(inputs):
            return False
        edges = sum(relation.edges.nnz for relation in graph.relations)
        is_cheap = graph.num_nodes <= _MOST_NODES and edges <= _MOST_EDGES and not data.parallel
        return len(data.options.members) == 1 or (is_cheap and len(graph.known_split.train) >= _FEWEST_LABELS)

    @classmethod
    def start_after(cls, data: TrainingSet, earlier: list[Training]) -> list[Training]:
        reading, rivals = Reading.of(data), Rivals.of(data, earlier)
        members = []
        for at, fit in enumerate(data.fits[:-1] or data.fits):
            # When one fit stops depends on the other folds' labels, so each has its own random numbers.
            with isolated(data.options.seed + at, fit.inputs.device):
                for weights in _improving(fit, reading):
                    member = cls(reading, (weights,))
                    if at == 0 and rivals and rivals.gain(member) < _WORTH_KEEPING:
                        return []
            members.append(member)
        joined = cls(reading, tuple(member.weights[0] for member in members))
        return [Training.of([*members[: len(data.fits) - 1], joined], data)]


def _improving(fit: Fit, reading: Reading) -> Iterator[Weights]:
    """The best weights halfway, and at the end. Labels that the fit sets aside say which are best."""
    inputs, run, averaged = fit.inputs, _Runner(reading, fit.inputs), _Runner(reading, fit.inputs)
    aside = min(int(_STOPPING_SHARE * len(fit.learnt)), _MOST_STOPPING_LABELS)
    stopping, learnt = np.split(np.arange(len(fit.learnt)), [aside])

    def loss(runner: _Runner, shown: np.ndarray, told: np.ndarray) -> Tensor:
        evidence = runner(fit.learnt[shown], fit.learnt[told], training=runner is run)
        return inputs.likelihood.loss(
            evidence, inputs.base, fit.targets[as_index(told, inputs.device)]
        ).mean()

    optimiser, epochs = adam(run.network.parameters(), _RATE, betas=(0.9, 0.99)), _EPOCHS_A_STEP * fit.steps
    weights, means = run.network.state_dict(), averaged.network.state_dict()
    lowest, best_epoch, best = np.inf, 0, means
    for epoch in range(1, epochs + 1):
        optimiser.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - (epoch - 1) / epochs))
        optimiser.zero_grad()
        told, shown = np.array_split(learnt[torch.randperm(len(learnt), device="cpu").numpy()], 2)
        with torch.enable_grad():
            loss(run, shown, told).backward()
        optimiser.step()
        for name, mean in means.items():
            mean.lerp_(weights[name], max(_AVERAGING, 1 / epoch))
        if aside and epoch % _EPOCHS_A_LOOK == 0:
            if (now := float(loss(averaged, learnt, stopping))) < lowest:
                lowest, best_epoch, best = now, epoch, {name: mean.clone() for name, mean in means.items()}
            elif epoch - best_epoch >= _PATIENCE:
                break
        if epoch == epochs // 2:
            yield best
    yield best
