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
