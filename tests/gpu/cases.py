"""Graphs that take the default's several paths."""

import numpy as np
import scipy.sparse as sp

from pyro_gsnn import Graph, Split
from pyro_gsnn.graph import Kind, Relation
from tests.features.history.shops import shop, spend
from tests.graphs import planted_graph


def linked(size=120, columns=2, labels=70):
    """Users are fraud if their device is rooted."""
    rng, users, devices = np.random.default_rng(0), np.arange(size), size // 5
    device, callee = rng.integers(devices, size=size), rng.integers(size, size=size)
    logins = sp.csr_array((np.ones(size), (users, device)), shape=(size, devices))
    calls = sp.csr_array((np.ones(size), (users, callee)), shape=(size, size))
    return Graph(
        features=rng.random((size, columns)),
        labels=device % 2,
        split=Split(users[:labels], test=users[labels:]),
        relations=[Relation("logins", logins, "user", "device"), Relation("calls", calls, "user", "user")],
        num_nodes=size,
        kind="user",
        other_kinds=[Kind("device", devices, np.column_stack([np.arange(devices) % 2, rng.random(devices)]))],
    )


def positives_alone():
    """Half of the nodes of the class "1" are known, and no others."""
    graph = planted_graph()
    return graph.replace(labels=np.where((graph.labels == 1) & (np.arange(120) < 60), 1, -1), split=None)


def timed(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.history.selection._MOST_FEATURES", 40)
    return spend(shop())


def count_as_large(monkeypatch):
    """The default then treats a hundred nodes as it would a million."""
    for name, limit in {
        "features.aggregator._LARGE": 50,
        "features.table._DIFFUSED_ABOVE": 50,
        "features.table._ROWS_A_CHUNK": 100,
        "features.embedding._MOST_ROWS_TO_FIT": 100,
        "backbones.pool.members.diffusion._WELL_LABELLED": 1,
        "backbones.pool.members.propagation._MOST_WORK": 1,
    }.items():
        monkeypatch.setattr(f"pyro_gsnn.{name}", limit)
