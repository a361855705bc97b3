"""Running the fit command quickly, and reading what it wrote."""

import csv
import json
from pathlib import Path

from pyro_gsnn.fit import main


def fit(flags, tracking="--no-tracking"):
    return main(f"--model gcn --epochs 8 {tracking} {flags}".split())


def metrics(folder="out"):
    return json.loads(Path(folder, "metrics.json").read_text())


def predictions(folder="out"):
    with Path(folder, "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """The bytes of every file, by its path."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
