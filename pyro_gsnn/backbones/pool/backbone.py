"""Puts the pool together for a fit, and for any later graph."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Start
from pyro_gsnn.backbones.pool.findings import against_prior, describe
from pyro_gsnn.backbones.pool.member import Member, Training, find_member
from pyro_gsnn.backbones.pool.networks import PoolInputs, PoolPNet, PoolQNet1, PoolQNet2, Scales, centred
from pyro_gsnn.backbones.pool.plan import PoolPlan
from pyro_gsnn.backbones.pool.poisoning import guarded
from pyro_gsnn.backbones.pool.shares import mean_target
from pyro_gsnn.backbones.pool.tabulation import Inputs, Tabulation
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.backbones.pool.weights import prior_weights
from pyro_gsnn.core.options.gsnn import DEFAULT_MEMBERS, TIMED_MEMBERS, GSNNOptions
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.rows import Rows, as_index
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.inference.networks import Networks, Sizes
from pyro_gsnn.inference.priors import LearnedPrior
from pyro_gsnn.nn.frozen import flatten, rebuild


@dataclass(frozen=True, eq=False)
class Pool:
    """All that is fitted outside the Pyro program.

    Attributes:
        base: (width,) the likelihood's, for a node picked at random.
        log_degree: its mean and spread at the fit.
        observed, targets: what z is inferred from: the members' out-of-fold evidence, and the labels.
    """

    tabulation: Tabulation
    members: tuple[Member, ...]
    base: Tensor
    log_degree: list[float]
    observed: PoolInputs
    targets: Tensor
    scales: Scales


def _context(aggregator: Aggregator, log_degree: list[float], rows: Rows) -> Tensor:
    degrees = aggregator.total_edge_counts()[rows]
    standard = ((np.log1p(degrees) - log_degree[0]) / log_degree[1]).clip(-3, 3)
    return torch.tensor(
        np.stack([standard, degrees == 0], axis=1), dtype=torch.float32, device=aggregator.device
    )


def _networks(pool: Pool, options: GSNNOptions) -> Networks:
    device, members, width = pool.base.device, len(pool.members), pool.targets.shape[1]
    likelihood, latent = LIKELIHOODS[pool.tabulation.task](), members + len(pool.scales.other_spreads)
    weights = prior_weights(pool.members, device, len(pool.targets) / width)
    p_net = PoolPNet(weights, pool.scales, likelihood, options.pins_all)
    q_nets = PoolQNet1(p_net, latent), PoolQNet2(latent, width, device)
    return Networks(Sizes(width, members, latent), *q_nets, p_net, likelihood, out_of_fold=True)


def start_members(kinds: list[type[Member]], data: TrainingSet) -> tuple[list[Training], TrainingSet]:
    """Start each kind that serves the graph. Also returns the training set, which a member may revise."""
    trainings: list[Training] = []
    for kind in kinds:
        for training in kind.start_after(data, trainings) if kind.serves(data) else ():
            trainings.append(training)
            data = training.revised(data)
    if not trainings:
        names = " ".join(data.options.members)
        raise InputError(f"--members {names} can't serve this graph. Name more of them.")
    return trainings, data


def _training_batch(
    data: TrainingSet, evidence: list[Tensor], base: Tensor, log_degree: list[float]
) -> Batch:
    """The judged training nodes, the validation nodes, and a sample of the unlabelled ones."""
    graph, inputs, judged = data.graph, data.whole.inputs, data.folds.judged_nodes
    # Training labels may have been picked by class, so a fold has the base of the fit that judges it.
    bases = [fit.inputs.base.expand(len(fit.held_out), -1) for fit in data.fits]
    read = PoolInputs(
        centred(torch.stack(evidence), graph.task),
        _context(inputs.aggregator, log_degree, np.concatenate([judged, data.unseen])),
        torch.cat([*bases, base.expand(len(data.unseen), -1)]),
    )
    labelled = np.concatenate([judged, graph.known_split.val])
    targets, size = data.tabulation.targets(graph, labelled, inputs.device), len(labelled)
    rows = torch.arange(len(read.context), device=inputs.device)
    unlabelled = graph.num_nodes - len(graph.known_split.train)
    return Batch(read, rows[:size], targets, rows[size:], (size, unlabelled))


@dataclass(frozen=True, eq=False)
class PoolBackbone(Backbone):
    """Members give evidence for each node's label, and z weighs them by their out-of-fold evidence."""

    networks: Networks
    pool: Pool

    tasks = tuple(LIKELIHOODS)
    knows_relations = True

    @classmethod
    @torch.no_grad()
    def start(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> Start:
        names = TIMED_MEMBERS if graph.timeline and options.members == DEFAULT_MEMBERS else options.members
        kinds = [find_member(name) for name in names]
        trainings, data = start_members(kinds, guarded(TrainingSet.of(graph, options, device, parallel)))
        inputs, evidence = data.whole.inputs, [training.evidence(data) for training in trainings]
        mean, findings, figures = mean_target(data, trainings, evidence)
        base = inputs.likelihood.base(mean)
        log_degrees = np.log1p(inputs.aggregator.total_edge_counts())
        log_degree = [float(log_degrees.mean()), float(log_degrees.std()) + 0.1]  # even if all are equal
        batch = _training_batch(data, evidence, base, log_degree)

        # These are views of the batch, so they follow the members that train beside z.
        observed = batch.inputs.first(len(batch.labelled))
        members = tuple(training.member for training in trainings)
        scales = Scales.current(has_times=graph.timeline is not None)
        pool = Pool(data.tabulation, members, base, log_degree, observed, batch.labels, scales)
        backbone = cls(_networks(pool, options), pool)
        plan = PoolPlan(batch, backbone.networks.p_net, trainings, data)
        start = Start(
            backbone, plan, [*data.notes, *findings], figures, held_out_nodes=data.folds.judged_nodes
        )
        if not inputs.aggregator.is_large or plan.trained_beside():
            return start
        by_member = backbone._evidence(inputs, slice(None))
        del data, inputs  # the tables are most of the memory
        return replace(start, whole=backbone._batch(Aggregator.of(graph, device), slice(None), by_member))

    @classmethod
    def restore(
        cls, state: dict[str, Tensor], options: GSNNOptions, device: torch.device, features: int, classes: int
    ) -> Self:
        pool = rebuild(Pool, state, "pool.")
        networks = _networks(pool, options)
        networks.load_state_dict({name: part for name, part in state.items() if not name.startswith("pool.")})
        return cls(networks, pool)

    def state(self) -> dict[str, Tensor]:
        return flatten(self.pool, "pool.")

    @property
    def warp(self) -> TargetTransform:
        return self.pool.tabulation.warp

    def embed(self, graph: Graph) -> Tensor:
        return self.pool.tabulation.encoder.embed(Aggregator.of(graph, self.pool.base.device))

    def batch(self, graph: Graph, labelled: Graph) -> Batch:
        return self._batch_of(labelled, slice(None))

    def batch_at(self, graph: Graph, labelled: Graph, rows: np.ndarray) -> tuple[Batch, np.ndarray]:
        return self._batch_of(labelled, np.array(rows)), np.arange(len(rows))

    def _batch_of(self, graph: Graph, rows: Rows) -> Batch:
        aggregator = Aggregator.of(graph, self.pool.base.device)
        return self._batch(aggregator, rows, self._evidence(self.pool.tabulation.inputs(aggregator), rows))

    def _batch(self, aggregator: Aggregator, rows: Rows, by_member: list[Tensor]) -> Batch:
        """These nodes, and after them a row for each label that z was inferred from."""
        pool, graph = self.pool, aggregator.graph
        nodes, observed = np.arange(graph.num_nodes)[rows], pool.observed
        evidence = pool.base.new_empty(len(by_member), len(nodes) + len(pool.targets), len(pool.base))
        for part, on_labels in zip(evidence, observed.evidence, strict=True):  # each is freed once copied
            torch.cat([centred(by_member.pop(0), graph.task), on_labels], out=part)
        inputs = PoolInputs(
            evidence,
            torch.cat([_context(aggregator, pool.log_degree, rows), observed.context]),
            torch.cat([pool.base.expand(len(nodes), -1), observed.base]),
        )
        others = np.flatnonzero(~np.isin(nodes, graph.known_split.train))
        labelled = torch.arange(len(nodes), len(inputs.context), device=aggregator.device)
        totals = len(labelled), len(others)
        return Batch(inputs, labelled, pool.targets, as_index(others, aggregator.device), totals, len(nodes))

    @torch.no_grad()
    def _evidence(self, inputs: Inputs, rows: Rows) -> list[Tensor]:
        return [member.evidence(inputs, rows) for member in self.pool.members]

    def held_out(self, count: int | None = None) -> Batch:
        count = len(self.pool.targets) if count is None else count
        rows = torch.arange(count, device=self.pool.base.device)
        return Batch(self.pool.observed.first(count), rows, self.pool.targets[:count], rows[:0], (count, 0))

    def members_alone(self, batch: Batch) -> dict[str, Tensor]:
        """The trees, which the verdict compares with; of two such members, the later."""
        places = {member.title: at for at, member in enumerate(self.pool.members)}
        if "trees" not in places:
            return {}
        at, observed = places["trees"], self.pool.observed
        errors = observed.evidence[at] + observed.base - self.pool.targets
        outputs = (batch.inputs.evidence[at] + batch.inputs.base)[: batch.nodes]
        return {"trees": self.networks.likelihood.alone(outputs, errors)}

    def describe(self, z: Tensor, prior: object) -> tuple[list[str], dict[str, float]]:
        sentences, figures = describe(
            self.pool.members,
            self.pool.tabulation.encoder,
            self.networks.p_net,
            self.pool.observed,
            self.pool.targets,
            z,
        )
        if isinstance(prior, LearnedPrior) and prior.loc.any():
            sentences.insert(1, against_prior(self.pool.members, self.networks.p_net, prior, z))
        return sentences, figures
