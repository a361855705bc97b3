import numpy as np
import pytest
import torch

from pyro_gsnn.attacks.gradient import PairGradient
from pyro_gsnn.attacks.meta import best_flip, meta_gradient
from pyro_gsnn.attacks.pairs import NO_PAIRS, FlippableGraph
from pyro_gsnn.attacks.surrogate import Target
from tests.attacks import dense

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize(("on_others", "weighted"), [(False, False), (True, False), (True, True)])
def test_meta_gradient_equals_dense_autograd_and_finite_differences(on_others, weighted):
    graph, knowledge = dense.small_problem(weighted)
    others = torch.tensor(graph.split.test)
    target = Target(others, others % 2) if on_others else knowledge.train
    rng = np.random.default_rng(0)
    start = tuple(torch.tensor(rng.uniform(-0.4, 0.4, weight.shape)) for weight in knowledge.blank_weights())
    propagation = FlippableGraph(graph.adjacency).propagation(NO_PAIRS, dense.DOUBLE)
    ours = dense.assembled(meta_gradient(propagation, knowledge, target, start, 100), 12)

    def loss(adjacency):
        return dense.loss_after_training(adjacency, knowledge, target, start)

    adjacency = dense.unit_adjacency(graph)
    torch.testing.assert_close(ours, dense.pair_derivatives(loss, adjacency), rtol=1e-7, atol=1e-10)
    direction = torch.tensor(rng.standard_normal((12, 12))).triu(1)
    nudge = 1e-6 * (direction + direction.T)
    slope = (loss(adjacency + nudge) - loss(adjacency - nudge)).item() / 2e-6
    assert (ours * direction).sum().item() == pytest.approx(slope, rel=1e-5)


def test_flips_come_in_the_order_of_a_brute_force_search_until_none_is_allowed():
    graph, _ = dense.small_problem(weighted=True)
    flippable, clean = FlippableGraph(graph.adjacency), dense.unit_adjacency(graph).numpy()
    left, right = torch.tensor(np.random.default_rng(1).standard_normal((2, 12, 3)))
    gradient = PairGradient(flippable.propagation(NO_PAIRS, dense.DOUBLE), left, right)
    scores = dense.assembled(gradient, 12).numpy() * np.where(clean > 0, -clean, 1)
    linked, flips = clean > 0, []
    while allowed := [
        (i, j)
        for i, j in zip(*np.triu_indices(12, 1), strict=True)
        if i * 12 + j not in flips and not (linked[i, j] and min(linked[i].sum(), linked[j].sum()) == 1)
    ]:
        i, j = max(allowed, key=scores.__getitem__)
        assert best_flip(gradient, flippable, np.array(flips, np.int64)) == i * 12 + j
        linked[i, j] = linked[j, i] = not linked[i, j]
        flips.append(i * 12 + j)
    assert best_flip(gradient, flippable, np.array(flips)) is None
