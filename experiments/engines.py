"""Where cells run: in this process, in long-lived local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from pyro_gsnn.cluster.connection import connect


@dataclass(frozen=True)
class Engine:
    """``submit`` is an executor's; the caller keeps at most ``slots()`` calls unfinished."""

    submit: Callable[..., Future[Any]]
    slots: Callable[[], int]


def _call_now(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(function(*arguments))
    return future


def _follow(lifeline: Connection) -> None:
    """End this worker when the runner lets go of the pipe, as it does even when it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _processes(jobs: int) -> Iterator[Engine]:
    """A pool for each worker, so that one that dies fails its own cell and no other."""
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    latest: dict[ProcessPoolExecutor, Future[Any]] = {}

    def submit(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        for pool in [pool for pool, future in latest.items() if future.done()]:
            try:
                latest[pool] = pool.submit(function, *arguments)
                return latest[pool]
            except BrokenProcessPool:
                del latest[pool]
        pool = ProcessPoolExecutor(1, context, initializer=_follow, initargs=(lifeline,))
        latest[pool] = pool.submit(function, *arguments)
        return latest[pool]

    try:
        yield Engine(submit, lambda: jobs)
    finally:
        held.close()
        for pool in latest:
            pool.shutdown()
        lifeline.close()


@contextmanager
def _cluster(address: str) -> Iterator[Engine]:
    client = connect(address)

    def submit(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        local: Future[Any] = Future()

        def collect(remote: Any) -> None:
            try:
                result = remote.result()
            except BaseException as error:
                local.set_exception(RuntimeError(repr(error)))
            else:
                # Dask computes a result that is still held a second time if its worker dies.
                remote.release()
                local.set_result(result)

        client.submit(function, *arguments, pure=False).add_done_callback(collect)
        return local

    with client:
        yield Engine(submit, lambda: max(1, len(client.nthreads())))


@contextmanager
def open_engine(jobs: int, scheduler: str | None) -> Iterator[Engine]:
    if not scheduler and jobs == 1:
        yield Engine(_call_now, lambda: 1)
        return
    with _cluster(scheduler) if scheduler else _processes(jobs) as engine:
        yield engine
