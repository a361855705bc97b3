"""Servers that are dead, silent or dying. Each is a socket of the test's own on loopback."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pyro_gsnn import InputError, write_npz
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.tracking import Run, open_tracker
from tests.results import fit, predictions

ANSWER = {
    "experiment": {"experiment_id": "1", "name": "pyro_gsnn", "lifecycle_stage": "active"},
    "run": {"info": {"run_id": "a" * 32, "experiment_id": "1"}},
}


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.tracking.store.FIRST_ANSWER_SECONDS", 1)
    monkeypatch.setattr("pyro_gsnn.tracking.store.ANSWER_SECONDS", 1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.paths.append(self.path)
            if server.silent:
                released.wait()
                return
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps(ANSWER).encode() if server.status == 200 else b"Unavailable")

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    released = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.silent, server.status = [], False, 200
        server.options = TrackingOptions(tracking_uri=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        released.set()
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_closed_port_is_refused_without_showing_the_password(scheme):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        uri = f"{scheme}://me:secret@127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match=r"refused.*--no-tracking") as refusal:
            open_tracker(TrackingOptions(tracking_uri=uri))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("silent", "status", "cause"), [(True, 200, "timed out"), (False, 503, "Unavail|503")]
)
def test_a_silent_or_failing_server_is_refused(server, silent, status, cause):
    server.silent, server.status = silent, status
    with pytest.raises(InputError, match=cause):
        open_tracker(server.options)


def test_a_server_that_falls_silent_is_reported_once_and_left_alone(server, tmp_path):
    tracker = open_tracker(server.options)
    with tracker.run("first", {"lr": 0.01}) as run:
        server.silent = True
        run.log_epoch(1, {"loss": 1.0})
    with tracker.run("second") as later:
        later.log_artifacts(tmp_path)
    assert (run.id, later.id) == ("a" * 32, None)
    assert len(tracker.problems) == 1 and "stopped answering" in tracker.problems[0]
    assert not [path for path in server.paths if path.endswith("runs/update")]
    assert "MLFLOW_HTTP_REQUEST_TIMEOUT" not in os.environ


def test_a_range_in_no_proxy_is_honoured(server, monkeypatch):
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.0/8")
        assert open_tracker(server.options).experiment_id == "1"


@pytest.mark.parametrize("failure", [{"status": 500}, {"silent": True}], ids=["errors", "silence"])
def test_a_fit_outlives_its_server(server, failure, graph, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Run, "log_epoch", lambda *_: vars(server).update(failure))
    write_npz(graph, "graph.npz")
    assert fit("--graph graph.npz", tracking=f"--tracking-uri {server.options.uri}") == 0
    printed = capsys.readouterr()
    assert "MLflow" in printed.err and "Recorded" not in printed.out
    assert len(predictions()) == graph.num_nodes
