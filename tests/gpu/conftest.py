import pytest
import torch

from tests.gpu.simulator import Simulator


@pytest.fixture
def simulator(monkeypatch):
    simulator = Simulator()
    simulator.install(monkeypatch)
    with simulator:
        yield simulator


@pytest.fixture
def gpu(request):
    """The machine's own if it has one, or else a simulated one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("simulator")
    return "cuda"
