"""A forecast against the recipe's script, on the six tasks: ``python -m experiments.benchmark_forecast``.

"fit" is reading, fitting and predicting in this process, with all modules imported.
"command" is the whole fit command, with its verdict, report and MLflow, against the whole script.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.benchmark_time import write_shop
from experiments.processes import measure
from experiments.recipe import recipe
from experiments.timed import DATABASES, FIRST_SEEDS, Question, cpu_seconds, data_folder, expected_by, scores
from pyro_gsnn import GSNN, Graph, read_database

Forecaster = Callable[[Graph, int], np.ndarray]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    score: float


def _default(graph: Graph, seed: int) -> np.ndarray:
    return expected_by(GSNN(seed=seed), graph)


def _import_everything() -> None:
    """By a tiny forecast, as both import some modules on first use."""
    with tempfile.TemporaryDirectory() as folder:
        write_shop(Path(folder), orders=1000, customers=30)
        labels = Path(folder, "labels.csv")
        graph = read_database(folder, labels=labels, label_kind="customers", horizon="28d", task="number")
    expected_by(GSNN(epochs=1), graph)
    recipe(graph, seed=0)


def _fit(forecast: Forecaster, question: Question, seed: int) -> Run:
    started, spent = time.perf_counter(), cpu_seconds()
    graph = question.graph()
    expected = forecast(graph, seed)
    return Run(time.perf_counter() - started, cpu_seconds() - spent, scores(graph, expected)["score"])


def _score_of_command(folder: Path, question: Question) -> float:
    metrics = json.loads((folder / "out/metrics.json").read_text())
    return metrics["test_r2_of_mean" if question.options()["task"] == "number" else "test_auroc"]


def _score_of_script(folder: Path, question: Question) -> float:
    return scores(question.graph(), pd.read_csv(folder / "predictions.csv").expected.to_numpy())["score"]


def _command(module: str, score: Callable[[Path, Question], float], question: Question, seed: int) -> Run:
    options = question.options() | {"database": question.folder, "labels": "labels.csv", "seed": seed}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as folder:
        question.labels().to_csv(Path(folder, "labels.csv"), index=False)
        spent = cpu_seconds()
        cost = measure([sys.executable, "-m", module, *flags], folder)
        return Run(cost.seconds, cpu_seconds() - spent, score(Path(folder), question))


_PARTS = {
    "fit": (partial(_fit, _default), partial(_fit, recipe)),
    "command": (
        partial(_command, "pyro_gsnn.fit", _score_of_command),
        partial(_command, "experiments.recipe", _score_of_script),
    ),
}


def _line(name: str, own: Run, script: Run) -> str:
    return (
        f"{name:<24} {own.seconds:5.1f} s against {script.seconds:5.1f}: {own.seconds / script.seconds:.2f}x"
        f"   CPU {own.cpu_seconds:5.1f} against {script.cpu_seconds:5.1f}: "
        f"{own.cpu_seconds / script.cpu_seconds:.2f}x   score {own.score:.3f} against {script.score:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--split", choices=FIRST_SEEDS, default="val", help="The one to score.")
    parser.add_argument("--data", type=Path, default=data_folder(), help="[$PYRO_GSNN_DATA/timed]")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is no folder. Give --data the one that holds f1, travel and flights.")
    warnings.simplefilter("ignore")
    if "fit" in arguments.parts:
        _import_everything()
    for part in arguments.parts:
        runs = []
        for task in arguments.tasks:
            question = Question((arguments.data / DATABASES[task]).resolve(), task, arguments.split)
            runs.append([run(question, FIRST_SEEDS[arguments.split]) for run in _PARTS[part]])
            print(_line(f"{part}, {task}", *runs[-1]), flush=True)
        print(_line(f"{part}, mean", *(Run(*means) for means in np.mean(runs, axis=0))), flush=True)


if __name__ == "__main__":
    main()
