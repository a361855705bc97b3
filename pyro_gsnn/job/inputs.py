"""A job's graph, with the split that it asks for."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.data.reading import LoadedGraph, describe
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.label_checks import implied_positive
from pyro_gsnn.evaluation.tasks.base import listed
from pyro_gsnn.graph import UNKNOWN, Graph, Split, draw_split
from pyro_gsnn.job.time_checks import check_split
from pyro_gsnn.uncertainty.conformal import set_aside


def as_loaded(source: Any, encoding: Mapping[str, Any] | None = None) -> LoadedGraph:
    """From a LoadedGraph, or from anything that ``as_graph`` takes."""
    if isinstance(source, LoadedGraph):
        return source
    graph = as_graph(source, encoding=encoding)
    return LoadedGraph(graph, describe(graph))


def with_implied_positive(options: RunOptions, graph: Graph) -> RunOptions:
    """A forecast with a comparison is ranked by "yes", unless the options name another class."""
    if options.positive is not None:
        return options
    return dataclasses.replace(options, positive=implied_positive(graph))


def check_coverage(task: str, coverage: float | None) -> None:
    if coverage and task in ("multi-label", "positive-unlabelled"):
        given = (
            "several labels a node"
            if task == "multi-label"
            else "labels of one class alone, or with only a few checked suspects"
        )
        raise InputError(
            "--coverage makes sets for one class of several, or intervals for a number, and can't serve "
            f"{given}. Leave it out, and use the p_ columns."
        )


def check_task(graph: Graph, options: RunOptions) -> None:
    """Refuse what the graph's labels can't serve, before any training."""
    check_coverage(graph.task, options.coverage)
    if options.positive is None:
        return
    if graph.task != "class":
        raise InputError(f"--positive ranks by one class of --task class, and this is --task {graph.task}.")
    given = [graph.class_names[at] for at in np.unique(graph.labels[graph.known_split.train])]
    if options.positive not in given:
        names = listed([repr(name) for name in given], 30) or "none"
        raise InputError(f"--positive is {options.positive!r}, but the labels to train on are {names}.")
    if len(given) == 1:
        check_coverage("positive-unlabelled", options.coverage)


def _shortfall(graph: Graph, wanted: int | None) -> Iterator[str]:
    sizes = np.bincount(graph.strata[graph.known])
    if wanted and len(small := np.flatnonzero((sizes > 0) & (sizes <= wanted))):
        yield (
            f"--labels-per-class {wanted} takes every label of {len(small):,} class(es), such as the "
            f"{sizes[small[0]]:,} of {graph.class_names[small[0]]!r}, so no test score covers them. "
            "Lower it, or leave it out to train on all labels and get a cross-fitted estimate."
        )


def with_split(
    loaded: LoadedGraph, options: SplitOptions, seed: int, coverage: float | None = None
) -> LoadedGraph:
    """Draw the split that the options ask for, if any, and describe the labels that it lets a fit see."""
    graph, seed = loaded.graph, options.seed_for(seed)
    if options.labels_per_class and graph.task != "class":
        raise InputError(f"--labels-per-class can't serve --task {graph.task}. Give --label-rate.")
    if options.draws and graph.timeline:
        raise InputError(
            "--labels-per-class and --label-rate draw labels at random, so later ones would teach earlier "
            "ones. With times, leave them out: the latest labels are held out. Or give --labels a split "
            "column."
        )
    if options.draws:
        chosen, strata = graph.known_split.chosen, graph.strata.copy()
        strata[chosen] = UNKNOWN  # They can't test the model, so they train it on top of those drawn.
        split = draw_split(
            strata,
            labels_per_class=options.labels_per_class,
            label_rate=options.label_rate,
            val_size=options.val_size,
            seed=seed,
        )
        graph = graph.replace(
            split=Split(np.union1d(split.train, chosen), split.val, split.test, chosen=chosen)
        )
    if overlaps := check_split(graph):
        reading = dataclasses.replace(loaded.reading, warnings=loaded.reading.warnings + overlaps)
        return dataclasses.replace(loaded, reading=reading)
    if coverage and graph.timeline is None:  # The forward folds serve, and cost none of the latest labels.
        graph = set_aside(graph, coverage, seed=seed)
    if graph is loaded.graph:
        return loaded
    before, after = describe(loaded.graph), describe(graph)
    reading = dataclasses.replace(
        loaded.reading,
        facts=after.facts + [fact for fact in loaded.reading.facts if fact[0] not in dict(before.facts)],
        class_counts=after.class_counts,
        notes=[text for text in loaded.reading.notes if text not in before.notes] + after.notes,
        warnings=[text for text in loaded.reading.warnings if text not in before.warnings]
        + after.warnings
        + list(_shortfall(graph, options.labels_per_class)),
    )
    return dataclasses.replace(loaded, graph=graph, reading=reading)
