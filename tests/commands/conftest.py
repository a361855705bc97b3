import numpy as np
import pytest

from pyro_gsnn.data.npz import write_npz


@pytest.fixture
def folder(tmp_path, monkeypatch, graph):
    """The current folder, with split.npz, and few.npz: 30 labels and no split."""
    monkeypatch.chdir(tmp_path)
    write_npz(graph, "split.npz")
    write_npz(graph.replace(split=None, labels=np.where(np.arange(120) < 30, graph.labels, -1)), "few.npz")
    return tmp_path
