"""Puts the pool together for a fit, and for any later graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, Start
from pyro_gsnn.backbones.diffusion.batches import choose_batch_size
from pyro_gsnn.backbones.diffusion.shares import stated_shares
from pyro_gsnn.backbones.pool.diffusion import DiffusionMember, DiffusionTrainer
from pyro_gsnn.backbones.pool.findings import describe
from pyro_gsnn.backbones.pool.members import Members, prior_weights
from pyro_gsnn.backbones.pool.networks import OTHER_COORDINATES, PoolInputs, PoolPNet, PoolQNet1, PoolQNet2
from pyro_gsnn.backbones.pool.plan import PoolPlan
from pyro_gsnn.backbones.pool.points import Points, diffusion_graph
from pyro_gsnn.backbones.pool.sparse import bags
from pyro_gsnn.backbones.pool.tabulation import Tabulation, tabulate
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.warp import Warp
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.inference.networks import Networks, Sizes
from pyro_gsnn.nn.frozen import flatten, rebuild

_SAMPLE_OF_U = 64  # nodes; they only teach q_net1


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


def _networks(pool: Pool, options: GSNNOptions) -> Networks:
    device, members, width = pool.base.device, len(pool.names), pool.targets.shape[1]
    likelihood, latent = LIKELIHOODS[pool.tabulation.task](), members + len(OTHER_COORDINATES)
    p_net = PoolPNet(prior_weights(pool.names, device), likelihood, options.pins_all)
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
        if "diffusion" in options.members and graph.task == "class":
            batch_size = choose_batch_size(graph, options, device, parallel)
            among = diffusion_graph(graph, tabulation.encoder)
            trainer = DiffusionTrainer.of(
                among, points(data.table, among.num_nodes), points.spread, folds, options, batch_size
            )
            if (
                trainer.guarded
            ):  # what a training node sees along its edges is then no guide to any other node
                folds, tabulation = (
                    folds._replace(judged=[]),
                    tabulation if points.basis is not None else tabulation.without_routes(),
                )
                data = TrainingSet.of(graph, tabulation.table(walks), data.targets, folds, data.likelihood)
        members, held_out = Members.fit(data, tabulation.encoder, walks, options)
        if not (trainer or members.names):
            raise InputError(
                f"--members {' '.join(options.members)} can't serve this graph. Name more of them."
            )

        shares = trainer.shares.mean if trainer else data.mean
        if options.class_prior and not trainer:
            shares = stated_shares(options.class_prior, graph, device).mean
        others = np.setdiff1d(np.arange(graph.num_nodes), split.train, assume_unique=True)
        sample = others[torch.randperm(len(others), device="cpu")[:_SAMPLE_OF_U].numpy()]
        judged, unseen = np.concatenate([split.val[:0], *folds.judged]), np.concatenate([split.val, sample])
        found = [(bag[unseen], keys) for bag, keys in bags(tabulation.encoder, walks)]
        seen_by_all = members(data.table.values[unseen.tolist()], found, data.likelihood)
        evidence = [torch.cat(pair) for pair in zip(held_out, seen_by_all, strict=True)]
        evidence[:0] = [data.targets.new_zeros(len(judged) + len(unseen), len(shares))] * bool(trainer)
        log_degrees = np.log1p(_degrees(walks))
        log_degree, base = (
            [float(log_degrees.mean()), float(log_degrees.std()) + 0.1],
            data.likelihood.base(shares),
        )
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
        return Start(backbone, plan, *(trainer.findings() if trainer else ([], {})), held_out_nodes=judged)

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
    def warp(self) -> Warp:
        return self.pool.tabulation.warp

    def embed(self, graph: Graph) -> Tensor:
        return self.pool.tabulation.encoder.columns.embed(graph.features)

    def batch(self, graph: Graph, taught: Graph) -> Batch:
        return self._batch(taught, slice(None))

    def batch_at(self, graph: Graph, taught: Graph, rows: np.ndarray) -> tuple[Batch, np.ndarray]:
        return self._batch(taught, rows.tolist()), np.arange(len(rows))

    @torch.no_grad()
    def _batch(self, taught: Graph, rows: list[int] | slice) -> Batch:
        """These nodes, and after them a row for each label that z answered to."""
        pool, walks = self.pool, Walks(taught, self.pool.base.device)
        table, encoder, observed = pool.tabulation.table(walks), pool.tabulation.encoder, pool.observed
        found = [(bag[rows], keys) for bag, keys in bags(encoder, walks)]
        evidence = pool.members(table.values[rows], found, self.networks.likelihood)
        if pool.diffusion:
            among = diffusion_graph(taught, encoder)
            points = pool.points(table, among.num_nodes)
            del table
            evidence.insert(0, pool.diffusion(among, points, pool.points.spread)[: taught.num_nodes][rows])
        nodes = np.arange(taught.num_nodes)[rows]
        inputs = PoolInputs(
            torch.cat([_centred(torch.stack(evidence), taught.task), observed.evidence], dim=1),
            torch.cat([_context(walks, pool.log_degree)[rows], observed.context]),
            torch.cat([pool.base.expand(len(nodes), -1), observed.base]),
        )
        others = np.flatnonzero(~np.isin(nodes, taught.known_split.train))
        labelled = torch.arange(len(nodes), len(inputs.context), device=walks.device)
        totals = len(labelled), len(others)
        return Batch(
            inputs, labelled, pool.targets, torch.tensor(others, device=walks.device), totals, len(nodes)
        )

    def held_out(self, count: int | None = None) -> tuple[Batch, dict[str, Tensor]]:
        count = len(self.pool.targets) if count is None else count
        observed, rows = self.pool.observed, torch.arange(count, device=self.pool.base.device)
        inputs = PoolInputs(observed.evidence[:, :count], observed.context[:count], observed.base[:count])
        targets, likelihood = self.pool.targets[:count], self.networks.likelihood
        by_member = zip(self.pool.names, inputs.evidence, strict=True)
        alone = {
            name: likelihood.alone(part + inputs.base, targets) for name, part in by_member if name == "trees"
        }
        return Batch(inputs, rows, targets, rows[:0], (count, 0)), alone

    def describe(self, z: Tensor) -> tuple[list[str], dict[str, float]]:
        return describe(
            self.pool.names,
            self.pool.tabulation.encoder,
            self.networks.p_net,
            self.pool.observed,
            self.pool.targets,
            z,
        )
