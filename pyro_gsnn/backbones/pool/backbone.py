"""Puts the pool together for a fit, and for any later graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Start
from pyro_gsnn.backbones.diffusion.batches import choose_batch_size
from pyro_gsnn.backbones.pool.diffusion import DiffusionMember, DiffusionTrainer
from pyro_gsnn.backbones.pool.findings import describe
from pyro_gsnn.backbones.pool.members import Members, prior_weights
from pyro_gsnn.backbones.pool.networks import OTHER_COORDINATES, PoolInputs, PoolPNet, PoolQNet1, PoolQNet2
from pyro_gsnn.backbones.pool.plan import PoolPlan
from pyro_gsnn.backbones.pool.points import Points, diffusion_graph
from pyro_gsnn.backbones.pool.shares import Poll, mean_target
from pyro_gsnn.backbones.pool.sparse import bags
from pyro_gsnn.backbones.pool.tabulation import Tabulation, tabulate
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import MEMBERS, GSNNOptions
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.table import Rows
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.inference.networks import Networks, Sizes
from pyro_gsnn.nn.frozen import flatten, rebuild

_SAMPLE_OF_U = 64  # nodes; they only teach q_net1
_WELL_LABELLED = 100  # a class; from there on, the other members come within about a point of the whole pool
_DIFFUSION_SPARED = (
    "On a graph this large, with this many labels, the diffusion member was left out. It may add up to "
    "about a point of accuracy, at several times the cost: --batch-size 2048 brings it in."
)


@dataclass(frozen=True, eq=False)
class Pool:
    """All that is fitted outside the Pyro program.

    Attributes:
        base: the likelihood's, for a node picked at random.
        log_degree: its mean and spread at the fit.
        observed, targets: the labels that z answers to: the members' out-of-fold evidence, and the truth.
    """

    tabulation: Tabulation
    members: Members
    points: Points
    diffusion: DiffusionMember | None
    base: Tensor
    log_degree: list[float]
    observed: PoolInputs
    targets: Tensor

    @property
    def names(self) -> list[str]:
        return ["diffusion"] * bool(self.diffusion) + self.members.names


def _degrees(walks: Walks) -> np.ndarray:
    counts = [np.diff(walks.edges(step).indptr) for step in walks.steps_from(0)]
    return sum(counts, np.zeros(walks.graph.num_nodes))


def _context(walks: Walks, log_degree: list[float]) -> Tensor:
    degrees = _degrees(walks)
    standard = ((np.log1p(degrees) - log_degree[0]) / log_degree[1]).clip(-3, 3)
    return torch.tensor(np.stack([standard, degrees == 0], axis=1), dtype=torch.float32, device=walks.device)


def _spares_diffusion(walks: Walks, options: GSNNOptions, parallel: bool) -> bool:
    """It would be three quarters of the cost. Naming members, batches or processes asks for it."""
    graph = walks.graph
    asked_for = parallel or options.members != MEMBERS or options.batch_size is not None
    well_labelled = len(graph.known_split.train) >= _WELL_LABELLED * graph.num_classes
    return graph.task == "class" and walks.is_large and well_labelled and not asked_for


def _networks(pool: Pool, options: GSNNOptions) -> Networks:
    device, members, width = pool.base.device, len(pool.names), pool.targets.shape[1]
    likelihood, latent = LIKELIHOODS[pool.tabulation.task](), members + len(OTHER_COORDINATES)
    weights = prior_weights(pool.names, device, len(pool.targets) / width)
    p_net = PoolPNet(weights, likelihood, options.pins_all)
    q_nets = PoolQNet1(p_net, latent), PoolQNet2(latent, width, device)
    return Networks(Sizes(width, members, latent), *q_nets, p_net, likelihood, out_of_fold=True)


def _centred(evidence: Tensor, task: str) -> Tensor:
    return evidence - evidence.mean(-1, keepdim=True) if task == "class" else evidence


@dataclass(frozen=True, eq=False)
class PoolBackbone(Backbone):
    networks: Networks
    pool: Pool

    tasks = tuple(LIKELIHOODS)
    knows_relations = True

    @classmethod
    @torch.no_grad()
    def start(cls, graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> Start:
        walks, split = Walks(graph, device), graph.known_split
        tabulation, data, folds = tabulate(walks, options.rank, options.directed, options.seed)
        points, trainer, batch_size = Points.fit(data, tabulation.encoder, walks, options.rank), None, 0
        spared = _spares_diffusion(walks, options, parallel)
        if "diffusion" in options.members and graph.task == "class" and not spared:
            batch_size = choose_batch_size(graph, options, device, parallel)
            among = diffusion_graph(graph, tabulation.encoder)
            trainer = DiffusionTrainer.of(
                among, points(data.table, among.num_nodes), points.spread, folds, options, batch_size
            )
            if trainer.guarded:  # What a training node sees along its edges is then no guide to other nodes.
                folds = folds._replace(judged=[])
                tabulation = tabulation if points.basis is not None else tabulation.without_routes()
                data = TrainingSet.of(graph, tabulation.table(walks), data.targets, folds, data.likelihood)
        members, held_out = Members.fit(data, tabulation.encoder, walks, options)
        if not (trainer or members.names):
            raise InputError(
                f"--members {' '.join(options.members)} can't serve this graph. Name more of them."
            )

        found = bags(tabulation.encoder, walks)
        poll = Poll.of(graph, data, members, held_out, found)
        if trainer:
            estimated = poll.shrunk(trainer.shares) if poll else trainer.shares
            shares, (findings, figures) = estimated.mean, trainer.findings(estimated)
        else:
            shares = mean_target(graph, data, poll, dict(options.class_prior))
            findings, figures = [_DIFFUSION_SPARED] * spared, {}
        others = np.setdiff1d(np.arange(graph.num_nodes), split.train, assume_unique=True)
        sample = others[torch.randperm(len(others), device="cpu")[:_SAMPLE_OF_U].numpy()]
        judged, unseen = np.concatenate([split.val[:0], *folds.judged]), np.concatenate([split.val, sample])
        seen_by_all = members(data.table, unseen.tolist(), found, data.likelihood)
        evidence = [torch.cat(pair) for pair in zip(held_out, seen_by_all, strict=True)]
        evidence[:0] = [data.targets.new_zeros(len(judged) + len(unseen), len(shares))] * bool(trainer)
        log_degrees = np.log1p(_degrees(walks))
        log_degree = [float(log_degrees.mean()), float(log_degrees.std()) + 0.1]
        base = data.likelihood.base(shares)
        inputs = PoolInputs(
            _centred(torch.stack(evidence), graph.task),
            _context(walks, log_degree)[[*judged, *unseen]],
            # Training labels may have been picked by class, so theirs is the base of their own shares.
            torch.cat(
                [data.likelihood.base(data.mean).expand(len(judged), -1), base.expand(len(unseen), -1)]
            ),
        )

        labelled = np.concatenate([judged, split.val])
        targets, size = tabulation.targets(graph, labelled, device), len(labelled)
        observed = PoolInputs(inputs.evidence[:, :size], inputs.context[:size], inputs.base[:size])
        diffusion = trainer.member() if trainer else None
        pool = Pool(tabulation, members, points, diffusion, base, log_degree, observed, targets)
        backbone = cls(_networks(pool, options), pool)
        rows = torch.arange(len(inputs.context), device=device)
        batch = Batch(inputs, rows[:size], targets, rows[size:], (size, len(others)))
        val = torch.tensor(split.val if graph.task == "class" else split.val[:0], device=device)
        sources = [torch.tensor(nodes, device=device) for nodes in (*folds.judged, unseen)]
        plan = PoolPlan(batch, backbone.networks.p_net, val, trainer, sources, batch_size, options)
        whole = None
        if walks.is_large and not trainer:
            by_member = members(data.table, slice(None), found, data.likelihood)
            del data  # the table is most of the memory
            whole = backbone._batch(walks, slice(None), by_member)
        return Start(backbone, plan, findings, figures, held_out_nodes=judged, whole=whole)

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
        return self.pool.tabulation.encoder.columns.embed(graph.features)

    def batch(self, graph: Graph, taught: Graph) -> Batch:
        walks = Walks(taught, self.pool.base.device)
        return self._batch(walks, slice(None), self._evidence(walks, slice(None)))

    def batch_at(self, graph: Graph, taught: Graph, rows: np.ndarray) -> tuple[Batch, np.ndarray]:
        walks, listed = Walks(taught, self.pool.base.device), rows.tolist()
        return self._batch(walks, listed, self._evidence(walks, listed)), np.arange(len(rows))

    def _batch(self, walks: Walks, rows: Rows, by_member: list[Tensor]) -> Batch:
        """These nodes, and after them a row for each label that z answered to."""
        pool, taught = self.pool, walks.graph
        nodes, observed = np.arange(taught.num_nodes)[rows], pool.observed
        evidence = pool.base.new_empty(len(by_member), len(nodes) + len(pool.targets), len(pool.base))
        for part, on_labels in zip(evidence, observed.evidence, strict=True):  # each is freed once copied
            torch.cat([_centred(by_member.pop(0), taught.task), on_labels], out=part)
        inputs = PoolInputs(
            evidence,
            torch.cat([_context(walks, pool.log_degree)[rows], observed.context]),
            torch.cat([pool.base.expand(len(nodes), -1), observed.base]),
        )
        others = np.flatnonzero(~np.isin(nodes, taught.known_split.train))
        labelled = torch.arange(len(nodes), len(inputs.context), device=walks.device)
        totals = len(labelled), len(others)
        return Batch(
            inputs, labelled, pool.targets, torch.tensor(others, device=walks.device), totals, len(nodes)
        )

    @torch.no_grad()
    def _evidence(self, walks: Walks, rows: Rows) -> list[Tensor]:
        pool, encoder = self.pool, self.pool.tabulation.encoder
        table = pool.tabulation.table(walks)
        evidence = pool.members(table, rows, bags(encoder, walks), self.networks.likelihood)
        if not pool.diffusion:
            return evidence
        among = diffusion_graph(walks.graph, encoder)
        points = pool.points(table, among.num_nodes)
        del table
        return [pool.diffusion(among, points, pool.points.spread)[: walks.graph.num_nodes][rows], *evidence]

    def held_out(self, count: int | None = None) -> Batch:
        count = len(self.pool.targets) if count is None else count
        observed, rows = self.pool.observed, torch.arange(count, device=self.pool.base.device)
        inputs = PoolInputs(observed.evidence[:, :count], observed.context[:count], observed.base[:count])
        return Batch(inputs, rows, self.pool.targets[:count], rows[:0], (count, 0))

    def members_alone(self, batch: Batch) -> dict[str, Tensor]:
        """The trees, which the verdict compares with."""
        if "trees" not in self.pool.names:
            return {}
        at, observed = self.pool.names.index("trees"), self.pool.observed
        errors = observed.evidence[at] + observed.base - self.pool.targets
        outputs = (batch.inputs.evidence[at] + batch.inputs.base)[: batch.nodes]
        return {"trees": self.networks.likelihood.alone(outputs, errors)}

    def describe(self, z: Tensor) -> tuple[list[str], dict[str, float]]:
        return describe(
            self.pool.names,
            self.pool.tabulation.encoder,
            self.networks.p_net,
            self.pool.observed,
            self.pool.targets,
            z,
        )
