import pytest
import torch

from tests.gpu.simulator import Simulator


def pytest_itemcollected(item):
    """``-k uses_gpu`` leaves out the tests that are simulated even where there is a GPU."""
    if "gpu" in item.fixturenames:
        item.extra_keyword_matches.add("uses_gpu")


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
