"""The default model against the plain recipe, on six tasks with times. Repeat a command to resume.

python -m experiments.timed --split val [--ablation]     Fit on train, and score val: for development.
python -m experiments.timed --split test --seeds 3       Fit on train and val, and score test: for the report.

Each run adds a row to timed.csv, and redraws docs/results/time.md; --seeds 0 only redraws it.
"""

import argparse
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.grid import HOME, REVISION
from experiments.recipe import recipe
from experiments.timed_page import DEFAULT, RECIPE, render_page
from pyro_gsnn import GSNN, Graph, fit_and_report, read_database
from pyro_gsnn.core.files import write_text
from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.core.options.gsnn import TIMED_MEMBERS
from pyro_gsnn.features.history import FeatureSpec, History
from pyro_gsnn.features.history.specs import Window

DATABASES = {
    "driver-dnf": "f1",
    "driver-top3": "f1",
    "driver-position": "f1",
    "user-engagement": "travel",
    "post-votes": "travel",
    "flight-late": "flights",
}
FIRST_SEEDS = {"val": 0, "test": 106}
_ROLES = {
    "val": {"train": "train", "val": "test"},
    "test": {"train": "train", "val": "train", "test": "test"},
}
_KEYS = ("split", "task", "model", "seed", "revision")
Figures = dict[str, float]


class Ablation(NamedTuple):
    """The default with some members or features taken away. No other features take their place."""

    members: tuple[str, ...] = TIMED_MEMBERS
    keeps: Callable[[FeatureSpec], bool] = lambda spec: True


ABLATIONS = {
    "recent windows": Ablation(keeps=lambda spec: spec.window == Window()),
    "the second link and beyond": Ablation(keeps=lambda spec: len(spec.path.steps) < 2),
    "earlier labels": Ablation(keeps=lambda spec: not spec.reads_labels),
    "fading windows": Ablation(keeps=lambda spec: not spec.window.fades),
    "trends": Ablation(keeps=lambda spec: spec.reduction != "trend"),
    **{
        f"the member {name}": Ablation(tuple(other for other in TIMED_MEMBERS if other != name))
        for name in TIMED_MEMBERS
    },
}


class Question(NamedTuple):
    """A task of the database in ``folder``, to be scored on ``split``."""

    folder: Path
    task: str
    split: str

    def labels(self) -> pd.DataFrame:
        """Those of ``split`` are the test labels. Any later ones are dropped."""
        labels = pd.read_csv(self.folder / f"{self.task}.labels.csv.gz")
        return labels.assign(split=labels.split.map(_ROLES[self.split])).dropna(subset="split")

    def options(self) -> dict[str, Any]:
        stated = json.loads((self.folder / "tasks.json").read_text())[self.task]
        task = "number" if stated["kind"] == "number" else "class"
        return {"label_kind": stated["table"], "horizon": f"{stated['horizon_hours']}h", "task": task}

    def graph(self) -> Graph:
        """Read afresh, so that no run finds the features of another."""
        return read_database(self.folder, labels=self.labels(), **self.options())


_shared_graph = lru_cache(maxsize=1)(Question.graph)  # a task's ablations then make their features once


def data_folder() -> Path:
    return Path(os.environ.get("PYRO_GSNN_DATA", "data"), "timed")


def scores(graph: Graph, expected: np.ndarray) -> Figures:
    """Of each example's expected number, or probability of the second class."""
    test = graph.known_split.test
    truth, expected = graph.labels[test], expected[test]
    if graph.task != "number":
        return {"score": auroc(expected, truth == 1)}
    errors = expected - truth
    return {"score": 1 - np.square(errors).mean() / truth.var(), "mae": np.abs(errors).mean()}


def expected_by(model: GSNN, graph: Graph) -> np.ndarray:
    """Fit it, and predict what ``scores`` takes."""
    prediction = model.fit(graph).predict_distribution(graph)
    return prediction.mean if graph.task == "number" else prediction.probabilities[:, 1]


def _of_job(graph: Graph, seed: int) -> Figures:
    """The fit command's job, with its verdict and its report."""
    with tempfile.TemporaryDirectory() as folder:
        metrics = fit_and_report(GSNN(seed=seed), graph, out=folder, coverage=0.9).metrics
    score, judged = ("r2_of_mean", "r2") if graph.task == "number" else ("auroc", "auroc")
    return {
        "score": metrics[f"test_{score}"],
        "mae": metrics.get("test_mae", np.nan),
        "verdict": metrics[f"held_out_{judged}"],
        "verdict_less_later": metrics[f"held_out_{judged}"] - metrics[f"test_{judged}"],
        "coverage": metrics["test_coverage"],
    }


def _of_ablation(graph: Graph, ablation: Ablation, seed: int) -> Figures:
    history = History.fit(seen := graph.for_fitting())
    features = history.added_to(seen).features
    assert features is not None
    graph = graph.replace(features=features[:, list(map(ablation.keeps, history.specs))])
    return scores(graph, expected_by(GSNN(seed=seed, members=ablation.members), graph))


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def run(question: Question, model: str, seed: int) -> Figures:
    """``model`` is the default, the recipe, or the name of an ablation."""
    started, spent = time.perf_counter(), cpu_seconds()
    with warnings.catch_warnings(action="ignore"):
        graph = _shared_graph(question) if model in ABLATIONS else question.graph()
        if model == DEFAULT:
            figures = _of_job(graph, seed)
        elif model == RECIPE:
            figures = scores(graph, recipe(graph, seed))
        else:
            figures = _of_ablation(graph, ABLATIONS[model], seed)
    costs = {"seconds": time.perf_counter() - started, "cpu_seconds": cpu_seconds() - spent}
    return {name: round(float(value), 4) for name, value in (costs | figures).items()}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--split", choices=FIRST_SEEDS, default="val", help="The one to score.")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tasks", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--ablation", action="store_true", help="Also leave out each part in turn.")
    parser.add_argument("--data", type=Path, default=data_folder(), help="[$PYRO_GSNN_DATA/timed]")
    parser.add_argument("--table", type=Path, default=HOME / "timed.csv")
    parser.add_argument("--page", type=Path, default=HOME.parent / "docs/results/time.md")
    return parser


def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.seeds and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is no folder. Give --data the one that holds f1, travel and flights.")
    rows: list[Any] = pd.read_csv(arguments.table).to_dict("records") if arguments.table.exists() else []
    done = {tuple(row[key] for key in _KEYS) for row in rows}
    seeds = range(FIRST_SEEDS[arguments.split], FIRST_SEEDS[arguments.split] + arguments.seeds)
    models = [DEFAULT, RECIPE, *(ABLATIONS if arguments.ablation else ())]
    for seed, task, model in product(seeds, arguments.tasks, models):
        if (cell := (arguments.split, task, model, seed, REVISION)) not in done:
            question = Question((arguments.data / DATABASES[task]).resolve(), task, arguments.split)
            rows.append(dict(zip(_KEYS, cell, strict=True)) | run(question, model, seed))
            write_text(arguments.table, pd.DataFrame(rows).to_csv(index=False))
            print(*(f"{name}={value}" for name, value in rows[-1].items()), flush=True)
    write_text(arguments.page, render_page(rows))


if __name__ == "__main__":
    main()
