"""Run grids: ``python -m experiments.run experiments/grids/standard.toml``. Repeat the command to resume."""

import argparse
import os
import signal
import sys
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from experiments.engines import Engine, open_engine
from experiments.grid import REVISION, Cell, read_grid, select
from experiments.ledger import Ledger, add_store_flags, store_options
from experiments.rows import RESULTS, read_rows
from experiments.worker import Outcome, run_cell
from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.errors import InputError

CELLS_FAILED = 1


class _Stop(BaseException):
    """Not a KeyboardInterrupt, which a fit would catch to keep its half-trained model."""


@contextmanager
def _stopping_outright() -> Iterator[None]:
    def stop(number: int, frame: object) -> NoReturn:
        raise _Stop

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except _Stop:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _outcomes(
    cells: list[Cell], engine: Engine, start: Callable[[Cell], Future[Outcome]]
) -> Iterator[tuple[Cell, Outcome]]:
    """Cells start in order, as slots come free."""
    waiting = deque(cells)
    running: dict[Future[Outcome], Cell] = {}
    while waiting or running:
        while waiting and len(running) < engine.slots():
            running[start(waiting[0])] = waiting[0]
            waiting.popleft()
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
            cell = running.pop(future)
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Outcome(error=f"Its worker was lost or could not start it: {error!r}")
            yield cell, outcome


def _chosen_cells(arguments: argparse.Namespace) -> tuple[list[Cell], dict[str, str]]:
    """The cells to run, each once, and the name of the first grid that has each."""
    if arguments.jobs < 1:
        raise InputError(f"--jobs is {arguments.jobs}; it must be at least 1.")
    cells: dict[str, Cell] = {}
    grids: dict[str, str] = {}
    for grid in map(read_grid, arguments.grids):
        for cell in select(grid, arguments.only, arguments.seeds):
            cells.setdefault(cell.recipe, cell)
            grids.setdefault(cell.recipe, grid.name)
    if not cells:
        raise InputError("No cell is left to run. Check --only and --seeds against the grid.")
    rows = read_rows(RESULTS) if arguments.skip_published else {}
    published = {recipe for recipe, row in rows.items() if int(row["revision"]) == REVISION}
    return sorted((cells[key] for key in cells if key not in published), key=lambda cell: cell.seed), grids


def _run(arguments: argparse.Namespace) -> int:
    cells, grids = _chosen_cells(arguments)
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    work, invocation = arguments.work.resolve(), uuid.uuid4().hex
    counts: Counter[str] = Counter()
    failures = []
    with _stopping_outright(), open_engine(arguments.jobs, arguments.scheduler) as engine:
        ledger = Ledger(store_options(arguments))

        def start(cell: Cell) -> Future[Outcome]:
            done = frozenset(() if arguments.again else ledger.done)
            return engine.submit(run_cell, cell, done, work, invocation)

        for number, (cell, outcome) in enumerate(_outcomes(cells, engine, start), 1):
            ledger.record(grids[cell.recipe], cell, outcome)
            if outcome.error:
                failures.append(f"{cell}: FAILED: {outcome.error.strip().splitlines()[-1]}")
                say(f"[{number}/{len(cells)}] {failures[-1]}", aside=True)
            elif outcome.metrics is not None:
                shown = [name for name in ("test_accuracy", "cpu_seconds") if name in outcome.metrics]
                figures = ", ".join(f"{name} {outcome.metrics[name]:.3f}" for name in shown)
                say(f"[{number}/{len(cells)}] {cell}: {figures}", aside=True)
            counts["failed" if outcome.error else "reused" if outcome.metrics is None else "ran"] += 1
    say(f"{counts['ran']} cells ran, {counts['reused']} were done before, {counts['failed']} failed.")
    if failures:
        say("\n".join(failures) + "\nEach failed run has its traceback in the tag 'error'.")
    return CELLS_FAILED if failures else 0


def main(argv: list[str] | None = None) -> int:
    parser = Parser(prog="python -m experiments.run", description="Run the cells of grids that aren't done.")
    parser.add_argument("grids", nargs="+", type=Path, metavar="GRID.toml")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="Local processes of one thread. [1]")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILTER",
        help="Such as model=gcn,dataset=cora or 'label=GSNN*' or 'model!=bgcn|ggp'. Any filter may match.",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="Only the first N seeds.")
    parser.add_argument(
        "--again", action="store_true", help="Repeat finished cells, as after a change of code."
    )
    parser.add_argument(
        "--skip-published", action="store_true", help="Leave out this revision's cells in results.csv."
    )
    add_store_flags(parser)
    arguments = parser.parse_args(argv)
    return run_command(lambda: _run(arguments))


if __name__ == "__main__":
    sys.exit(main())
