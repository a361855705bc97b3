import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pyro_gsnn import InputError, load_dataset
from pyro_gsnn.data import download

PATH, CONTENT = "npz/toy.npz", bytes(range(256)) * 1000


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, with downloads pointed at a loopback port that refuses them."""
    monkeypatch.delenv("PYRO_GSNN_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "cache")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PYRO_GSNN_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield tmp_path / "cache"


@pytest.fixture
def server(monkeypatch):
    state = SimpleNamespace(status=200, body=CONTENT, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            self.send_response(state.status)
            self.send_header("Content-Length", str(max(len(CONTENT), len(state.body))))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/{PATH}"
        source = download.Source(PATH, len(CONTENT), hashlib.sha256(CONTENT).hexdigest(), url)
        monkeypatch.setattr(download, "sources", lambda: {PATH: source})
        yield state
        http.shutdown()


def leftovers(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


def reporting_to(update):
    @contextmanager
    def progress(_, total):
        yield lambda done: update(done / total)

    return progress


def test_a_file_is_downloaded_once_with_progress(server, cache):
    shares = []
    assert download.fetch([PATH], reporting_to(shares.append)) == download.fetch([PATH]) == cache
    assert (cache / PATH).read_bytes() == CONTENT
    assert server.requests == [f"/{PATH}"]
    assert shares == [1]


def test_callers_that_start_together_share_one_download(server, cache):
    all_found_it_missing = threading.Barrier(4)

    def progress(*arguments):
        all_found_it_missing.wait(30)
        return reporting_to(float)(*arguments)

    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda _: (download.fetch([PATH], progress) / PATH).read_bytes(), range(4)))
    assert copies == [CONTENT] * 4
    assert len(server.requests) == 1


def test_a_damaged_cache_file_is_fetched_again(server, cache):
    (download.fetch([PATH]) / PATH).write_bytes(CONTENT[::-1])
    assert (download.fetch([PATH]) / PATH).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, CONTENT[::-1], "checksum"),
        (200, CONTENT[:999], "Incomplete"),
        (200, CONTENT + b"more", "checksum"),
        (404, b"", "Not Found"),
    ],
    ids=["altered", "cut", "longer", "absent"],
)
def test_a_bad_download_is_refused_and_leaves_nothing(server, cache, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=cause):
        download.fetch([PATH])
    assert leftovers(cache) == []


def test_an_interrupted_download_leaves_nothing(server, cache, monkeypatch):
    def interrupt(*_, **__):
        yield CONTENT[:999]
        raise KeyboardInterrupt

    monkeypatch.setattr("requests.Response.iter_content", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download.fetch([PATH])
    assert leftovers(cache) == []


def test_offline_the_error_says_which_files_go_where(cache):
    with pytest.raises(InputError, match="PYRO_GSNN_DATA") as refusal:
        load_dataset("cora-lcc")
    for path in ("npz/cora.npz", "prognn/splits/cora_prognn_splits.json"):
        assert download.sources()[path].url in str(refusal.value)
        assert str(cache / path) in str(refusal.value)


def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(download, "_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("PYRO_GSNN_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError, match="timed out"):
            load_dataset("polblogs")


def test_the_data_folder_is_checked_but_never_written_to(server, tmp_path, monkeypatch):
    folder = tmp_path / "given"
    monkeypatch.setenv("PYRO_GSNN_DATA", str(folder))
    with pytest.raises(InputError, match="missing or differ"):
        download.fetch([PATH])
    assert not folder.exists()
    (folder / "npz").mkdir(parents=True)
    (folder / PATH).write_bytes(CONTENT[::-1])
    with pytest.raises(InputError, match="missing or differ"):
        download.fetch([PATH])
    (folder / PATH).write_bytes(CONTENT)
    assert download.fetch([PATH]) == folder
    assert server.requests == []
