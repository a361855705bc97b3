"""Slips and codes are told from long tails."""

import numpy as np
import pytest

from pyro_gsnn.core.wild_values import are_wild

SAMPLES = {
    "normal": lambda rng, n: rng.normal(50, 10, n),
    "shares": lambda rng, n: rng.random(n),
    "ratings": lambda rng, n: rng.integers(1, 6, n) * 1.0,
    "rare counts": lambda rng, n: rng.poisson(0.1, n) * 1.0,
    "lognormal": lambda rng, n: rng.lognormal(3, 1, n),
    "spending": lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(3, 1, n),
}
LONG_TAILS = {
    "wide lognormal": lambda rng, n: rng.lognormal(3, 3, n),
    "power law without a mean": lambda rng, n: rng.pareto(0.8, n),
    "overdispersed counts": lambda rng, n: rng.poisson(rng.lognormal(-2, 1.7, n)) * 1.0,
    "a few buyers": lambda rng, n: (rng.random(n) < 0.02) * rng.lognormal(4, 1, n),
}


@pytest.mark.parametrize("name", SAMPLES | LONG_TAILS)
def test_honest_values_are_seldom_wild(name):
    rng = np.random.default_rng(0)
    assert sum(are_wild((SAMPLES | LONG_TAILS)[name](rng, 500)).any() for _ in range(100)) <= 2


@pytest.mark.parametrize("slips", [[1e6], [1e6, 1e9, 2e6], [-9999] * 3, [-9999] * 40, [-9999, 1e6]], ids=len)
@pytest.mark.parametrize("name", SAMPLES)
def test_exactly_the_slips_are_wild(name, slips):
    values = np.concatenate([slips, SAMPLES[name](np.random.default_rng(0), 300)])
    assert np.flatnonzero(are_wild(values)).tolist() == list(range(len(slips)))
    np.testing.assert_array_equal(are_wild(values[::-1]), are_wild(values)[::-1])


def test_a_far_group_that_is_large_enough_to_learn_is_not_wild():
    rng = np.random.default_rng(0)
    assert not are_wild(np.concatenate([rng.normal(10, 1, 280), rng.normal(5000, 100, 20)])).any()


@pytest.mark.parametrize("values", [[], [1, 2, 1e6], [3] * 50, [0] * 50 + [1]], ids=len)
def test_values_that_show_no_tail_are_not_wild(values):
    assert not are_wild(np.array(values, float)).any()
