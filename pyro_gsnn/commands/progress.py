"""Progress on stderr: a bar on a terminal, plain lines otherwise."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from pyro_gsnn.commands.guard import say

_SECONDS_A_LINE = 5.0  # often enough to show life, and seldom enough for a log file
_SHOWN: list[Any] = []  # the open display, which a step within a step joins; two would overwrite each other


class Update(Protocol):
    def __call__(self, completed: float, note: str = "") -> None: ...


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    title, note_column = (
        TextColumn(f"{{task.{part}}}", markup=False) for part in ("description", "fields[note]")
    )
    columns = title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), note_column
    with ExitStack() as opened:
        is_inner = bool(_SHOWN)
        if not is_inner:
            display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            _SHOWN.append(opened.enter_context(display))
            opened.callback(_SHOWN.clear)
        bar = _SHOWN[0]
        task = bar.add_task(description, total=total, note="")
        if is_inner:
            opened.callback(bar.remove_task, task)
        yield lambda completed, note="": bar.update(task, completed=completed, note=note)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Update]:
    """Yield ``update(completed, note="")``. ``total`` is None when it isn't known."""
    if sys.stderr.isatty():
        with _bar(description, total) as update_bar:
            yield update_bar
        return
    next_line = 0.0

    def update(completed: float, note: str = "") -> None:
        nonlocal next_line
        if time.monotonic() >= next_line or completed == total:
            next_line = time.monotonic() + _SECONDS_A_LINE
            of_total = "" if total is None else f"/{total:,.0f}"
            say(f"{description}: {int(completed):,}{of_total}  {note}".rstrip(), aside=True)

    yield update
