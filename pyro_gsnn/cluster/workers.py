"""Running one function for each of many numbers on the workers.

Tasks hand their arrays on through files in a shared scratch folder, and Dask holds none of them. So a worker
needs memory for one task, and all that dies with it is that task, which Dask gives to another.
"""

import pickle
import queue
import socket
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pyro_gsnn import __version__
from pyro_gsnn.cluster.health import Health
from pyro_gsnn.errors import InputError

T = TypeVar("T")
Progress = Callable[[str, float], AbstractContextManager[Callable[..., object]]]

_UNSTATED_MEMORY = 2**32  # bytes, for workers without a limit
_CHECK_SECONDS = 0.5  # without a result, before the cluster's health is checked
# Pyro's state and torch's generators are the process's, and partitions are sized for one task a worker.
_ONE_AT_A_TIME = threading.Lock()


def _work(number: int, stage: Path, version: str) -> Any:
    if version != __version__:
        raise InputError(
            f"The worker on {socket.gethostname()} has pyro-gsnn {__version__}, and this command {version}. "
            "Install one version everywhere."
        )
    if not stage.exists():
        raise InputError(
            f"The worker on {socket.gethostname()} can't see {stage.parent}. Put --out and the tables on a "
            "disk that every worker has at the same path."
        )
    with _ONE_AT_A_TIME:
        # The command wrote it, in a folder that only its user can open. The scheduler needn't import torch.
        try:
            return pickle.loads(stage.read_bytes())(number)
        except ImportError as error:
            raise InputError(
                f"The worker on {socket.gethostname()} lacks a module that the job needs ({error}). "
                "Install it there too."
            ) from error


def _next_finished(finished: "queue.SimpleQueue[Any]", health: Health) -> Any:
    while True:
        try:
            return finished.get(timeout=_CHECK_SECONDS)
        except queue.Empty:
            health.check()


@dataclass(frozen=True, eq=False)
class Workers:
    """``client`` is Dask's, and every worker sees the ``scratch`` folder at that path."""

    client: Any
    scratch: Path
    progress: Progress

    @property
    def memory_limits(self) -> list[int]:
        """In bytes, one for each worker."""
        workers = Health(self.client).workers().values()
        return [worker["memory_limit"] or _UNSTATED_MEMORY for worker in workers] or [_UNSTATED_MEMORY]

    def new_folder(self) -> Path:
        (folder := self.scratch / uuid.uuid4().hex).mkdir()
        return folder

    def map(self, title: str, task: Callable[[int], T], count: int) -> list[T]:
        """``task`` of 0 to ``count`` - 1. It may run twice for a number, so it must write atomically."""
        from distributed import KilledWorker

        stage, results = self.scratch / f"stage-{uuid.uuid4().hex}", {}
        stage.write_bytes(pickle.dumps(task))
        keys = [f"{stage.name}-{number}" for number in range(count)]
        futures = self.client.map(_work, range(count), key=keys, stage=stage, version=__version__)
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        health = Health(self.client)
        try:
            with self.progress(title, count) as update:
                for _ in range(count):
                    future = _next_finished(finished, health)
                    results[future.key] = future.result()
                    future.release()  # or Dask would compute it again if its worker died
                    health.note_activity()
                    update(len(results))
        except (KilledWorker, MemoryError) as error:
            raise InputError(
                f"{title}: workers keep dying on one task, most likely for want of memory. "
                "Raise --partitions, or the workers' --memory-limit; their logs have the cause."
            ) from error
        except CancelledError as error:
            raise InputError(
                f"{title}: the scheduler has gone, or dropped the job. Start it and run the command again."
            ) from error
        finally:
            for future in futures:
                future.release()
        return [results[key] for key in keys]
