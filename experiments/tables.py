"""The Markdown tables that grids declare."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from experiments.grid import REVISION, Grid, matching, refuse_unknown
from experiments.rows import Row
from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.paired import (
    Estimate,
    estimate,
    markdown_table,
    metric_title,
    paired_difference,
    show_difference,
    show_mean,
    show_seconds,
)

NOT_RUN = "Not run yet."
_MISSING = "–"


class Scores:
    """The rows of the cells that a grid defines now; for each model and graph, of the latest revision."""

    def __init__(self, grid: Grid, rows: Mapping[str, Row]) -> None:
        self.grid = grid
        self._rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for cell in grid.cells:
            if cell.recipe in rows:
                self._rows[cell.data_label, cell.model_label].append(rows[cell.recipe])
        for found in self._rows.values():
            latest = max(int(row["revision"]) for row in found)
            found[:] = [row for row in found if int(row["revision"]) == latest]

    def revisions(self, data: list[str], models: list[str]) -> str:
        """A sentence that says which revision of the code each model's rows come from."""
        by_revisions: dict[str, list[str]] = defaultdict(list)
        for model in models:
            numbers = sorted({int(row["revision"]) for on in data for row in self._rows[on, model]})
            by_revisions[" and ".join(map(str, numbers))].append(model)
        if len(by_revisions) == 1:
            said = f"Revision {next(iter(by_revisions))}."
        else:
            said = " ".join(f"Revision {each}: {'; '.join(named)}." for each, named in by_revisions.items())
        return said if list(by_revisions) == [str(REVISION)] else f"{said} Today's is {REVISION}."

    def values(self, data: str, model: str, metric: str) -> dict[tuple[str, str], float]:
        """By what makes a pair: the graph with its labels and split, and the seed."""
        rows = self._rows[data, model]
        if metric == "test_score":  # AUROC for two classes, and else accuracy
            rows = [row | {metric: row.get("test_auroc", row["test_accuracy"])} for row in rows]
        return {(row["pair"], row["seed"]): float(row[metric]) for row in rows if metric in row}

    def mean(self, data: str, model: str, metric: str) -> Estimate | None:
        return estimate(self.values(data, model, metric).values())

    def difference(self, data: str, model: str, reference: str | None, metric: str) -> str:
        if reference in (None, model):
            return ""
        theirs = self.values(data, str(reference), metric)
        return show_difference(paired_difference(self.values(data, model, metric), theirs), metric)

    def count(self, data: str, model: str) -> int:
        return len(self._rows[data, model])

    def seconds(self, data: str, model: str) -> str:
        return show_seconds(self.values(data, model, "cpu_seconds").values())

    def budget(self, data: str) -> str:
        """Training labels, plus validation labels if any."""
        rows = [row for model in self.grid.model_labels for row in self._rows[data, model]]
        train, val = (
            round(math.fsum(int(row[name]) for row in rows) / len(rows))
            for name in ("train_labels", "val_labels")
        )
        return f"{train:,} + {val:,}" if val else f"{train:,}"


def _stacked(main: str, *small: str) -> str:
    return "<br>".join([main, *(f"<sub>{text}</sub>" for text in small if text)])


def _gap(scores: Scores, data: str, model: str, models: list[str], metric: str) -> str:
    """The paired difference from the other model with the highest mean."""
    means = {other: found.mean for other in models if (found := scores.mean(data, other, metric))}
    if means.pop(model, None) is None or not means:
        return _MISSING
    best = max(means, key=means.__getitem__)
    return _stacked(scores.difference(data, model, best, metric), best)


def _one_metric(scores: Scores, table: dict[str, Any], data: list[str], models: list[str]) -> list[list[str]]:
    (metric,) = table["metrics"]

    def entry(on: str, model: str) -> str:
        if (mean := scores.mean(on, model, metric)) is None:
            return _MISSING
        difference = scores.difference(on, model, table.get("reference"), metric)
        return _stacked(show_mean(mean, metric), difference, f"{mean.count} × {scores.seconds(on, model)} s")

    rows = [[metric_title(metric), *(_stacked(on, f"{scores.budget(on)} labels") for on in data)]]
    rows += [[model, *(entry(on, model) for on in data)] for model in models]
    if subject := table.get("gap"):
        rows.append([f"{subject} − best other", *(_gap(scores, on, subject, models, metric) for on in data)])
    return [list(column) for column in zip(*rows, strict=True)] if table.get("rows") == "data" else rows


def _group_means(
    scores: Scores, table: dict[str, Any], data: list[str], models: list[str]
) -> Iterator[list[str]]:
    """Each seed's mean over a group of data entries, for the seeds that all of them have."""
    (metric,) = table["metrics"]

    def entry(pattern: str, model: str) -> str:
        by_seed = [
            {seed: value for (_, seed), value in scores.values(on, model, metric).items()}
            for on in matching(scores.grid.data_labels, [pattern])
        ]
        common = set.intersection(*map(set, by_seed))
        mean = estimate(statistics.fmean(each[seed] for each in by_seed) for seed in common)
        return (
            _stacked(show_mean(mean, metric), f"{len(by_seed)} graphs × {mean.count} seeds")
            if mean
            else _MISSING
        )

    yield [metric_title(metric), *(pattern.strip("* ") for pattern in table["groups"])]
    yield from ([model, *(entry(pattern, model) for pattern in table["groups"])] for model in models)


def _many_metrics(
    scores: Scores, table: dict[str, Any], data: list[str], models: list[str]
) -> Iterator[list[str]]:
    titles = [table.get("titles", {}).get(metric) or metric_title(metric) for metric in table["metrics"]]
    yield ["Data", "Model", *titles, "Seeds", "CPU s"]
    for on in data:
        heading = _stacked(on, f"{scores.budget(on)} labels")
        for model in (model for model in models if scores.count(on, model)):
            entries = [
                _stacked(
                    show_mean(scores.mean(on, model, metric), metric) or _MISSING,
                    scores.difference(on, model, table.get("reference"), metric),
                )
                for metric in table["metrics"]
            ]
            yield [heading, model, *entries, str(scores.count(on, model)), scores.seconds(on, model)]
            heading = ""


def render_table(scores: Scores, table: dict[str, Any]) -> str:
    """Models against data for one metric; a row for each data entry and model for several."""
    grid, where = scores.grid, f"The table {table['name']!r}"
    refuse_unknown(
        table, ("name", "metrics", "titles", "reference", "gap", "data", "models", "rows", "groups"), where
    )
    if not table.get("metrics") or (len(table["metrics"]) > 1 and table.keys() & {"gap", "rows"}):
        raise InputError(f"{where} needs a list of metrics, and just one if it has gap or rows.")
    matching(grid.model_labels, [table[key] for key in ("reference", "gap") if key in table])
    data = matching(grid.data_labels, table.get("data", ["*"]))
    models = matching(grid.model_labels, table.get("models", ["*"]))
    data = [on for on in data if any(scores.count(on, model) for model in models)]
    models = [model for model in models if any(scores.count(on, model) for on in data)]
    if not data:
        return NOT_RUN
    layout = (
        _group_means if "groups" in table else _one_metric if len(table["metrics"]) == 1 else _many_metrics
    )
    note = f"Differences are from {table['reference']}. " if "reference" in table else ""
    rows = list(layout(scores, table, data, models))
    return f"{markdown_table(rows)}\n\n{note}{scores.revisions(data, models)}"
