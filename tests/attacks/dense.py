"""Plain dense versions of the attacks' maths, in float64."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from pyro_gsnn.attacks.pairs import NO_PAIRS
from pyro_gsnn.attacks.surrogate import Knowledge, Target
from tests.graphs import planted_graph

DOUBLE = torch.zeros((), dtype=torch.float64)


def small_problem(weighted=False):
    """A 12-node graph, and what an attacker knows of it."""
    graph = planted_graph(nodes=12, features=7, degree=3, per_class=2, val=0)
    if weighted:
        weights = np.random.default_rng(0).uniform(1, 9, (12, 12))
        graph = graph.replace(adjacency=graph.adjacency.toarray() * weights)
    train = torch.tensor(graph.split.train)
    features = torch.tensor(graph.features.toarray(), dtype=torch.float64)
    return graph, Knowledge(features, Target(train, torch.tensor(graph.labels)[train]), 3)


def unit_adjacency(graph):
    adjacency = torch.tensor(graph.adjacency.toarray(), dtype=torch.float64)
    return adjacency / adjacency[adjacency > 0].mean()


def normalised(adjacency):
    looped = adjacency + torch.eye(len(adjacency))
    degrees = looped.sum(1)
    return looped / (degrees[:, None] * degrees).sqrt()


def loss_after_training(adjacency, knowledge, target, start):
    smoothed = normalised(adjacency) @ normalised(adjacency) @ knowledge.features
    weights = [weight.clone().requires_grad_() for weight in start]
    velocities = [0, 0]
    for _ in range(100):
        logits = smoothed @ weights[0] @ weights[1]
        loss = cross_entropy(logits[knowledge.train.nodes], knowledge.train.labels)
        gradients = torch.autograd.grad(loss, weights, create_graph=True)
        velocities = [0.9 * velocity + step for velocity, step in zip(velocities, gradients, strict=True)]
        weights = [weight - 0.1 * velocity for weight, velocity in zip(weights, velocities, strict=True)]
    return cross_entropy((smoothed @ weights[0] @ weights[1])[target.nodes], target.labels)


def pair_derivatives(loss, adjacency):
    """By autograd; the upper triangle."""
    adjacency = adjacency.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(adjacency), adjacency)
    return (gradient + gradient.T).triu(1)


def assembled(gradient, num_nodes):
    """The upper triangle that a PairGradient's blocks make up."""
    whole = torch.zeros(num_nodes, num_nodes, dtype=torch.float64)
    for start, block in gradient.scan(NO_PAIRS, np.empty(0), np.empty(0)):
        whole[start : start + len(block), start:] = block
    return whole.triu(1)
