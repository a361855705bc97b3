"""The study's MLflow store: which cells are done, and which run answers each cell of a grid."""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path

from experiments.grid import HOME, REVISION, Cell
from experiments.worker import Outcome
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking import RunRecord, open_tracker, read_runs

_RECIPE = "recipe."


def add_store_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work", type=Path, default=HOME / "work", metavar="DIR", help="Holds the store and attacked graphs."
    )
    parser.add_argument("--tracking-uri", metavar="URI", help="An MLflow store in place of DIR/mlflow.db.")


def store_options(arguments: argparse.Namespace) -> TrackingOptions:
    uri = arguments.tracking_uri or str(arguments.work / "mlflow.db")
    return TrackingOptions(tracking_uri=uri, experiment="study")


def answers(runs: Iterable[RunRecord]) -> dict[str, tuple[RunRecord, int]]:
    """For each recipe, the run that the runner last found it to stand for, and when, in milliseconds.

    A recipe can stand for a new run after its data changed, and two recipes can describe the same data.
    """
    claims = [
        (int(when), tag.removeprefix(_RECIPE), run)
        for run in runs
        for tag, when in run.tags.items()
        if tag.startswith(_RECIPE)
    ]
    return {recipe: (run, when) for when, recipe, run in sorted(claims, key=lambda claim: claim[0])}


class Ledger:
    """Reads the store once, then records each outcome. ``done`` maps a cell's key to its run."""

    def __init__(self, options: TrackingOptions) -> None:
        self._tracker = open_tracker(options)
        assert self._tracker.store is not None
        runs = [run for run in read_runs(self._tracker.store, options.experiment) if "cell" in run.tags]
        self.done = {run.tags["cell"]: run.id for run in runs}
        self._answers = {recipe: run.id for recipe, (run, _) in answers(runs).items()}

    def record(self, grid: str, cell: Cell, outcome: Outcome) -> None:
        """Raises if the store fails: further cells would be lost."""
        claim = _RECIPE + cell.recipe, str(time.time_ns() // 10**6)
        if outcome.metrics is not None or outcome.error:
            self._add_run(grid, cell, outcome, claim)
        elif self._answers.get(cell.recipe) != (known := self.done[outcome.key]):
            self._tracker.attempt("a tag", lambda client: client.set_tag(known, *claim))
        if self._tracker.problems:
            raise InputError(f"{self._tracker.problems[0]} Repeat the command to carry on.")

    def _add_run(self, grid: str, cell: Cell, outcome: Outcome, claim: tuple[str, str]) -> None:
        params = outcome.params | {"task": cell.task, "task_args": cell.task_args}
        tags = {"grid": grid, "data": cell.data_label, "label": cell.model_label, claim[0]: claim[1]}
        tags |= {"cell": outcome.key, "pair": outcome.pair, "revision": str(REVISION)}
        tags |= {"error": outcome.error[-5000:]} if outcome.error else {}
        with self._tracker.run(str(cell), params, tags) as run:
            run.log_metrics(outcome.metrics or {})
            if outcome.error:
                run.mark_failed()
            else:
                self.done[outcome.key] = self._answers[cell.recipe] = str(run.id)
