"""docs/results/time.md, from the rows of timed.csv."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pyro_gsnn.evaluation.paired import estimate, markdown_table

DEFAULT, RECIPE = "default", "recipe"
_OPENING = """# Results with times

`python -m experiments.timed` writes this page from `experiments/timed.csv`.
[time-method.md](../time-method.md) describes the model.

| Database | Task | Horizon | Score |
|---|---|---|---|
| f1 (RelBench's rel-f1) | driver-dnf: fails to finish | 30 d | AUROC |
| | driver-top3: qualifies in the top 3 | 30 d | AUROC |
| | driver-position: mean position | 60 d | R² |
| travel (questions and answers) | user-engagement: posts or comments | 91 d | AUROC |
| | post-votes: a new post's up-votes | 14 d | R² |
| flights | flight-late: asked 2 hours ahead | 2.25 h | AUROC |

The protocol is rolling: an example reads all rows up to its time. All tasks share one configuration.
R² is of the column `mean`, and the default's MAE of `value`. A ± is the standard deviation over seeds,
and so leaves out the noise of the few scored labels.

- **The recipe** (`experiments/recipe.py`) is untuned: counts, sums, means and last values over six windows
  and three links, whose 200 best columns go into the mean of boosting, extra trees and a linear model.
  It also reads the scored period's earlier labels, once their horizon has ended; the default doesn't.
- **Verdict less later** is the estimate from the forward folds less the same score on the scored period.
  For a number, that is R² of `value`.
- **Coverage** is of the sets or intervals of `--coverage 0.9`.
- **CPU s** are on one thread, with reading and without imports. The default's include its verdict, with the
  rivals, and its report, which the recipe lacks. [The benchmark](../time-method.md#speed) compares
  like with like."""
_HEADINGS = {
    "test": "## Test split\n\nFitted on train and val, by `--split test`.",
    "val": "## Validation split\n\nFitted on train, by `--split val`. The model was developed on it.",
}
_ABLATION = "### Ablation\n\nThe change in the score when one part is left out, by `--ablation`."
_COLUMNS = {
    "Default": ("score", ".3f"),
    "Recipe": ("score_of_recipe", ".3f"),
    "Lead": ("lead", "+z.3f"),
    "MAE": ("mae", ".2f"),
    "Recipe's MAE": ("mae_of_recipe", ".2f"),
    "Verdict less later": ("verdict_less_later", "+z.3f"),
    "Coverage": ("coverage", ".1%"),
    "CPU s": ("cpu_seconds", ".0f"),
    "Recipe's CPU s": ("cpu_seconds_of_recipe", ".0f"),
}
_OF_ALL_TASKS = ["lead", "verdict_less_later", "coverage"]  # the others have no common unit


def _entry(runs: pd.DataFrame, column: str, form: str) -> str:
    if not (found := estimate(runs.get(column, []))):
        return ""
    return f"{found.mean:{form}}" + (f" ± {found.spread:{form.lstrip('+')}}" if found.count > 1 else "")


def _beside(runs: pd.DataFrame, model: str, other: str) -> pd.DataFrame:
    """The runs of one model, each with the other's of the same task and seed."""
    own, others = runs[runs.model == model], runs[runs.model == other]
    pairs = own.merge(others, on=["task", "seed"], suffixes=("", f"_of_{other}"))
    return pairs.assign(lead=pairs.score - pairs[f"score_of_{other}"])


def _means_over_tasks(pairs: pd.DataFrame, tasks: int) -> pd.DataFrame:
    """A row for each seed that all tasks have."""
    by_seed = pairs.groupby("seed")
    return by_seed[_OF_ALL_TASKS].mean()[by_seed.size() == tasks]


def _against_recipe(runs: pd.DataFrame) -> Iterator[list[str]]:
    pairs = _beside(runs, DEFAULT, RECIPE)
    groups = [*pairs.groupby("task", sort=False), ("Mean", _means_over_tasks(pairs, pairs.task.nunique()))]
    yield ["Task", *_COLUMNS, "Seeds"]
    for task, group in groups:
        yield [str(task), *(_entry(group, *column) for column in _COLUMNS.values()), str(len(group))]


def _ablation(runs: pd.DataFrame, parts: list[str]) -> Iterator[list[str]]:
    tasks = list(runs[runs.model.isin(parts)].task.unique())
    yield ["Left out", *tasks, "Mean", "Seeds"]
    for part in parts:
        pairs = _beside(runs, part, DEFAULT)
        groups = [*(pairs[pairs.task == task] for task in tasks), _means_over_tasks(pairs, len(tasks))]
        yield [part, *(_entry(group, *_COLUMNS["Lead"]) for group in groups), str(len(groups[-1]))]


def render_page(rows: list[dict[str, Any]]) -> str:
    """Each split's tables show the latest revision that was run on it."""
    sections = [_OPENING]
    for split, heading in _HEADINGS.items():
        runs = pd.DataFrame([row for row in rows if row["split"] == split])
        if runs.empty:
            continue
        revision = runs.revision.max()
        runs = runs[runs.revision == revision]
        sections += [f"{heading} Revision {revision}.", markdown_table(list(_against_recipe(runs)))]
        if parts := [model for model in runs.model.unique() if model not in (DEFAULT, RECIPE)]:
            sections += [_ABLATION, markdown_table(list(_ablation(runs, parts)))]
    return "\n\n".join(sections) + "\n"
