import pickle

import pytest

from pyro_gsnn.__main__ import main
from pyro_gsnn.cluster import inputs, nodes
from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.inputs import Inputs
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.core.options.tables import TableOptions


def cluster_of(n_workers, memory_limit=0):
    """Its workers are in this process, which spares each the import of torch."""
    distributed = pytest.importorskip("distributed")
    unused = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "scheduler_kwargs": unused}
    return distributed.LocalCluster(
        n_workers=n_workers, threads_per_worker=1, processes=False, memory_limit=memory_limit, **loopback
    )


@pytest.fixture(scope="module")
def address():
    with cluster_of(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def few_gathered(tmp_path, monkeypatch):
    """So that the workers have most nodes of a small graph to themselves."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nodes, "MOST_GATHERED", (60, 60, 200))


@pytest.fixture
def in_turn(request, monkeypatch):
    """Tasks are pickled as ever, but run one after another. A round through Dask costs more than most do."""

    def map_in_turn(workers, title, task, count):
        pickled = pickle.dumps(task)
        return [pickle.loads(pickle.dumps(pickle.loads(pickled)(number))) for number in range(count)]

    if "through_dask" not in request.fixturenames:
        monkeypatch.setattr(Workers, "map", map_in_turn)


@pytest.fixture
def through_dask():
    """For the tests whose tasks do go through the scheduler."""


@pytest.fixture
def run(address, in_turn):
    """A command on the cluster, for the folders nodes/ and edges/."""

    def run(command, flags=""):
        quick = "--epochs 10 --directed no" * (command == "fit")
        quick += " --no-tracking" * (command == "fit" and "--tracking-uri" not in flags)
        return main(f"{command} --scheduler {address} --nodes nodes --edges edges {quick} {flags}".split())

    return run


@pytest.fixture
def workers(in_turn, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_BYTES_A_BATCH", 10_000)
    (scratch := tmp_path / "scratch").mkdir()
    return Workers(None, scratch, None)


@pytest.fixture
def read(workers):
    def read(count=3, **options):
        tables = Inputs.open(TableOptions(**{"nodes": "nodes", "edges": "edges"} | options))
        return PartitionedGraph.read(tables, workers, count)

    return read
