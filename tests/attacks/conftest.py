import pytest


@pytest.fixture
def small_blocks(monkeypatch):
    """Make even a tiny graph span several blocks, with pruning between them."""
    monkeypatch.setattr("pyro_gsnn.attacks.gradient._BLOCK_ENTRIES", 1)
    monkeypatch.setattr("pyro_gsnn.attacks.gradient._FEWEST_ROWS", 5)
    monkeypatch.setattr("pyro_gsnn.attacks.relaxed._PRUNE_ABOVE", 3)
