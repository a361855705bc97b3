"""What the features say about the edges, before any label is read."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges

_LEADING_COMPONENTS = 16  # later principal components are mostly noise
_LOOKALIKES = 10  # their mean adds a tenth to the variance of one node's value
_MOST_COMPARED = 20_000  # a sample of this size is exact enough, and bounds the cost


def feature_agreement(candidates: CandidateEdges, embedding: Tensor) -> float:
    """The largest correlation, over the leading components, between a node and the mean of its neighbours."""
    own = embedding[:, :_LEADING_COMPONENTS].contiguous()
    return float(torch.cosine_similarity(own, candidates.neighbour_mean(own), dim=0).max())


def _among_lookalikes(embedding: Tensor, rows: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    """For each of the rows, the weighted mean of the values of the most similar nodes that have a weight."""
    others = weights.nonzero()[:, 0]
    others = others[:: 1 + len(others) // _MOST_COMPARED]
    points = normalize(embedding[others], dim=1).T
    nearest = torch.cat([(part @ points).topk(_LOOKALIKES).indices for part in embedding[rows].split(1024)])
    return (weights * values)[others[nearest]].sum(1) / weights[others[nearest]].sum(1)


def tampering_evidence(candidates: CandidateEdges, embedding: Tensor, labelled: Tensor) -> float:
    """The log Bayes factor for junk among the edges at labelled nodes, where poisoning attacks put it.

    Junk joins nodes that are as unlike as a random pair. The hypotheses are that a share of those edges
    between 10% and all is junk, or that labelled nodes are like the others but for a few percent.
    """
    present = (candidates.given.values > 0).float()
    degrees = candidates.row_sums(present)
    mean_unlike = candidates.row_sums(present * candidates.unlike) / degrees.clamp_min(1)
    weight = degrees.clamp_max(8)  # so that one hub can't decide
    others = weight.index_fill(0, labelled, 0)
    if weight[labelled].sum() == 0 or others.count_nonzero() < 30:
        return 0.0
    usual = others @ mean_unlike / others.sum()
    gap = (0.5 - usual).clamp_min(0)
    noise = (others * (mean_unlike - usual)).square().sum() / others.square().sum()
    variance = (
        noise * weight[labelled].square().sum() / weight[labelled].sum().square() + (0.03 * gap).square()
    )
    junk = torch.linspace(0.1, 1, 91, device=gap.device)

    def evidence(expected: Tensor) -> float:
        excess = weight[labelled] @ (mean_unlike[labelled] - expected) / weight[labelled].sum()
        ratios = (excess.square() - (excess.clamp_max(gap) - junk * gap).square()) / (
            2 * variance.clamp_min(1e-12)
        )
        return float((ratios.logsumexp(0) - math.log(len(junk))).clamp(-30, 30))

    if (against_all := evidence(usual)) <= 0:
        return against_all
    linked = weight[labelled]
    if linked.mean() < weight.mean() - 2 * weight.std() / len(linked) ** 0.5:  # attacks add edges
        return 0.0
    # Labels that were picked by class sit at unusual nodes, so they must also stand out from nodes like them.
    return min(against_all, evidence(_among_lookalikes(embedding, labelled, others, mean_unlike)))
