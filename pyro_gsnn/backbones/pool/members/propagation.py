"""The member that spreads the labels over long walks, through every kind of node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.backbones.pool.member import Member, Training
from pyro_gsnn.backbones.pool.members.walk import DAMPING, Walk, kinds_reached, steps_read
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.evidence import MOST_ROWS
from pyro_gsnn.features.steps import Step
from pyro_gsnn.graph.completion import completed
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.rows import HOST, Rows, as_index

_SWEEPS_FOR_NEW_NODES = 3  # so that labels reach a new node through new nodes of other kinds
_KIND_BITS = 57  # keeps the keys of different kinds apart: ids that are numbers have fewer bits
_MOST_WORK = 1e8  # edges times columns, over the walks that a fit tries; they then take some seconds
_MOST_TRIALS = 6  # of further relations; each costs a propagation, and may win by chance
_WORTH_A_RELATION = 1.0  # nats
_WEIGHT_ON_LINKS_ALONE = 1.0  # with few labels it is then the only good member
_UNREACHED = 1e-5  # of the greatest potential; less than that may be rounding
_GAINS = 2.0 ** torch.linspace(-5, 3, 25, device="cpu")

Steps = tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Propagation(Member):
    """Poisson learning (Calder et al. 2020) with a damped walk P, whose degrees are D:

        U = (I - 0.98 P)^-1 D^-1 (Y - mean Y),    with rows of 0 for the nodes without a label
        V = P U / m,                              where m is the median length of the rows of P U
        evidence_v = gain * asinh(|V_v|) * V_v / |V_v|

    The gain is its posterior mean, given how well each part of the fit's labels is told by the other parts.
    P follows the table's relations. Short paths can miss the worth of a relation, so each other one is added
    if it raises the marginal likelihood of those labels.

    U is kept by id, so a prediction reads only a node's neighbours, however far the labels came from.

    Attributes:
        steps: those of the walk, each as the relation's name and the way along it.
        keys: for each kind of the walk, the (nodes,) keys of the fit's nodes.
        potentials: for each kind, its (nodes, label columns) rows of U / m.
        links_alone: whether the graph is of linked tables, and the kind to label came without features.
    """

    steps: list[list[str]]
    keys: tuple[Tensor, ...]
    potentials: tuple[Tensor, ...]
    gain: float
    links_alone: bool

    usual_weight = 0.05
    description = "labels spread over long walks"

    @property
    def own_relations(self) -> set[str]:
        return {relation for relation, _ in self.steps}

    def prior_weight(self, labels_a_class: float) -> float:
        return _WEIGHT_ON_LINKS_ALONE if self.links_alone else self.usual_weight

    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        walk = Walk.of(inputs.aggregator, [Step(*step) for step in self.steps])  # type: ignore[arg-type]
        found, is_new, new_keys = [], [], []
        for kind, keys, potentials in zip(walk.kinds, self.keys, self.potentials, strict=True):
            places = rows_of(keys.cpu().numpy(), inputs.graph.kinds[kind].keys)
            found.append(pad(potentials, (0, 0, 0, 1))[torch.tensor(places, device=inputs.device)])
            is_new.append(places < 0)
            new_keys.append(inputs.graph.kinds[kind].keys[places < 0] ^ kind << _KIND_BITS)
        values, new = torch.cat(found), np.flatnonzero(np.concatenate(is_new))
        keys_of_new, totals = np.concatenate(new_keys), values.new_tensor(walk.degrees[new])
        index = as_index(new, inputs.device)
        for _ in range(_SWEEPS_FOR_NEW_NODES):
            values[index] = DAMPING * completed(walk.mean(new, values), keys_of_new, totals)
        return self.gain * _compressed(walk.mean(np.arange(inputs.graph.num_nodes)[rows], values), inputs)

    @classmethod
    def serves(cls, data: TrainingSet) -> bool:
        inputs = data.whole.inputs
        has_walks = inputs.aggregator.has_edges and bool(inputs.encoder.routes) and not data.graph.timeline
        return has_walks and _affordable(data) > 0

    @classmethod
    def start(cls, data: TrainingSet) -> list[Training]:
        spread = cache(partial(_Parts.of, data))
        out_of_fold = []
        for fit in data.fits:
            steps, gain = _choice(fit, spread, _affordable(data) - 1)
            potentials, around = spread(steps).combined(fit)
            held_out = as_index(fit.held_out, around.device)
            out_of_fold.append(gain * _compressed(around[held_out], fit.inputs))
        kinds = [data.graph.kinds[kind] for kind in kinds_reached(data.whole.inputs.aggregator, steps)]
        keys = tuple(torch.tensor(kind.keys, device=HOST) for kind in kinds)
        by_kind = tuple(potentials.split([kind.size for kind in kinds]))
        member = cls([list(step) for step in steps], keys, by_kind, gain, data.links_alone)
        return [Training(member, out_of_fold[:-1])]


def _affordable(data: TrainingSet) -> int:
    """How many walks a fit may try."""
    edges = sum(relation.edges.nnz for relation in data.graph.relations)
    columns = len(data.folds.all) * (data.whole.inputs.encoder.codes.shape[1] + 1)
    return min(int(_MOST_WORK / max(edges * columns, 1)), 1 + _MOST_TRIALS)


def _choice(fit: Fit, spread: Callable[[Steps], "_Parts"], trials: int) -> tuple[Steps, float]:
    """The walk's steps and the gain, by this fit's labels alone."""
    read = steps_read(fit.inputs.encoder)
    steps = tuple(step for step in read if step.way == "both" or step._replace(way="both") not in read)
    best, tried = spread(steps).judged(fit), {step.relation for step in steps}
    for _ in range(trials):
        step = next(
            (each for each in _onward(fit.inputs.aggregator, steps) if each.relation not in tried), None
        )
        if step is None:
            break
        tried.add(step.relation)
        wider = tuple(dict.fromkeys([*steps, step, step.reverse]))
        if (judgement := spread(wider).judged(fit)).nats > best.nats + _WORTH_A_RELATION:
            steps, best = wider, judgement
    return steps, best.gain


def _onward(aggregator: Aggregator, steps: Steps) -> Iterator[Step]:
    for kind in kinds_reached(aggregator, steps):
        yield from aggregator.steps_from(kind)


class _Judgement(NamedTuple):
    """The log marginal likelihood of a fit's labels, but for a constant; and the gain's posterior mean."""

    nats: float
    gain: float


def _compressed(around: Tensor, inputs: Inputs) -> Tensor:
    """(rows, width). Beside a label the potential is many times the usual, but not that much surer."""
    lengths = around.norm(dim=1, keepdim=True).clamp_min(1e-12)
    return (around * lengths.asinh() / lengths) @ inputs.encoder.codes.T


@dataclass(frozen=True, eq=False)
class _Parts:
    """Propagation is linear, so each part of the training labels is spread once, and serves every fit.

    Attributes:
        rows, targets: each part's nodes, and their (rows, width) targets.
        sources: each part's (rows, label columns + 1) coded targets, and a column of ones to centre them by.
        potentials, around: for each part, U at the nodes of all kinds, and P U at the nodes to label.
    """

    rows: list[np.ndarray]
    targets: list[Tensor]
    sources: list[Tensor]
    potentials: list[Tensor]
    around: list[Tensor]

    @classmethod
    def of(cls, data: TrainingSet, steps: Steps) -> Self:
        graph, inputs = data.graph, data.whole.inputs
        walk, train = Walk.of(inputs.aggregator, steps), graph.known_split.train
        numbers = data.folds.numbers(train)
        rows = [train[numbers == number] for number in np.unique(numbers)]
        targets = [data.tabulation.targets(graph, part, inputs.device) for part in rows]
        sources = [pad(part @ inputs.encoder.codes, (0, 1), value=1) for part in targets]
        potentials = walk.potentials(np.concatenate(rows), torch.block_diag(*sources))
        around = walk.mean(np.arange(graph.num_nodes), potentials)
        by_part = (list(each.chunk(len(rows), dim=1)) for each in (potentials, around))
        return cls(rows, targets, sources, *by_part)

    def _read_by(self, fit: Fit) -> list[int]:
        """The parts that are not held out from it."""
        return [at for at, rows in enumerate(self.rows) if rows[0] not in fit.held_out]

    def combined(self, fit: Fit) -> tuple[Tensor, Tensor]:
        """U / m and V, from this fit's labels."""
        parts = self._read_by(fit)
        around = self._centred(self.around, parts)
        unit = _median_length(around)
        return self._centred(self.potentials, parts) / unit, around / unit

    def judged(self, fit: Fit) -> _Judgement:
        """Under a prior that is uniform in the gain's logarithm."""
        inputs, parts = fit.inputs, self._read_by(fit)
        gains = _GAINS.to(inputs.device)
        losses = torch.zeros_like(gains)
        for part in parts if len(parts) > 1 else ():
            around = self._centred(self.around, [other for other in parts if other != part])
            rows, targets = self.rows[part][:MOST_ROWS], self.targets[part][:MOST_ROWS]
            evidence = _compressed(around[as_index(rows, around.device)] / _median_length(around), inputs)
            losses += inputs.likelihood.loss(gains[:, None, None] * evidence, inputs.base, targets).sum(1)
        return _Judgement(float((-losses).logsumexp(0)), float((-losses).softmax(0) @ gains))

    def _centred(self, values: list[Tensor], parts: list[int]) -> Tensor:
        mean = torch.cat([self.sources[part] for part in parts]).mean(0)
        total = torch.stack([values[part] for part in parts]).sum(0)
        return total[:, :-1] - total[:, -1:] * mean[:-1]


def _median_length(around: Tensor) -> Tensor:
    """Among the nodes that any label reaches."""
    lengths = around.norm(dim=1)
    return lengths[lengths > _UNREACHED * lengths.max()].median().nan_to_num(1)
