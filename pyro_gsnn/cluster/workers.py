"""Running one function for each of many numbers on the workers.

Tasks hand their arrays on through files in a shared scratch folder, and Dask holds none of them. So a worker
needs memory for one task, and all that dies with it is that task, which Dask gives to another.
"""

import pickle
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
from pyro_gsnn.errors import InputError

T = TypeVar("T")
Progress = Callable[[str, float], AbstractContextManager[Callable[..., object]]]

_UNSTATED_MEMORY = 2**32  # bytes, for workers without a limit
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
        return pickle.loads(stage.read_bytes())(number)


@dataclass(frozen=True, eq=False)
class Workers:
    """``client`` is Dask's, and every worker sees the ``scratch`` folder at that path."""

    client: Any
    scratch: Path
    progress: Progress

    @property
    def memory_limits(self) -> list[int]:
        """In bytes, one for each worker."""
        workers = self.client.sync(self.client.scheduler.identity)["workers"].values()
        return [worker["memory_limit"] or _UNSTATED_MEMORY for worker in workers] or [_UNSTATED_MEMORY]

    def map(self, title: str, task: Callable[[int], T], count: int) -> list[T]:
        """``task`` of 0 to ``count`` - 1. It may run twice for a number, so it must write atomically."""
        from distributed import KilledWorker, as_completed

        stage, results = self.scratch / f"stage-{uuid.uuid4().hex}", {}
        stage.write_bytes(pickle.dumps(task))
        keys = [f"{stage.name}-{number}" for number in range(count)]
        futures = self.client.map(_work, range(count), key=keys, stage=stage, version=__version__)
        try:
            with self.progress(title, count) as update:
                for future in as_completed(futures, loop=self.client.loop):
                    results[future.key] = future.result()
                    future.release()  # or Dask would compute it again if its worker died
                    update(len(results))
        except (KilledWorker, MemoryError) as error:
            raise InputError(
                f"{title}: workers keep dying on one task, most likely for want of memory. "
                "Raise --partitions, or the workers' --memory-limit."
            ) from error
        except CancelledError as error:
            raise InputError(
                f"{title}: the scheduler has gone, or dropped the job. Start it and run the command again."
            ) from error
        finally:
            for future in futures:
                future.release()
        return [results[key] for key in keys]
