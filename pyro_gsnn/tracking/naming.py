"""What a run is called. MLflow's list shows some 25 characters of a name, so what differs comes first."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pyro_gsnn.core.text import safe_value
from pyro_gsnn.reporting.params import changed_job_settings, changed_settings

LONGEST_NAME = 250  # what MLflow's tables hold
# Of the ways to read a source, those that make another problem of the same files.
_READING: tuple[str, ...] = ("attack_rate", "task", "label_kind", "knn", "link_columns", "ignore_columns")
_READING += ("forecast", "horizon", "active", "at")
# Their values are words that need no key.
_PLAIN = ("guide", "prior", "objective", "backbone", "preset", "task", "label", "labels", "label_kind")


def _part(name: str, value: Any) -> str:
    """The value first, since a narrow column cuts the end off: "enumerated", "0.02 lr", "no calibrate"."""
    switches = {"True": name, "False": f"no {name}"}
    return str(value) if name in _PLAIN else switches.get(str(value), f"{value} {name}")


def name_parts(params: Mapping[str, Any]) -> list[str]:
    """The model, the graph, its labels and each setting that is no default, in the order that suits a study.

    A study varies its settings within one preset, graph and number of epochs.
    """
    model = params["model"]
    changed = changed_settings(params)
    if params.get("label_column", "label") != "label":
        changed["label"] = params["label_column"]
    if isinstance(params.get("labels"), str):
        changed["labels"] = PurePath(params["labels"]).name
    changed |= {name: safe_value(params[name]) for name in _READING if name in params}
    changed |= changed_job_settings(params)
    if params.get("runs", 1) > 1:
        changed["runs"] = params["runs"]
    parts = {name: _part(name, value) for name, value in changed.items()}
    preset, epochs = parts.pop("preset", None), parts.pop("epochs", None)
    first, later = (None, model) if model == "gsnn" else (model, None)
    return [part for part in (first, *parts.values(), preset, later, params["dataset"], epochs) if part]


def rarest_first(parts: Sequence[str], earlier: Sequence[str]) -> str:
    """The parts as one name, ordered by how few earlier names hold them. A repeat gets the earlier name."""
    holding = {part: {name for name in earlier if f" {part} " in f" {name} "} for part in parts}
    name = " ".join(sorted(parts, key=lambda part: len(holding[part])))
    repeats = (
        other for other in earlier if len(other) == len(name) and all(other in x for x in holding.values())
    )
    return next(repeats, name)


def child_name(parent: str, seed: int) -> str:
    """The name of one run of several: its seed, then the parent's name without its own seed and count."""
    inherited = re.sub(r" \d+ (?:seed|runs)(?= )", "", f" {parent} ").strip()
    return f"seed {seed} {inherited}"


def model_name(run_name: str) -> str:
    """The run's name without the characters that MLflow refuses in a model's."""
    return re.sub(r"""[/:%"']""", "_", run_name.replace(".", ","))
