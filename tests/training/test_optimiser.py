import numpy as np
import torch

from pyro_gsnn.training.optimiser import adam


def test_groups_and_idle_weights_go_as_in_torchs_own():
    results = []
    for kind in (adam, torch.optim.Adam):
        decayed, slow, idle = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(3))
        groups = [{"params": iter([decayed, idle])}, {"params": [slow], "lr": 0.01, "weight_decay": 0}]
        optimiser = kind([*groups, {"params": []}], lr=0.1, weight_decay=0.3, betas=(0.8, 0.95))
        for _ in range(4):
            optimiser.zero_grad()
            (decayed * slow**2).sum().backward()
            optimiser.step()
            optimiser.param_groups[0]["lr"] /= 2
        results.append([decayed, slow, idle])
    torch.testing.assert_close(*results)


def test_adam_equals_its_formula():
    weight = torch.tensor([1.0, -2.0], requires_grad=True)
    optimiser, expected, mean, square = adam([weight], lr=0.1, weight_decay=0.3), np.array([1.0, -2.0]), 0, 0
    for step in range(1, 6):
        optimiser.zero_grad()
        (weight**4).sum().backward()
        optimiser.step()
        gradient = 4 * expected**3 + 0.3 * expected
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(weight.detach(), expected, rtol=1e-5)
