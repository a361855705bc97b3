"""MLflow's own servers, on loopback."""

import socket
import time
from contextlib import contextmanager, suppress

import psutil
import requests


@contextmanager
def served(command, folder, environment=None):
    """The address of a server that answers. The command gets its --host and --port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with psutil.Popen(command, env=environment, cwd=folder) as server, requests.Session() as client:
        client.trust_env = False
        try:
            while True:
                assert server.poll() is None and time.monotonic() < deadline
                with suppress(requests.ConnectionError):
                    client.get(f"{address}/health")
                    break
                time.sleep(0.2)
            yield address
        finally:
            for process in (*server.children(recursive=True), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
