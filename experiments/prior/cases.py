"""A case is all that z can know of one labelled graph, and some nodes to score. Members are fitted once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.backbone import PoolBackbone
from pyro_gsnn.backbones.pool.networks import PoolInputs
from pyro_gsnn.backbones.pool.plan import PoolPlan
from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.graph import Graph
from pyro_gsnn.nn.frozen import flatten, rebuild
from pyro_gsnn.training.parallel import Alone

_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Case:
    """Attributes:
    statistics: the graph's.
    members, weights: their titles, and their (members,) weights at z = 0.
    seen, targets: the rows of the fit's batch, and the held-out labels of the first of them.
    scored, truth: some unlabelled nodes, and their (nodes,) classes.
    """

    name: str
    statistics: dict[str, float]
    members: list[str]
    weights: Tensor
    seen: PoolInputs
    targets: Tensor
    scored: PoolInputs
    truth: Tensor

    @classmethod
    def of(cls, graph: Graph, seed: int, scored: int) -> Self | None:
        """Fit the default's members as ``GSNN.fit`` does, but infer no z. Keep ``scored`` test nodes.

        None where the learned prior would stand back.
        """
        options, known = GSNNOptions(prior="learned", seed=seed), graph.for_fitting()
        rows = np.random.default_rng(seed).permutation(graph.known_split.test)[:scored]
        with isolated(seed, _CPU):
            known = InputTransform.fit(known, merges=False)(known)
            start = PoolBackbone.start(known, options, _CPU, parallel=False)
            plan = start.plan
            if not isinstance(plan, PoolPlan) or plan.expectation is None:
                return None
            for epoch in range(options.epochs):
                plan.advance(epoch, Alone())
            plan.finish_members()
            backbone, seen = start.backbone, plan.batch_for(0)
            on_test = backbone.batch_at(known, known, rows)[0].inputs.first(len(rows))
        return cls(
            graph.name,
            plan.expectation.statistics,
            plan.expectation.roles,
            backbone.networks.p_net.prior_weights,
            seen.inputs,
            seen.labels,
            on_test,
            torch.tensor(graph.labels[rows]).long(),
        )

    def save(self, path: Path) -> None:
        with atomic_file(path) as draft:
            safetensors.torch.save_file({k: v.contiguous().clone() for k, v in flatten(self).items()}, draft)

    @classmethod
    def load(cls, path: Path) -> Self:
        return rebuild(cls, safetensors.torch.load_file(path))
