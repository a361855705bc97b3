"""The few numbers by which the learned prior knows a graph and its members."""

import math

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member
from pyro_gsnn.backbones.pool.members.ridge import OWN
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.features.evidence import evidence
from pyro_gsnn.features.table import View

ROLES = ("diffusion", "trees", "perceptron", "sparse", "propagation", OWN, "paths")
"""The members that the learned prior was trained with."""
_MOST_NODES = 4000  # they fix a correlation to 0.02
_LEADING = 8  # components
_GROUPS = ("own", "neighbours", "degrees", "identities", "labels")
_TINY = 1e-6


def role_of(member: Member) -> str:
    """Its name in ``--members``, but for the regression on a node's own columns."""
    return OWN if member.saved_name() == "paths" and member.title == OWN else member.saved_name()


def member_statistics(by_member: Tensor, roles: list[str]) -> dict[str, Tensor]:
    """(members,) figures of (members, rows, width) evidence. No label is compared with it.

    Unlike members that agree on unlabelled nodes are seldom both wrong. NaN stands for an absent member.
    """
    offsets = by_member.mean(1, keepdim=True)
    sizes = by_member.square().mean((1, 2)).sqrt().clamp_min(0.01)
    directions = torch.nn.functional.normalize((by_member - offsets).flatten(1), dim=1, eps=_TINY)
    agreement = (directions @ directions.T).fill_diagonal_(math.nan)
    absent = torch.full_like(sizes, math.nan)
    return {
        "size": sizes.log(),
        "offset": offsets.square().mean((1, 2)).sqrt() / sizes,
        "agreement": agreement.nanmean(1),
        "general_agreement": agreement.nanmean().expand_as(sizes),
        **{
            f"agreement_with_{role}": agreement[roles.index(role)] if role in roles else absent
            for role in ROLES[:-1]
        },
    }


def graph_statistics(data: TrainingSet) -> dict[str, float]:
    """Of the labels' number, the features, the edges, and what the labels go with."""
    graph, encoder = data.graph, data.tabulation.encoder
    counts = np.bincount(graph.labels[graph.known_split.train], minlength=graph.num_classes)
    shares = counts[counts > 0] / counts.sum()
    return {
        "labels_a_class": math.log(counts.mean()),
        "classes": math.log(len(counts)),
        "imbalance": float(shares @ np.log(shares * len(counts))),
        "has_features": float(encoder.has_own_columns),
        "feature_width": math.log1p(encoder.kinds[0].width * encoder.has_own_columns),
        "linked": float(graph.is_linked),
        "direction_helps": float(bool(encoder.direction_helps)),
        **_of_edges(data),
        **_of_labels(data),
    }


def _correlation(first: Tensor, second: Tensor) -> float:
    """Of two (rows, columns) tables, over all their columns; 0 if one is constant."""
    first, second = first - first.mean(0), second - second.mean(0)
    return float((first * second).sum() / (first.norm() * second.norm()).clamp_min(1e-6))


def _of_edges(data: TrainingSet) -> dict[str, float]:
    """Relations between kinds are walked there and back."""
    aggregator, table = data.whole.inputs.aggregator, data.whole.inputs.table
    log_degrees = table.components.new_tensor(np.log1p(aggregator.total_edge_counts()))[:, None]
    values = torch.cat([log_degrees, table.components[:, :_LEADING]], dim=1)
    around = torch.zeros_like(values)
    for step in aggregator.steps_from(0):
        path = (step,) if step.way == "both" else (step, step.reverse)
        around += aggregator.mean(path, values - values.mean(0))
    values, around = (each[:: 1 + len(each) // _MOST_NODES] for each in (values, around))
    has_features = data.tabulation.encoder.has_own_columns
    return {
        "degree": float(log_degrees.mean()),
        "degree_spread": float(log_degrees.std(correction=0)),
        "directed": float(any(relation.directed for relation in data.graph.relations)),
        "degrees_along_edges": _correlation(values[:, :1], around[:, :1]),
        "features_along_edges": _correlation(values[:, 1:], around[:, 1:]) * has_features,
    }


def _group(view: View) -> str:
    if view.of in _GROUPS:
        return view.of
    return "own" if view.path < 0 else "neighbours"


def _of_labels(data: TrainingSet) -> dict[str, float]:
    """For each group of the table's views, the best one's Bayes factor; and the labels' homophily."""
    whole, table = data.whole, data.whole.inputs.table
    rows = whole.centred_rows(whole.learnt) * whole.unit
    nats: dict[str, list[float]] = {group: [] for group in _GROUPS}
    homophily = []
    for view in table.views:
        nats[_group(view)].append(evidence(rows[:, view.span], whole.targets).nats)
        if view.of == "labels":
            codes = whole.targets @ data.tabulation.encoder.codes
            homophily.append(_correlation(rows[:, view.span][:, : codes.shape[1]], codes))
    found = {f"evidence_of_{group}": math.asinh(max(each, default=0)) for group, each in nats.items()}
    homophily = homophily or [0.0]
    return found | {"homophily": homophily[0], "far_homophily": homophily[-1]}
