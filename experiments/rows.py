"""results.csv: one rounded row for each cell that has been run, under its recipe."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from experiments.grid import HOME, Cell
from pyro_gsnn.core.files import write_text
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking import RunRecord

RESULTS = HOME / "results.csv"
Row = dict[str, str]
_BUDGET = ("train_labels", "val_labels")
_LEADING = ("data", "model", "revision", "seed", "recipe", "pair", "recorded", *_BUDGET)


def row_of(cell: Cell, run: RunRecord, milliseconds: int) -> Row:
    row = {"data": cell.data_label, "model": cell.model_label, "seed": str(cell.seed), "recipe": cell.recipe}
    row |= {"pair": run.tags["pair"], "revision": run.tags["revision"], "recorded": str(milliseconds // 1000)}
    row |= {name: run.params[name] for name in _BUDGET}
    return {name: f"{value:.4g}" for name, value in run.metrics.items()} | row


def read_rows(path: Path) -> dict[str, Row]:
    if not path.exists():
        return {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [{name: text for name, text in row.items() if text} for row in csv.DictReader(file)]
    for line, row in enumerate(rows, 2):
        if row and (None in row or not row.keys() >= set(_LEADING)):
            raise InputError(f"Row {line} of {path} is damaged. Restore the file from version control.")
    return {row["recipe"]: row for row in rows if row}


def merged(kept: Mapping[str, Row], found: Iterable[Row]) -> dict[str, Row]:
    """Both sets of rows; where they share a recipe, the later one."""
    ordered = sorted([*kept.values(), *found], key=lambda row: int(row["recorded"]))
    return {row["recipe"]: row for row in ordered}


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    ordered = sorted(rows, key=lambda row: (row["data"], row["model"], int(row["seed"]), row["recipe"]))
    metrics = sorted({name for row in ordered for name in row} - set(_LEADING))
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_LEADING, *metrics], lineterminator="\n")
    writer.writeheader()
    writer.writerows(ordered)
    write_text(path, text.getvalue())
