import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from pyro_gsnn.features import evidence


@pytest.mark.parametrize("width", [3, 40])
def test_the_bayes_factor_equals_that_of_dense_normals(width):
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(25, width, generator=generator)
    target = table[:, :1] + 0.5 * torch.randn(25, 1, generator=generator)
    # Contrasts take the mean out, and leave 24 numbers.
    contrasts = np.linalg.qr(np.eye(25) - 1 / 25)[0][:, :24].T
    x, y = (contrasts @ evidence.unit_energy(part).double().numpy() for part in (table, target))

    def log_density(ratio):
        shape = np.eye(24) + ratio * x @ x.T
        noise = (y.T @ np.linalg.solve(shape, y)).item() / 24
        return multivariate_normal(cov=noise * shape).logpdf(y[:, 0])

    expected = np.log(np.mean([np.exp(log_density(r) - log_density(0)) for r in evidence._SIGNAL_TO_NOISE]))
    assert evidence.evidence(table, target).nats == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("a_class", [2, 5, 10, 40])
def test_rare_words_that_say_nothing_are_seldom_called_telling(a_class):
    rng, targets = np.random.default_rng(0), np.eye(6)[np.arange(6 * a_class) % 6]
    alarms = [
        len(evidence.informative_columns(1.0 * (rng.random((len(targets), 2000)) < 0.02), targets))
        for _ in range(20)
    ]
    assert np.count_nonzero(alarms) <= 2


def test_a_word_of_one_class_and_a_shifted_number_are_telling():
    rng, targets = np.random.default_rng(0), np.eye(6)[np.arange(60) % 6]
    table = 1.0 * (rng.random((60, 2000)) < 0.02)
    table[:, 7], table[:, 9] = targets[:, 0], 4 * targets[:, 1] + rng.normal(size=60)
    assert evidence.informative_columns(table, targets).tolist() == [7, 9]
