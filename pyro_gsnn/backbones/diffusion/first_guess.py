"""q_net1's starting beliefs: the probe's, refined by the graph's own clusters where labels are very few."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.probe import Probe, spread_of, standardised

_FEW_LABELS = 5  # a class; with fewer, held-out scores come from fits too weak to set the scale
_ROUNDS = 8  # of soft clustering; each costs a pass over all nodes
_ANCHORS = (0.5, 0.15)  # how much of the probe's own score each round keeps
_CLUSTER_SHARPNESS = 1 / 0.3  # an inverse temperature, set by hand: a node belongs mostly to one cluster
_CLUSTER_PENALTY = 0.05  # keeps the whitening from magnifying directions with little variance
_CLUSTERS_HELP_BELOW = 30  # labels a class
_MOST_SCORES = 2**25  # settings x nodes x classes held at once: 128 MB
_ROWS_A_CHUNK = 65_536  # bounds the memory of temporaries

TableOf = Callable[[Tensor | slice], Tensor]
"""Gives rows of the probe's table, the whole of which may be too large to hold."""


def _standardised_weights(weights: Tensor, moments: Tensor) -> Tensor:
    """Those whose scores are ``standardised``, on a table with these (width, width) second moments."""
    centred = weights - weights.mean(-1, keepdim=True)
    variance = (centred * (moments @ centred)).sum((-2, -1), keepdim=True) / weights.shape[-1]
    return centred / variance.clamp_min(1e-18).sqrt()


def _clustered(table: Tensor, moments: Tensor, start: Tensor, probe: Probe, anchor: float) -> Tensor:
    """Soft k-means from the labels, for all the probe's fits at once.

    Scores are linear in the table, so they are kept as (fits, width, classes) weights, as ``start`` is.
    """
    whitening = torch.linalg.inv(moments + _CLUSTER_PENALTY * torch.eye(len(moments), device=table.device))
    weights, mean_row = start, table.mean(0)
    for _ in range(_ROUNDS):
        belongs = ((_CLUSTER_SHARPNESS * weights.mT).contiguous() @ table.T).softmax(1)
        belongs[..., probe.rows] = belongs[..., probe.rows].lerp(probe.targets.T, probe.member[:, None])
        mass = belongs.mean(-1, keepdim=True).clamp_min(1e-6)
        offsets = belongs @ table / len(table) - mass * mean_row
        refitted = _standardised_weights((offsets / mass.sqrt() @ whitening).mT, moments)
        weights = _standardised_weights(refitted.lerp(start, anchor), moments)
    return weights


class Guess(NamedTuple):
    """Logits for even class shares.

    Attributes:
        logits: of every node.
        held_out: of the probe's rows, each from the fit that left it out.
        clustering: the weight of the clusters.
    """

    logits: Tensor
    held_out: Tensor
    clustering: float


def _calibrated(of_all: Tensor, held_out: Tensor, probe: Probe, offset: Tensor, clustering: float) -> Guess:
    sharpness = probe.evidence(held_out, offset)[1]
    # One scale for both: the labelled rows alone spread more widely than all nodes do if a class is rare.
    factor = sharpness / spread_of(held_out) if probe.labels_a_class >= _FEW_LABELS else None

    def scaled(scores: Tensor) -> Tensor:
        return sharpness * standardised(scores) if factor is None else factor * scores

    bias = probe.evening_bias(scaled(held_out) + offset)
    return Guess(scaled(of_all) + bias, scaled(held_out) + offset + bias, clustering)


def first_guess(
    table_of: TableOf, nodes: int, probe: Probe, offset: Tensor, mean_degree: float | None
) -> Guess:
    """The probe's scores, averaged with clustered ones by held-out evidence.

    Clusters steady a class that has one or two noisy examples, and mislead where they aren't the classes,
    so their prior fades as labels and their neighbours grow many. A ``mean_degree`` of None rules them out.
    ``offset`` is what the probe's rows add to their logits besides.
    """
    known = table_of(probe.rows)
    weights = probe.weights(known)
    affordable = len(weights) * nodes * weights.shape[2] <= _MOST_SCORES
    if mean_degree is None or not affordable or probe.labels_a_class >= _CLUSTERS_HELP_BELOW:
        chunks = [slice(start, start + _ROWS_A_CHUNK) for start in range(0, nodes, _ROWS_A_CHUNK)]
        of_all = torch.cat([table_of(chunk) @ weights[-1] for chunk in chunks])
        return _calibrated(of_all, probe.held_out(known @ weights), probe, offset, 0.0)
    table = table_of(slice(None))
    moments = table.T @ table / nodes
    plain = _standardised_weights(weights, moments)
    candidates = torch.stack([plain, *(_clustered(table, moments, plain, probe, each) for each in _ANCHORS)])
    held_out = torch.stack([probe.held_out(known @ each) for each in candidates])
    evidence = torch.stack([probe.evidence(scores, offset)[0] for scores in held_out])
    log_odds = 3 - 2.2 * math.log(probe.labels_a_class * max(mean_degree / 4, 1))
    posterior = (evidence + log_odds * torch.linspace(0, 1, len(candidates), device=table.device)).softmax(0)
    weights, held_out = (torch.tensordot(posterior, part, dims=1) for part in (candidates, held_out))
    return _calibrated(table @ weights[-1], held_out, probe, offset, 1 - float(posterior[0]))
