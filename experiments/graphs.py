"""The graph of a data entry. A worker keeps what it has read."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

import pyro_gsnn
from experiments.grid import SPLIT_KEYS
from pyro_gsnn.core.options.tables import TABLES
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, draw_split
from pyro_gsnn.tracking import pairing_params


def _path(text: Any) -> Any:
    if isinstance(text, list):
        return list(map(_path, text))
    if "$" in (path := os.path.expandvars(text)):
        raise InputError(f"{text} names an environment variable that is not set. Set it.")
    return path


def _attacked(dataset: str, work: Path, method: str, budget: float, seed: int) -> Graph:
    path = work / "attacks" / f"{dataset}_{method}_{budget:g}_seed{seed}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    clean = pyro_gsnn.load_dataset(dataset)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            from pyro_gsnn.attacks import attack

            pyro_gsnn.write_npz(attack(clean, method=method, budget=budget, seed=seed), path)
    graph = pyro_gsnn.read_npz(path)
    if graph.split is None or clean.split is None or graph.split.fingerprint() != clean.split.fingerprint():
        raise InputError(f"{path} was made for another split than {dataset}'s. Delete it to make it anew.")
    return graph.replace(name=path.stem)


@lru_cache(maxsize=32)
def _read(source_json: str, work: Path, invocation: str) -> Graph:
    source = json.loads(source_json)
    if "attack" in source:
        return _attacked(source["dataset"], work, **source["attack"])
    if "dataset" in source:
        return pyro_gsnn.load_dataset(source["dataset"], attack_rate=source.get("attack_rate"))
    if "graph" in source:
        return pyro_gsnn.read_npz(_path(source["graph"]))
    tables = source["tables"]
    return pyro_gsnn.read_tables(**tables | {key: _path(tables[key]) for key in TABLES if key in tables})


@lru_cache(maxsize=4)
def _with_split(data_json: str, seed: int, work: Path, invocation: str) -> tuple[Graph, dict[str, Any]]:
    source = json.loads(data_json)
    drawing = {key: source.pop(key) for key in SPLIT_KEYS if key in source}
    graph = _read(json.dumps(source), work, invocation)
    seed = drawing.pop("split_seed", seed)
    if drawing:
        graph = graph.replace(split=draw_split(graph.strata, seed=seed, **drawing))
    return graph, pairing_params(graph)


def load_graph(data: dict[str, Any], seed: int, work: Path, invocation: str) -> tuple[Graph, dict[str, Any]]:
    """The graph with its split, and its fingerprints.

    A cluster's workers outlive a command, so what they keep is filed under the ``invocation`` that read it.
    """
    return _with_split(json.dumps(data, sort_keys=True), seed, work, invocation)
