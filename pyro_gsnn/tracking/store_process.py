"""MLflow in a process of its own, which imports it while the command imports torch and reads the graph."""

import json
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypeVar

from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.store import Store, StoreDown, import_mlflow

T = TypeVar("T")
# multiprocessing would run the caller's script again, and its worker would outlive a killed command.
_START = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as m; m.serve()"


class StoreProcess(Store):
    """Its client is in a child, which ends with this process. Only the two can reach their pipes."""

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(sys.path, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # a fit that Ctrl-C stops is still recorded
        )
        # In a thread, so that Ctrl-C can't come between a request and its reply.
        self._turns = ThreadPoolExecutor(1)

    def apply(self, function: Callable[..., T], *arguments: Any) -> T:
        request = pickle.dumps((self.uri, function, arguments))
        reply = self._turns.submit(self._exchange, request).result()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, request: bytes) -> Any:
        assert self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(request)
            self._child.stdin.flush()
            return pickle.load(self._child.stdout)
        except (EOFError, OSError):
            return InputError("MLflow's process has ended. Check the free memory, or use --no-tracking.")

    def close(self) -> None:
        self._child.kill()
        self._turns.shutdown()
        with suppress(BrokenPipeError), self._child:  # closes the pipes, and waits
            pass


@contextmanager
def store_beside(options: TrackingOptions) -> Iterator[Store | None]:
    """For ``open_tracker``. None if nothing is recorded, or if MLflow is imported already."""
    if options.no_tracking or "mlflow" in sys.modules:
        yield None
        return
    store = StoreProcess(options.uri)
    try:
        yield store
    finally:
        store.close()


def serve() -> None:
    """The child's whole life: it answers requests until the parent goes."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # a scheduler sends its signal to every process of a job
        signal.signal(stop, signal.SIG_IGN)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply
    import_mlflow()
    for module in ("mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store"):
        with suppress(ImportError):  # they are only imported early
            import_module(module)
    store = None
    with suppress(EOFError, BrokenPipeError), replies:
        while True:
            uri, function, arguments = pickle.load(sys.stdin.buffer)
            store = store or Store(uri)
            pickle.dump(_reply(store, function, arguments), replies)
            replies.flush()


def _reply(store: Store, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The result, or an error that the parent can read without importing MLflow."""
    try:
        return function(store, *arguments)
    except InputError as error:
        return error
    except StoreDown as error:
        return StoreDown(store.explain(error))
    except Exception as error:
        return RuntimeError(store.explain(error))
