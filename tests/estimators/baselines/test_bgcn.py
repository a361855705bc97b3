from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn.estimators.baselines.bgcn import BGCN
from pyro_gsnn.estimators.baselines.mmsbm import BlockModel
from tests.graphs import planted_graph


@pytest.fixture
def small():
    memberships = np.random.default_rng(0).dirichlet(np.ones(3), 12)
    adjacency = planted_graph(nodes=12, degree=3, per_class=1, val=0).adjacency
    return BlockModel(memberships, np.array([0.2, 0.5, 0.7]), 0.05), adjacency


def log_likelihood(pi, strengths, cross, adjacency):
    """By enumerating the communities that both ends of every pair draw."""
    table = torch.full((len(strengths),) * 2, cross, dtype=torch.float64).diagonal_scatter(strengths)
    link = pi @ table @ pi.T
    return torch.where(torch.tensor(adjacency.toarray() > 0), link, 1 - link).log().triu(1).sum()


def test_statistics_match_autograd(small):
    model, adjacency = small
    log_phi = torch.tensor(model.memberships).log().requires_grad_()
    logits = torch.tensor(model.strengths).logit().requires_grad_()
    log_likelihood(log_phi.softmax(1), logits.sigmoid(), model.cross, adjacency).backward()
    gradient, linked, unlinked = model.statistics(adjacency, np.arange(12))
    np.testing.assert_allclose(gradient, log_phi.grad, atol=1e-10)
    np.testing.assert_allclose(linked * (1 - model.strengths) - unlinked * model.strengths, logits.grad)


def test_sampled_statistics_are_unbiased(small):
    model, adjacency = small
    every_sample = [model.statistics(adjacency, np.array(pair)) for pair in combinations(range(12), 2)]
    exact = model.statistics(adjacency, np.arange(12))
    for draws, expected in zip(zip(*every_sample, strict=True), exact, strict=True):
        np.testing.assert_allclose(np.mean(draws, axis=0), expected, atol=1e-10)


def test_hard_memberships_give_the_block_densities(graph):
    model = BlockModel.fit(graph.adjacency, np.eye(4)[graph.labels], 1e-4, np.random.default_rng(0))
    densities = [graph.adjacency.toarray()[k::3, k::3].sum() / (40 * 39) for k in range(3)]
    np.testing.assert_allclose(model.strengths, [*densities, 0], atol=0.01)


def test_fitting_raises_the_likelihood(graph):
    rng = np.random.default_rng(0)
    start = 0.3 * np.eye(3)[graph.labels] + 0.7 * rng.dirichlet(np.ones(3), 120)
    model = BlockModel.fit(graph.adjacency, start, 1e-4, rng)
    before, after = (
        log_likelihood(torch.tensor(pi), torch.tensor(model.strengths), model.cross, graph.adjacency)
        for pi in (start, model.memberships)
    )
    assert after > before


@given(st.lists(st.integers(0, 2), min_size=1, max_size=14))
def test_certain_edges_give_each_pair_once(communities):
    model = BlockModel(np.eye(3)[communities], np.ones(3), 1.0)
    np.testing.assert_array_equal(
        model.sample(np.random.default_rng(0)).toarray(), 1 - np.eye(len(communities))
    )


def test_each_pair_is_drawn_with_its_probability():
    communities, rng = np.arange(9) % 2, np.random.default_rng(0)
    model = BlockModel(np.eye(2)[communities] * 0.6 + 0.2, np.array([0.3, 0.8]), 0.1)
    shares = np.mean([model.sample(rng).toarray() for _ in range(500)], axis=0)
    expected = np.where(communities[:, None] == communities, model.strengths[communities], 0.1)
    np.testing.assert_allclose(shares, expected * (1 - np.eye(9)), atol=0.08)


def test_the_prediction_averages_draws_that_disagree(graph):
    assert BGCN(epochs=30).fit(graph).predict_distribution(graph).mutual_information.min() > 0
