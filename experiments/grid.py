"""Grids: a TOML file of data entries, model entries and seeds, expanded into cells."""

import hashlib
import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.models import options_class

HOME = Path(__file__).resolve().parent
REVISION = 4
"""Of the models. Raise it when a change moves their predictions. 1 and 2 are the first two releases."""
SPLIT_KEYS = tuple(spec.name for spec in fields(SplitOptions))
_SOURCES = ("dataset", "graph", "tables")
_DATA_KEYS = (*_SOURCES, "attack_rate", "attack", *SPLIT_KEYS)
_GRID_KEYS = ("data", "budgets", "models", "tables", "figures", "first_seed", "seeds", "task", "task_args")


def digest(*content: Any) -> str:
    """A short hash of JSON data. It starts with a letter, so that no reader takes it for a number."""
    return "h" + hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Cell:
    """One task, on one graph, with one model and seed.

    Attributes:
        options: the resolved ones, seed included.
        stated: those that differ from the model's defaults.
    """

    data_label: str
    model_label: str
    data: dict[str, Any]
    model: str
    options: dict[str, Any]
    task: str
    task_args: dict[str, Any]
    stated: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.options["seed"]

    def key_with(self, data: Any) -> str:
        """A hash of the work, the revision and ``data``; labels, the grid and the device play no part."""
        return digest(self.task, self.task_args, self.model, self.options | {"device": None}, data, REVISION)

    @cached_property
    def recipe(self) -> str:
        """A hash of what the grid asks for. It needs no graph, and outlasts a change of the defaults."""
        return digest(self.task, self.task_args, self.model, self.stated | {"device": None}, self.data)

    def __str__(self) -> str:
        return f"{self.model_label} on {self.data_label}, seed {self.seed}"


@dataclass(frozen=True)
class Grid:
    """Cells come seed by seed, so that a grid cut short is still balanced."""

    name: str
    data_labels: list[str]
    model_labels: list[str]
    cells: list[Cell]
    tables: list[dict[str, Any]]
    figures: list[dict[str, Any]]


def matching(labels: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The labels that the patterns name, in the patterns' order. Each pattern must name some."""
    labels, found = list(labels), []
    for pattern in patterns:
        named = [label for label in labels if label == pattern or fnmatchcase(label, pattern)]
        if not named:
            raise InputError(f"{pattern!r} names none of {', '.join(labels)}.")
        found += named
    return list(dict.fromkeys(found))


def refuse_unknown(entry: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    if unknown := sorted(entry.keys() - set(known)):
        raise InputError(f"{where} has the key {unknown[0]!r}; it takes {', '.join(known)}.")


def _checked_data(label: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    refuse_unknown(entry, (*_DATA_KEYS, "seeds", "task", "task_args"), f"The data entry {label!r}")
    if len(entry.keys() & set(_SOURCES)) != 1:
        raise InputError(f"The data entry {label!r} needs exactly one of {', '.join(_SOURCES)}.")
    split = SplitOptions(**{key: entry[key] for key in SPLIT_KEYS if key in entry})
    if "attack" in entry:
        refuse_unknown(entry["attack"], ("method", "budget", "seed"), f"The attack of {label!r}")
        if split.draws or "attack_rate" in entry or "dataset" not in entry or len(entry["attack"]) != 3:
            raise InputError(
                f"The attack of {label!r} needs a method, a budget, a seed, "
                "and a clean dataset with its own split."
            )
    return {key: entry[key] for key in _DATA_KEYS if key in entry}


def _cells(content: dict[str, Any], data_label: str, model_label: str) -> Iterator[Cell]:
    data_entry, entry = content["data"][data_label], dict(content["models"][model_label])
    exceptions = entry.pop("on", {})
    layers = [
        entry,
        *(exceptions[key] for key in exceptions if data_label in matching(content["data"], [key])),
    ]
    options = {key: value for layer in layers for key, value in layer.items()}
    layers = [content, data_entry, *layers]
    task = [layer["task"] for layer in [{"task": "fit"}, *layers] if "task" in layer][-1]
    task_args = {key: value for layer in layers for key, value in layer.get("task_args", {}).items()}
    # A data entry's count is a ceiling; otherwise the most specific count holds.
    seeds = options.get("seeds", data_entry.get("seeds", content.get("seeds", 10)))
    seeds, first = min(seeds, data_entry.get("seeds", seeds)), content.get("first_seed", 0)
    model, data = options.get("model", "gsnn"), _checked_data(data_label, data_entry)
    options = {
        key: value for key, value in options.items() if key not in ("model", "seeds", "task", "task_args")
    }
    if "seed" in options:
        raise InputError(f"The model entry {model_label!r} sets seed. Use seeds and first_seed.")
    for seed in range(first, first + seeds):
        resolved = options_class(model).resolve(**options, seed=seed)
        settings = resolved.to_dict()
        stated = {name: settings[name] for name in resolved.stated()}
        yield Cell(data_label, model_label, data, model, settings, task, task_args, stated)


def read_grid(path: Path) -> Grid:
    """Read a grid and check every entry's options."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        refuse_unknown(content, _GRID_KEYS, "The grid")
        if not content.get("data") or not content.get("models"):
            raise InputError("The grid needs a [data] and a [models] section.")
        if budgets := content.get("budgets"):
            entries = content["data"].items()
            content["data"] = {f"{on} {at}": entry | budgets[at] for on, entry in entries for at in budgets}
        data, models = list(content["data"]), list(content["models"])
        cells = [cell for on in data for model in models for cell in _cells(content, on, model)]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: {error} (docs/experiments.md describes the format.)") from error
    cells.sort(key=lambda cell: cell.seed)
    return Grid(path.stem, data, models, cells, content.get("tables", []), content.get("figures", []))


def _holds(cell: Cell, condition: str) -> bool:
    key, equals, pattern = (part.strip() for part in condition.partition("="))
    if not equals:
        raise InputError(f"--only has {condition!r}; write KEY=VALUE or KEY!=VALUE, such as model=gcn.")
    settings = cell.options | cell.task_args | cell.data | {"task": cell.task, "data": cell.data_label}
    settings |= {
        "label": cell.model_label,
        "model": cell.model,
        "attack": cell.data.get("attack", {}).get("method"),
    }
    value = str(settings.get(key.rstrip("! ").replace("-", "_"))).lower()
    return any(fnmatchcase(value, choice) for choice in pattern.lower().split("|")) != key.endswith("!")


def select(grid: Grid, filters: list[str], seeds: int | None) -> list[Cell]:
    """The cells of the first ``seeds`` seeds that meet every comma-separated condition of some filter."""
    return [
        cell
        for cell in grid.cells
        if (seeds is None or cell.seed < grid.cells[0].seed + seeds)
        and (not filters or any(all(_holds(cell, part) for part in text.split(",")) for text in filters))
    ]
