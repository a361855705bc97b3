"""Why a cluster can't do its work. In each of these cases Dask itself would wait for ever, in silence."""

import time
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from pyro_gsnn.errors import InputError

STALL_SECONDS = 8  # enough for a nanny to restart its worker, or for a paused worker to free its memory
_SCHEDULER_SECONDS = 30  # a scheduler that is busy with other people's jobs may be slow to answer
_WORKER_SECONDS = 2  # one that is busier than this is asked again at the next check
_POLL_SECONDS = 0.1  # quick to notice, and next to no load on the scheduler
_LEAST_MEMORY = 550e6  # bytes: the libraries take over 440 MB, and Dask pauses a worker at 80% of its limit
# Sent with a function of the standard library, so that a process without the package can still answer.
_PACKAGE = "pyro_gsnn:__version__"
_ENOUGH_MEMORY = "--memory-limit 2GB or more"


def _lacking(who: str, error: Exception) -> InputError:
    return InputError(f"{who} can't import pyro_gsnn ({error}). Install it there too, and start it again.")


class Health:
    """Checks of the cluster that Dask's ``client`` is connected to. Each raises InputError with the cause."""

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, client.scheduler.address
        self._with_package: set[str] = set()
        self._last_active = time.monotonic()

    def await_readiness(self) -> None:
        """Before a job: there is a worker, and the scheduler and every worker can take part."""
        try:
            self._client.run_on_scheduler(resolve_name, _PACKAGE, callback_timeout=_SCHEDULER_SECONDS)
        except ImportError as error:
            raise _lacking(f"The scheduler at {self._address}", error) from error
        except OSError as error:
            raise self._scheduler_gone() from error
        while not self.workers():
            self.check()
            time.sleep(_POLL_SECONDS)
        self.check()

    def workers(self) -> dict[str, dict[str, Any]]:
        """What the scheduler knows of each worker, by its address."""
        if self._client.scheduler is None:
            raise self._scheduler_gone()
        try:
            about = self._client.sync(self._client.scheduler.identity, callback_timeout=_SCHEDULER_SECONDS)
        except OSError as error:
            raise self._scheduler_gone() from error
        return about["workers"]

    def note_activity(self) -> None:
        """A task has run or is running, so a stall counts from now."""
        self._last_active = time.monotonic()

    def check(self) -> None:
        """While no result comes. Long tasks pass, and so does waiting behind other people's."""
        workers = self.workers()
        _check_memory_limits(workers)
        self._check_package([address for address in workers if address not in self._with_package])
        stall = _stall(workers, self._address)
        if stall is None:
            self.note_activity()
        elif time.monotonic() - self._last_active > STALL_SECONDS:
            raise InputError(stall)

    def _check_package(self, addresses: list[str]) -> None:
        replies = {}
        with suppress(OSError):
            if addresses:
                replies = self._client.run(
                    resolve_name,
                    _PACKAGE,
                    workers=addresses,
                    on_error="return",
                    callback_timeout=_WORKER_SECONDS,
                )
        for address, reply in replies.items():
            if isinstance(reply, ImportError):
                raise _lacking(f"The worker at {address}", reply)
            if not isinstance(reply, Exception):
                self._with_package.add(address)

    def _scheduler_gone(self) -> InputError:
        return InputError(
            f"The scheduler at {self._address} no longer answers. Start it and run the command again."
        )


def _check_memory_limits(workers: dict[str, dict[str, Any]]) -> None:
    for address, worker in workers.items():
        if (limit := worker["memory_limit"]) and limit < _LEAST_MEMORY:
            raise InputError(
                f"The worker at {address} may use {limit / 1e6:,.0f} MB of memory, too little for torch and "
                f"the other libraries. Start it with {_ENOUGH_MEMORY}."
            )


def _is_busy(worker: dict[str, Any]) -> bool:
    counts = worker["metrics"].get("task_counts", {})
    return bool(counts.get("executing") or counts.get("long-running"))


def _stall(workers: dict[str, dict[str, Any]], scheduler: str) -> str | None:
    """Why no task can run, with the cure; None if one runs, or may."""
    if not workers:
        return (
            f"The scheduler at {scheduler} has no workers. Start some: dask worker {scheduler}. "
            f"If they died, see their logs, and give them {_ENOUGH_MEMORY}."
        )
    paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
    if not paused or any(map(_is_busy, workers.values())):
        return None
    worker = workers[paused[0]]
    return (
        f"Dask has paused the worker at {paused[0]} for want of memory: with no task, it holds "
        f"{worker['metrics']['memory'] / 1e6:,.0f} MB of its {(worker['memory_limit'] or 0) / 1e6:,.0f} MB. "
        f"Start it with a larger limit, such as {_ENOUGH_MEMORY}."
    )
