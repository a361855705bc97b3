"""Commands in turn, within one budget of time."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

ROOT = Path(__file__).parents[2]
_GRACE = 5.0  # seconds, in which an interrupted pytest prints its failures


class Part(NamedTuple):
    """``share`` is its claim on the time, beside the other parts'."""

    name: str
    command: list[str]
    share: float


class Ending(NamedTuple):
    """``at`` is the ``time.time()`` until which it ran undisturbed."""

    status: Literal["done", "failed", "out of time"]
    seconds: float
    at: float


def run_within(seconds: float, parts: Sequence[Part], folder: Path) -> Iterator[tuple[Part, Ending]]:
    """Each part gets its share of the time that is left, and writes to its own log in ``folder``."""
    deadline = time.monotonic() + seconds
    for at, part in enumerate(parts):
        left = max(deadline - time.monotonic(), 0)
        limit = left * part.share / sum(each.share for each in parts[at:])
        yield part, _run(part.command, limit, folder / f"{part.name}.log")


def _run(command: list[str], limit: float, log: Path) -> Ending:
    grace, started = min(_GRACE, limit / 10), time.time()
    with log.open("wb") as output:
        # A group of its own, so that pytest's workers end with it.
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        failed = process.wait(limit - grace)
        return Ending("failed" if failed else "done", time.time() - started, time.time())
    except subprocess.TimeoutExpired:
        ending = Ending("out of time", time.time() - started, time.time())
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        return ending
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
