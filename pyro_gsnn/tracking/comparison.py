"""The paired table of a user's own runs, read from MLflow or from result folders."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pyro_gsnn.core.text import safe_texts
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.registry import MODELS
from pyro_gsnn.evaluation.paired import (
    estimate,
    markdown_table,
    metric_title,
    paired_difference,
    show_difference,
    show_mean,
    show_seconds,
)
from pyro_gsnn.reporting.params import changed_job_settings, changed_settings
from pyro_gsnn.tracking import RunRecord
from pyro_gsnn.tracking.writing import PARENT_TAG

_DATA = ("dataset", "data_fingerprint", "labels_fingerprint", "train_labels", "val_labels")
_PAIR = ("split_fingerprint", "seed")
# These change the figures of one model on one split. The split's own options show in _DATA and _PAIR.
_JOB = ("calibrate", "coverage", "folds", "positive")
_USUAL = (  # for each task, the first being one that no task below it has
    ("accuracy", "nll"),
    ("average_precision", "precision_at_k"),
    ("micro_average_precision", "macro_average_precision"),
    ("r2", "mae"),
    ("auroc", "recall_in_top_1_percent"),
)
Key = tuple[str, ...]
Variants = dict[str, dict[Key, dict[str, float]]]


def folder_runs(folder: Path) -> Iterator[RunRecord]:
    """The finished runs in a fit's --out folder."""
    files = sorted(folder.glob("runs/*/metrics.json")) or [folder / "metrics.json"]
    for file in files:
        try:
            document = json.loads(file.read_text(encoding="utf-8-sig"))
            params = safe_texts(document["params"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file} is missing or is not a fit's. Name the --out folder of a fit."
            ) from error
        if not document.get("interrupted"):
            metrics = {name: value for name, value in document.items() if isinstance(value, int | float)}
            yield RunRecord(str(file), folder.name, params, {}, metrics)


def _variant(run: RunRecord) -> str:
    settings = changed_settings(run.params)
    settings.pop("seed", None)
    settings |= {name: value for name, value in changed_job_settings(run.params).items() if name in _JOB}
    if run.params.get("task", "fit") != "fit":
        settings |= {key: value for key, value in sorted(run.params.items()) if key.startswith("task")}
    return " ".join([run.params["model"], *(f"{name}={value}" for name, value in settings.items())])


def _fits(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Without the parents of repeated fits, whose figures are their children's, and other programs' runs."""
    parents = {run.tags.get(PARENT_TAG) for run in runs}
    return [
        run
        for run in runs
        if run.id not in parents
        and run.params.get("model") in MODELS
        and run.params.keys() >= {*_DATA, *_PAIR}
    ]


def _usual_metrics(known: set[str]) -> list[str]:
    for labels in ("test", "held_out", "val"):
        for names in _USUAL:
            if f"{labels}_{names[0]}" in known:
                return [f"{labels}_{name}" for name in names if f"{labels}_{name}" in known]
    return []


def _metrics(fits: Iterable[RunRecord], wanted: Sequence[str]) -> list[str]:
    known = {name for run in fits for name in run.metrics}
    if missing := [name for name in wanted if name not in known]:
        raise InputError(f"No run has the metric {missing[0]!r}; choose from {', '.join(sorted(known))}.")
    if wanted:
        return list(wanted)
    if usual := _usual_metrics(known):
        return usual
    raise InputError("No run was scored on labels that it didn't train on. Choose figures with --metrics.")


def _reference(names: list[str], wanted: str | None) -> str | None:
    """The variant of that name, or else the only one whose name has all of its words."""
    if wanted is None or wanted in names:
        return wanted
    close = [name for name in names if set(wanted.split()) <= set(name.split())]
    if len(close) != 1:
        raise InputError(f"--reference is {wanted!r}; choose from {', '.join(map(repr, close or names))}.")
    return close[0]


def _table(variants: Variants, metrics: list[str], reference: str) -> str:
    def values(variant: str, metric: str) -> dict[Key, float]:
        return {pair: found[metric] for pair, found in variants.get(variant, {}).items() if metric in found}

    titles = [title for metric in metrics for title in (metric_title(metric), "Difference")]
    rows = [["Model", "Runs", "Pairs", *titles, "Fit s"]]
    for variant in sorted(variants, key=lambda name: (name != reference, name)):
        others = "" if variant == reference else reference
        pairs = variants[variant].keys() & variants.get(others, {}).keys()
        row = [variant, str(len(variants[variant])), str(len(pairs)) if others else "reference"]
        for metric in metrics:
            own = values(variant, metric)
            difference = paired_difference(own, values(others, metric))
            row += [show_mean(estimate(own.values()), metric), show_difference(difference, metric)]
        rows.append([*row, show_seconds(values(variant, "fit_seconds").values())])
    return markdown_table(rows, padded=True)


def compare_runs(runs: Sequence[RunRecord], metrics: Sequence[str] = (), reference: str | None = None) -> str:
    """A Markdown table for each graph and label budget, with a row for each model and its settings.

    Two runs are a pair when their graph, labels, split and seed agree. Of repeats, the last counts.
    """
    fits = _fits(runs)
    if not fits:
        raise InputError("There is no finished fit to compare. Fit some models first.")
    groups: dict[Key, Variants] = defaultdict(lambda: defaultdict(dict))
    for run in fits:
        data, pair = (tuple(run.params[name] for name in names) for names in (_DATA, _PAIR))
        groups[data][_variant(run)][pair] = run.metrics
    shown = _metrics(fits, metrics)
    chosen = _reference(sorted({name for variants in groups.values() for name in variants}), reference)
    label_columns = {run.params["labels_fingerprint"]: run.params.get("label_column") for run in fits}
    parts = []
    for (name, fingerprint, labels, train, val), variants in groups.items():
        target = f", {label_columns[labels]}" if label_columns[labels] else ""
        parts.append(f"{name} ({fingerprint[:8]}){target}, {train} training and {val} validation labels")
        # One graph may have test labels and the next only held-out ones.
        known = {metric for pairs in variants.values() for found in pairs.values() for metric in found}
        columns = shown if metrics else _usual_metrics(known) or shown
        parts.append(
            _table(variants, columns, chosen or ("gcn" if "gcn" in variants else next(iter(variants))))
        )
    parts.append(
        "Mean ± standard deviation. Differences from the reference are over pairs of runs with the same\n"
        "graph, labels, split and seed, with a 95% t interval."
    )
    if repeats := len(fits) - sum(len(pairs) for variants in groups.values() for pairs in variants.values()):
        parts.append(
            f"{repeats} run(s) were repeated later with the same settings and seed; the last counts."
        )
    return "\n\n".join(parts)
