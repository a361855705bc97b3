"""What the features say about the edges, before any label is read."""

import math

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges

_LEADING_COMPONENTS = 16


def feature_agreement(candidates: CandidateEdges, embedding: Tensor) -> float:
    """The largest correlation, over the leading components, between a node and the mean of its neighbours."""
    own = embedding[:, :_LEADING_COMPONENTS].contiguous()
    return float(torch.cosine_similarity(own, candidates.neighbour_mean(own), dim=0).max())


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
    excess = weight[labelled] @ (mean_unlike[labelled] - usual) / weight[labelled].sum()
    noise = (others * (mean_unlike - usual)).square().sum() / others.square().sum()
    variance = (
        noise * weight[labelled].square().sum() / weight[labelled].sum().square() + (0.03 * gap).square()
    )
    junk = torch.linspace(0.1, 1, 91, device=gap.device)
    ratios = (excess.square() - (excess.clamp_max(gap) - junk * gap).square()) / (
        2 * variance.clamp_min(1e-12)
    )
    return float((ratios.logsumexp(0) - math.log(len(junk))).clamp(-30, 30))
