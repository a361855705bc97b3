"""Time and peak memory of a command."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from pyro_gsnn.core.files import PathLike

_BYTES_A_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def own_peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_A_UNIT


def aside(function: Callable[..., Any], *arguments: Any) -> Any:
    """In another process, since this one has to stay small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(command: list[str], folder: PathLike) -> Cost:
    """Run it in ``folder``."""
    return measure_with_cpu(command, folder)[0]


def measure_with_cpu(command: list[str], folder: PathLike) -> tuple[Cost, float]:
    """Run it in ``folder``. Also gives its CPU seconds.

    A child starts with its parent's peak, so call this from a small process.
    """
    started = time.perf_counter()
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} ended with status {os.waitstatus_to_exitcode(status)}")
    cost = Cost(time.perf_counter() - started, usage.ru_maxrss * _BYTES_A_UNIT)
    return cost, usage.ru_utime + usage.ru_stime
