"""The min-max topology attack (Xu et al. 2019): max over relaxed flips s of min over W of J(s, W)."""

import math
from collections.abc import Callable

import numpy as np
import torch

from pyro_gsnn.attacks.pairs import NO_PAIRS, FlippableGraph
from pyro_gsnn.attacks.relaxed import RelaxedFlips
from pyro_gsnn.attacks.surrogate import Knowledge, SurrogateGCN, Target
from pyro_gsnn.core.options.attack import AttackOptions

_FIRST_STEP = 200.0  # for a loss that is a mean over its nodes


def min_max_flips(
    graph: FlippableGraph,
    knowledge: Knowledge,
    budget: int,
    options: AttackOptions,
    report: Callable[[int], None],
) -> np.ndarray:
    """Alternate descent on a GCN's weights with projected ascent on the flips, then round them."""
    surrogate = SurrogateGCN(knowledge, linear=False, weight_decay=options.weight_decay)
    like = surrogate.first
    labels = surrogate.self_train(graph.propagation(NO_PAIRS, like))
    everyone = Target(torch.arange(graph.num_nodes, device=labels.device), labels)
    target = everyone if options.loss_nodes == "all" else knowledge.train

    optimiser, flips = surrogate.optimiser(), RelaxedFlips()
    for done in range(1, options.rounds + 1):
        relaxed = graph.propagation(flips.pairs, like, flips.amounts)
        surrogate.descend(relaxed, target, optimiser, options.weight_steps)
        gradient = surrogate.pair_gradient(relaxed, target, _FIRST_STEP / math.sqrt(done))
        flips = flips.ascended(gradient, graph, budget)
        report(done)

    def loss(pairs: np.ndarray) -> float:
        return float(target.loss(surrogate.logits(graph.propagation(pairs, like))))

    return flips.rounded(budget, loss, np.random.default_rng(options.seed))
