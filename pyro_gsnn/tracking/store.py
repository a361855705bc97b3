"""Opening an MLflow store, and calling it without hanging on a server that has gone."""

import os
import re
import socket
import sqlite3
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, nullcontext
from http.client import HTTPException
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from filelock import FileLock

from pyro_gsnn.core.options.tracking import SQLITE
from pyro_gsnn.errors import InputError

T = TypeVar("T")

# MLflow reads these when it is imported. Whatever the user has set wins.
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",
}
PROBE_SECONDS = 3.0
_FIRST_ANSWER_SECONDS = 4.0
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


class StoreDown(Exception):
    """The server no longer answers."""


def import_mlflow() -> Any:
    """MLflow, with its telemetry and its chatter off."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    return mlflow


def _in_background(action: Callable[[], T]) -> Future[T]:
    """A daemon thread rather than an executor, which would wait for a hung call at exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _probe(uri: str) -> None:
    """Raise unless something answers. Passwords and certificates are left for MLflow to judge."""
    parts = urlsplit(uri)
    if parts.scheme in ("http", "https"):
        health = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/health"
        try:
            urllib.request.urlopen(health, timeout=PROBE_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            if error.code >= 500:
                raise
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ssl.SSLError):
                raise
    elif parts.hostname and (port := _DATABASE_PORTS.get(parts.scheme.partition("+")[0])):
        socket.create_connection((parts.hostname, parts.port or port), PROBE_SECONDS).close()


def _without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


class Store:
    """One tracking URI. MLflow itself would retry a dead server for four minutes; ``call`` doesn't."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.file = Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None
        self.client: Any = None

    def __str__(self) -> str:
        return _without_password(self.uri)

    @contextmanager
    def opening(self, cure: str) -> Iterator[None]:
        """Connect, and lock a local store for the block: creating one is not safe in parallel.

        Any failure, in the block too, becomes an InputError that ends with ``cure``.
        """
        try:
            if self.file:
                self.file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.file}.lock") if self.file else nullcontext():
                self._connect()
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The MLflow store {self} can't be used: {self.explain(error)}. {cure}"
            ) from error

    def _connect(self) -> None:
        if self.file:
            with closing(sqlite3.connect(self.file, timeout=20)) as database:
                database.execute("PRAGMA schema_version")
        else:
            self._require_answer()
        client_type = import_mlflow().MlflowClient
        self.client = self.call(lambda: client_type(tracking_uri=self.uri), seconds=60)
        if not self.file:
            self.call(lambda: self.client.search_experiments(max_results=1), seconds=_FIRST_ANSWER_SECONDS)

    def _require_answer(self) -> None:
        try:
            _in_background(lambda: _probe(self.uri)).result(PROBE_SECONDS)
        except TimeoutError as error:
            raise StoreDown(f"no answer in {PROBE_SECONDS:g} s") from error
        except (OSError, ValueError, HTTPException) as error:
            raise StoreDown(str(getattr(error, "reason", error))) from error

    def call(self, action: Callable[[], T], *, seconds: float = 20) -> T:
        """The result of ``action``. A server gets ``seconds``, or less once it stops answering probes."""
        if self.file:
            return action()
        future, deadline = _in_background(action), time.monotonic() + seconds
        while not wait([future], timeout=1).done:
            if time.monotonic() > deadline:
                raise StoreDown(f"no usable answer in {seconds:g} s")
            self._require_answer()
        return future.result()

    def explain(self, error: BaseException) -> str:
        """One short line on a failure."""
        return _without_password(" ".join(str(error).split()) or type(error).__name__)[:300].rstrip(".")
