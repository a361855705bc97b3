"""What a run records about its model and data."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from pyro_gsnn import __version__
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.text import safe_texts
from pyro_gsnn.estimators.registry import options_class
from pyro_gsnn.graph.timeline import iso_time

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier
    from pyro_gsnn.graph import Graph


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "pyro-ppl", "torch-geometric", "numpy")}
    return {"pyro_gsnn": __version__, "python": platform.python_version()} | libraries


def pairing_params(graph: "Graph") -> dict[str, Any]:
    """The data, its split and its label budget. Runs that agree on these and on the seed are a pair."""
    split = graph.split or graph.for_fitting().split
    assert split is not None
    labels = graph.labels.astype("<i8" if graph.task == "class" else "<f8")
    return {
        "dataset": graph.name,
        "data_fingerprint": graph.fingerprint(),
        "labels_fingerprint": hashlib.sha256(labels.tobytes()).hexdigest()[:16],
        "split_fingerprint": split.fingerprint(),
        **{f"{role}_labels": len(rows) for role, rows in split.parts().items()},
    }


def _sizes(graph: "Graph") -> dict[str, Any]:
    if graph.timeline is None:
        sizes = {f"num_{what}": getattr(graph, f"num_{what}") for what in ("nodes", "features", "classes")}
        sizes["num_edges"] = sum(relation.num_edges for relation in graph.relations)
        if graph.other_kinds:
            sizes["num_other_nodes"] = sum(kind.size for kind in graph.other_kinds)
        return sizes
    examples, tables = graph.timeline.examples, graph.timeline.database.tables
    times = examples.time[graph.known_split.visible]
    return {
        "num_examples": len(examples),
        "num_nodes": len(np.unique(examples.node)),
        "num_tables": len(tables),
        "num_rows": sum(table.whole_size for table in tables.values()),
        "num_classes": graph.num_classes,
        "first_label_time": iso_time(times.min()),
        "last_label_time": iso_time(times.max()),
    }


def run_params(classifier: "Classifier[Any]", graph: "Graph") -> dict[str, Any]:
    """Every setting, the device that is used, the versions, the graph's size and ``pairing_params``."""
    from pyro_gsnn.core.runtime import resolve_device  # comparing runs needs no torch

    settings = classifier.options.to_dict() | {"device": str(resolve_device(classifier.options.device))}
    versions = {f"version.{name}": number for name, number in _versions().items()}
    label = (graph.encoding or {}).get("columns", {}).get("label_column")
    data = pairing_params(graph) | ({"label_column": label["name"]} if label else {})
    return {"model": classifier.name} | settings | data | _sizes(graph) | versions


def changed_settings(params: Mapping[str, Any]) -> dict[str, str]:
    """The options among a run's params that aren't the defaults of its model and preset, bar the device."""
    given, options = safe_texts(params), options_class(params["model"])
    declared = options.__dataclass_fields__
    presets = declared["preset"].metadata["choices"] if "preset" in declared else ()
    preset = {"preset": given["preset"]} if given.get("preset") in presets else {}
    usual = safe_texts(options.resolve(**preset).to_dict()) | {"preset": "default"}
    return {
        key: given[key]
        for name in declared
        for key in sorted(key for key in given if key.partition(".")[0] == name)
        if name != "device" and given[key] != usual.get(key)
    }


def job_params(options: RunOptions) -> dict[str, Any]:
    """The job's options that bear on the figures of one run."""
    unrecorded = ("out", "runs", "resume", "checkpoint_seconds")
    return {name: value for name, value in options.to_dict().items() if name not in unrecorded}


def changed_job_settings(params: Mapping[str, Any]) -> dict[str, str]:
    """The ``job_params`` among a run's params that aren't the defaults."""
    given, usual = safe_texts(params), safe_texts(job_params(RunOptions()))
    plain = {name: given[name].removesuffix(".0") for name in usual if name in given}
    return {name: value for name, value in plain.items() if value != usual[name].removesuffix(".0")}
