"""Meta-Train and Meta-Self (Zügner and Günnemann 2019), with exact meta-gradients.

Each round trains the linear GCN Z = S S X W1 W2 on the current graph, differentiates the attack loss through
that training, and makes the flip that raises the loss most.
"""

from collections.abc import Callable

import numpy as np
import psutil
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.attacks.gradient import PairGradient
from pyro_gsnn.attacks.pairs import NO_PAIRS, FlippableGraph, Propagation
from pyro_gsnn.attacks.surrogate import Knowledge, SurrogateGCN, Target
from pyro_gsnn.attacks.unrolled import UnrolledTraining
from pyro_gsnn.core.options.attack import AttackOptions
from pyro_gsnn.core.runtime import free_bytes
from pyro_gsnn.errors import InputError

# A round holds about ten float32 arrays with a column for each training node.
_BYTES_AN_ENTRY = 40
# After 100 steps the surrogate has memorised its labels, and their loss no longer points to harmful flips.
_INNER_STEPS = {"meta-self": 100, "meta-train": 20}
_PSEUDO_LABEL_DECAY = 5e-4  # the usual GCN's weight decay, as in the authors' attack


def meta_gradient(
    graph: Propagation, knowledge: Knowledge, target: Target, start: tuple[Tensor, Tensor], steps: int
) -> PairGradient:
    """The derivative of the target's loss after ``steps`` of training from ``start``."""
    features, train = knowledge.features, knowledge.train.nodes.cpu().numpy()
    picker = sp.eye_array(features.shape[0], format="csr")[train].T  # E, which puts rows at training nodes
    one_hop = graph.matrix[train].T  # S E
    inputs = features.T @ (graph @ torch.from_numpy(one_hop.toarray(order="C")).to(start[0]))
    trained = UnrolledTraining(inputs, knowledge.train.labels, start, steps)

    projected = features @ trained.first
    scores = projected @ trained.second  # P = X W1 W2
    spread_scores = graph @ scores
    residual = target.residual(graph @ spread_scores)  # R = dJ/dZ
    spread_residual = graph @ residual
    of_scores = graph @ spread_residual
    of_inputs = trained.reverse(features.T @ (of_scores @ trained.second.T), projected.T @ of_scores)
    through_training = features @ of_inputs  # M

    # dJ/d(S S) = Q = R P' + E M', and dJ/dS = Q S + S Q.
    return PairGradient(
        graph,
        torch.cat([residual, spread_residual], 1),
        torch.cat([spread_scores, scores], 1),
        (sp.hstack([picker, one_hop], "csr"), torch.cat([graph @ through_training, through_training], 1)),
    )


def best_flip(gradient: PairGradient, graph: FlippableGraph, flips: np.ndarray) -> int | None:
    """The pair with the best score that is not yet flipped and is no node's last edge, if there is one."""
    num_nodes = graph.num_nodes
    degrees = np.bincount(np.concatenate(graph.ends(np.setxor1d(graph.edges, flips))), minlength=num_nodes)
    listed = np.union1d(graph.edges, flips)
    barred = np.isin(listed, flips) | (degrees[np.stack(graph.ends(listed))].min(axis=0) <= 1)
    best_score, best = -np.inf, None
    for start, block in gradient.scan(listed, graph.changes(listed), np.where(barred, -np.inf, 0)):
        score, row = block.amax(1).max(0)
        if score > best_score:
            best_score, best = float(score), (start + int(row)) * num_nodes + start + int(block[row].argmax())
    return best


def _check_memory(knowledge: Knowledge) -> None:
    num_train = len(knowledge.train.nodes)
    needed = _BYTES_AN_ENTRY * num_train * max(knowledge.features.shape)
    device = knowledge.features.device
    if device.type == "cuda" and needed > free_bytes(device):
        raise torch.OutOfMemoryError(f"The attack would run out of memory: it needs {needed:,} bytes.")
    if device.type == "cpu" and needed > psutil.virtual_memory().total:
        raise InputError(
            f"A meta attack with {num_train:,} training labels on this graph needs about {needed / 1e9:,.0f} "
            "GB of memory. Draw a split with fewer labels, or use --method min-max."
        )


def meta_flips(
    graph: FlippableGraph,
    knowledge: Knowledge,
    budget: int,
    options: AttackOptions,
    report: Callable[[int], None],
) -> np.ndarray:
    """Greedy flips against the loss on the training labels, or on the other nodes' pseudo-labels."""
    _check_memory(knowledge)
    start, target, flips = knowledge.blank_weights(), knowledge.train, NO_PAIRS
    if options.method == "meta-self":
        labeller = SurrogateGCN(knowledge, linear=True, weight_decay=_PSEUDO_LABEL_DECAY)
        labels = labeller.self_train(graph.propagation(NO_PAIRS, start[0]))
        others = torch.ones_like(labels).index_fill_(0, knowledge.train.nodes, 0).nonzero()[:, 0]
        target = Target(others, labels[others])
    steps = options.inner_steps or _INNER_STEPS[options.method]
    while len(flips) < budget:
        for weight in start:  # drawn anew, so that the flips aren't tuned to one start
            bound = weight.shape[1] ** -0.5
            weight.uniform_(-bound, bound)
        gradient = meta_gradient(graph.propagation(flips, start[0]), knowledge, target, start, steps)
        if (flip := best_flip(gradient, graph, flips)) is None:
            break
        flips = np.append(flips, flip)
        report(len(flips))
    return flips
