"""MLflow's own servers, on loopback."""

import os
import socket
import time
from contextlib import contextmanager, suppress

import psutil
import requests

from tests.processes import started
from tests.stores import new_store


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _when_it_answers(port, is_running):
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    with requests.Session() as client:
        client.trust_env = False
        while True:
            assert is_running() and time.monotonic() < deadline
            with suppress(requests.ConnectionError):
                client.get(f"{address}/health")
                return address
            time.sleep(0.2)


def _serve_store(arguments):
    """What ``mlflow server`` runs, without the two new Pythons that it starts for that."""
    import uvicorn

    store, files, port = arguments
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=store,
        _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=files,
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    uvicorn.run("mlflow.server.fastapi_app:app", host="127.0.0.1", port=int(port), log_level="warning")


@contextmanager
def tracking_server(folder):
    """The address of a server with a new store. The files that it is sent go to folder/files."""
    port = _free_port()
    with started(_serve_store, [new_store(folder), folder / "files", port], folder) as server:
        yield _when_it_answers(port, server.is_alive)


@contextmanager
def scoring_server(model, folder, environment):
    """The address of ``mlflow models serve``."""
    port = _free_port()
    command = f"python -m mlflow models serve -m {model} --env-manager local --host 127.0.0.1 --port {port}"
    with psutil.Popen(command.split(), env=environment, cwd=folder) as server:
        try:
            yield _when_it_answers(port, lambda: server.poll() is None)
        finally:
            for process in (*server.children(recursive=True), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
