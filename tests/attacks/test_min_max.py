import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from pyro_gsnn.attacks.gradient import PairGradient
from pyro_gsnn.attacks.pairs import NO_PAIRS, FlippableGraph
from pyro_gsnn.attacks.relaxed import RelaxedFlips, projection_shift
from pyro_gsnn.attacks.surrogate import SurrogateGCN
from pyro_gsnn.core.runtime import isolated
from tests.attacks import dense


def project(values, budget):
    return (values - projection_shift(values, budget)).clip(0, 1)


def some_flips(graph):
    """Two edges partly removed and three partly added."""
    absent = np.setdiff1d(np.flatnonzero(np.triu(np.ones((12, 12)), 1)), graph.edges)
    return RelaxedFlips(np.union1d(graph.edges[[0, -1]], absent[[0, 20, -1]]), np.linspace(0.2, 1, 5))


def as_matrix(flips):
    amounts = np.zeros(144)
    amounts[flips.pairs] = flips.amounts
    return torch.tensor(amounts).view(12, 12)


@given(st.lists(st.floats(-2, 3), min_size=1, max_size=8), st.integers(0, 5))
def test_projection_is_feasible_idempotent_and_solves_the_quadratic_programme(values, budget):
    values = np.array(values)
    projected = project(values, budget)
    assert projected.sum() <= budget
    np.testing.assert_array_equal(project(projected, budget), projected)
    solved = minimize(
        lambda s: (((s - values) ** 2).sum() / 2, s - values),
        np.zeros_like(values),
        jac=True,
        bounds=[(0, 1)] * len(values),
        constraints={"type": "ineq", "fun": lambda s: budget - s.sum()},
        method="SLSQP",
        tol=1e-12,
    )
    np.testing.assert_allclose(projected, solved.x, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("budget", [1, 4, 66])
def test_an_ascent_step_equals_dense_autograd_and_a_dense_projection(small_blocks, weighted, budget):
    graph, knowledge = dense.small_problem(weighted)
    flippable, clean = FlippableGraph(graph.adjacency), dense.unit_adjacency(graph)
    flips = some_flips(flippable)
    with isolated(0, torch.device("cpu")):
        surrogate = SurrogateGCN(knowledge, linear=False, weight_decay=0)
        for parameter in surrogate.parameters:
            parameter.data = torch.randn(parameter.shape, dtype=torch.float64) / 2

    amounts = as_matrix(flips).requires_grad_()
    smooth = dense.normalised(clean + torch.where(clean > 0, -clean, 1) * (amounts + amounts.T))
    hidden = (smooth @ knowledge.features @ surrogate.first + surrogate.first_bias).relu()
    knowledge.train.loss(smooth @ hidden @ surrogate.second + surrogate.second_bias).backward()
    expected = project((amounts + 7 * amounts.grad).triu(1).detach().numpy().ravel(), budget)

    relaxed = flippable.propagation(flips.pairs, dense.DOUBLE, flips.amounts)
    ascended = flips.ascended(surrogate.pair_gradient(relaxed, knowledge.train, 7), flippable, budget)
    np.testing.assert_allclose(as_matrix(ascended).ravel(), expected, atol=1e-8)


def test_a_flat_gradient_cannot_fill_every_pair(small_blocks, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.attacks.relaxed._MOST_PAIRS", 10)
    flippable = FlippableGraph(dense.small_problem()[0].adjacency)
    left, right = torch.tensor(np.random.default_rng(0).standard_normal((2, 12, 3))) / 1000
    gradient = PairGradient(flippable.propagation(NO_PAIRS, dense.DOUBLE), left, right)
    assert 0 < len(RelaxedFlips().ascended(gradient, flippable, 2).pairs) <= 10


def test_no_flips_give_the_graph_and_whole_flips_change_exactly_their_pairs():
    graph, _ = dense.small_problem()
    flippable = FlippableGraph(graph.adjacency)
    assert (flippable.flipped(NO_PAIRS) != graph.adjacency).nnz == 0
    pairs = some_flips(flippable).pairs
    flipped = flippable.flipped(pairs).toarray()
    np.testing.assert_array_equal(np.flatnonzero(np.triu(flipped != graph.adjacency.toarray())), pairs)
    propagation = flippable.propagation(pairs, dense.DOUBLE)
    np.testing.assert_allclose(propagation.matrix.toarray(), dense.normalised(torch.tensor(flipped)))


def test_rounding_keeps_the_worst_draw_within_budget():
    seen = []

    def loss(pairs):
        seen.append(pairs)
        return pairs.sum()

    chosen = RelaxedFlips(np.arange(10), np.full(10, 0.4)).rounded(4, loss, np.random.default_rng(0))
    assert len(seen) > 1
    assert max(map(len, seen)) <= 4
    assert chosen.sum() == max(pairs.sum() for pairs in seen)


def test_rounding_falls_back_on_the_largest_amounts():
    flips = RelaxedFlips(np.arange(4), np.array([1 - 1e-9, 1, 1 - 1e-9, 1]))
    assert flips.rounded(2, len, np.random.default_rng(0)).tolist() == [1, 3]
