"""Opening an MLflow store, and calling it without hanging on a server that has gone."""

import os
import re
import shutil
import socket
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from filelock import FileLock

from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.core.options.tracking import sqlite_file, sqlite_uri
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
FIRST_ANSWER_SECONDS, ANSWER_SECONDS = 4, 8  # a server that works takes well under a second
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


class StoreDown(Exception):
    """The server no longer answers."""


def import_mlflow() -> Any:
    """MLflow, with its telemetry and its chatter off."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    return mlflow


@contextmanager
def _defaults_in_environment(values: dict[str, str]) -> Iterator[None]:
    """For the block alone, so that the user's own calls of MLflow keep its usual patience."""
    added = values.keys() - os.environ.keys()
    os.environ.update({name: values[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def _create_store(file: Path) -> None:
    """Aside, since MLflow's migrations take seconds and leave a store unusable if they are cut short."""
    with atomic_file(file) as draft:
        migrated = draft.with_name(f"migrated-{draft.name}")
        import_mlflow().MlflowClient(tracking_uri=sqlite_uri(migrated))
        shutil.copyfile(migrated, draft)  # MLflow keeps its own file open


class Store:
    """One tracking URI. MLflow itself would retry a dead server for four minutes; ``call`` doesn't."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.file = sqlite_file(uri)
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
        if self.file and not (self.file.exists() and self.file.stat().st_size):
            _create_store(self.file)
        elif self.file:
            with closing(sqlite3.connect(self.file, timeout=20)) as database:
                database.execute("PRAGMA schema_version")
        elif (parts := urlsplit(self.uri)).hostname and (
            port := _DATABASE_PORTS.get(parts.scheme.partition("+")[0])
        ):
            # MLflow retries a database for 100 s, and has no setting for that.
            socket.create_connection((parts.hostname, parts.port or port), FIRST_ANSWER_SECONDS).close()
        self.client = import_mlflow().MlflowClient(tracking_uri=self.uri)
        self.call(lambda: self.client.search_experiments(max_results=1), FIRST_ANSWER_SECONDS, retries=0)

    def call(self, action: Callable[[], T], seconds: int | None = None, retries: int = 1) -> T:
        """The result of ``action``; StoreDown if a server is silent for ``seconds`` at every try."""
        from requests.exceptions import ConnectionError, RetryError, Timeout

        limits = {
            "MLFLOW_HTTP_REQUEST_TIMEOUT": str(seconds or ANSWER_SECONDS),
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(retries),
        }
        try:
            with _defaults_in_environment(limits):
                return action()
        except Exception as error:
            causes = list(_causes(error))
            if any(isinstance(cause, ConnectionError | Timeout | RetryError) for cause in causes):
                raise StoreDown(causes[-1]) from error
            raise

    def apply(self, function: Callable[..., T], *arguments: Any) -> T:
        """``function(store, *arguments)``, in the process that has the client."""
        return function(self, *arguments)

    def send(self, action: Callable[..., T], *arguments: Any, seconds: int | None = None) -> T:
        """``action(client, *arguments)``, as ``call`` makes it."""
        return self.apply(_call_client, action, arguments, seconds)

    def explain(self, error: BaseException) -> str:
        """One short line on a failure."""
        return _without_password(" ".join(str(error).split()) or type(error).__name__)[:300].rstrip(".")


def _call_client(
    store: Store, action: Callable[..., T], arguments: tuple[Any, ...], seconds: int | None
) -> T:
    return store.call(lambda: action(store.client, *arguments), seconds)
