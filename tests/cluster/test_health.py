"""A cluster that can't do the job gives the cause, where Dask would wait for ever."""

import socket
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil
import pytest

from pyro_gsnn import InputError
from pyro_gsnn.__main__ import main
from pyro_gsnn.cluster import health
from pyro_gsnn.cluster.connection import connect
from pyro_gsnn.cluster.workers import Workers
from tests.cluster.conftest import cluster_of
from tests.environments import without_the_package

distributed = pytest.importorskip("distributed")
NO_DASHBOARD = "--no-dashboard --dashboard-address 127.0.0.1:0"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 0.2)


@contextmanager
def dask_without_the_package(command, folder):
    arguments = f"python -m dask {command} --host 127.0.0.1 {NO_DASHBOARD}".split()
    with psutil.Popen(arguments, env=without_the_package(folder), cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def refusal(address, capsys):
    assert main(f"fit --scheduler {address} --nodes nodes --edges edges --no-tracking".split()) == 2
    return capsys.readouterr().err


def run(task, cluster):
    with connect(cluster.scheduler_address) as client:
        workers = Workers(client, Path.cwd(), lambda *_: nullcontext(lambda done: None))
        return workers.map("Working", task, 2)


def test_too_small_a_memory_limit_is_refused_before_any_task(capsys):
    with cluster_of(1, "512MB") as cluster:
        assert "may use 512 MB of memory" in refusal(cluster.scheduler_address, capsys)


def test_no_worker_at_the_start_or_later(capsys):
    with cluster_of(0) as cluster:
        assert "has no workers" in refusal(cluster.scheduler_address, capsys)
        with pytest.raises(InputError, match="has no workers"):
            run(abs, cluster)


def test_a_paused_worker_ends_the_job():
    with cluster_of(1) as cluster:
        worker = cluster.workers[0]
        worker.loop.add_callback(setattr, worker, "status", distributed.Status.paused)
        with pytest.raises(InputError, match=r"paused the worker .* for want of memory"):
            run(abs, cluster)


def test_a_long_task_is_no_stall():
    with cluster_of(1) as cluster:
        assert run(time.sleep, cluster) == [None, None]


def test_a_library_that_a_worker_lacks_is_named():
    with cluster_of(1) as cluster, pytest.raises(InputError, match="No module named 'not_a_library'"):
        run(partial(import_module, "not_a_library"), cluster)


def test_a_scheduler_without_the_package_is_named(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with dask_without_the_package(f"scheduler --port {port}", tmp_path):
        distributed.Client(f"tcp://127.0.0.1:{port}", timeout=120, set_as_default=False).close()
        assert f"{port} can't import pyro_gsnn" in refusal(f"tcp://127.0.0.1:{port}", capsys)


def test_a_worker_without_the_package_is_named(tmp_path, capsys):
    with (
        cluster_of(0) as cluster,
        dask_without_the_package(f"worker {cluster.scheduler_address} --no-nanny", tmp_path),
    ):
        cluster.wait_for_workers(1, timeout=120)
        message = refusal(cluster.scheduler_address, capsys)
    assert "The worker at" in message and "can't import pyro_gsnn" in message
