"""Split conformal prediction: the labels that size sets and intervals, and where its guarantee is weak."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import betaincinv

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.evaluation.representative import rank_shift
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.forward import forward_folds
from pyro_gsnn.graph.split import picked_evenly
from pyro_gsnn.uncertainty.analysis import Analysis

FEW = 100
"""With fewer calibration labels, the true coverage of one fit strays by 5 points or more."""

_PLENTY = 1000  # labels; they fix a coverage to about a point
_EVEN_BY_CHANCE = 0.001  # a random sample of classes that are really equal should pass
_MOST_COMPARED = 100_000  # nodes; more would not change the test


def _misses_allowed(labels: int, coverage: float) -> int:
    """Of the n + 1 ranks that a new node's score can take among n labels'."""
    return math.floor((labels + 1) * (1 - coverage) + 1e-9)


def labels_needed(coverage: float) -> int:
    return max(1, math.ceil((1 - 1e-9) / (1 - coverage) - 1))


def threshold(scores: np.ndarray, coverage: float) -> float:
    """What a new node's score stays within at this level, given the calibration nodes' scores."""
    misses = min(_misses_allowed(len(scores), coverage), len(scores))
    return np.sort(scores)[-misses] if misses else math.inf


def likely_coverage(labels: int, coverage: float) -> tuple[float, float]:
    """Where the true coverage lies for 90% of random draws of this many calibration labels."""
    misses = _misses_allowed(labels, coverage)
    if not misses:
        return 1.0, 1.0
    low, high = betaincinv(labels + 1 - misses, misses, [0.05, 0.95])
    return float(low), float(high)


def _with_latest_aside(graph: Graph) -> Graph:
    """The latest period becomes the calibration labels. Those that weren't known by then get no role."""
    assert graph.timeline is not None
    split = graph.known_split
    folds = forward_folds(graph.timeline.examples, graph.labels, split.visible)
    if not folds:
        return graph
    train, val = (np.intersect1d(rows, folds[-1].learnt) for rows in (split.train, split.val))
    return graph.replace(
        split=dataclasses.replace(split, train=train, val=val, calibration=folds[-1].held_out)
    )


def set_aside(graph: Any, coverage: float, *, seed: int = 0) -> Graph:
    """The graph with calibration labels, drawn at random from its validation or else its training labels.

    Call it before the fit. Labels that are marked as ``chosen`` are never drawn.
    A graph that has some already, or too few labels to spare, is returned as it is.
    With times they are the latest labels. The default model and the trees need none, as their folds serve.

    Args:
        graph: a Graph, or anything that ``as_graph`` takes.
        coverage: the level of the sets or intervals; a higher one needs more labels.
        seed: of the draw.
    """
    RunOptions(coverage=coverage, split_seed=seed)
    graph = as_graph(graph)
    split, needed = graph.known_split, labels_needed(coverage)
    role, share = ("val", 2) if len(split.val) >= 2 * needed else ("train", 3)
    pool = np.setdiff1d(getattr(split, role), split.chosen)
    if len(split.calibration) or len(pool) < 2 * needed:
        return graph
    if graph.timeline:
        return _with_latest_aside(graph)
    count = int(np.clip(len(pool) // share, needed, max(_PLENTY, 10 * needed)))
    drawn, kept = np.split(np.random.default_rng(seed).permutation(pool), [count])
    if role == "train":  # Every class keeps a training label.
        classes, first = np.unique(graph.strata[drawn], return_index=True)
        drawn = np.delete(drawn, first[~np.isin(classes, graph.strata[kept])])
    if len(drawn) < needed:
        return graph
    parts = {role: np.setdiff1d(getattr(split, role), drawn), "calibration": drawn}
    return graph.replace(split=dataclasses.replace(split, **parts))


def _not_random(analysis: Analysis, rows: np.ndarray, strata: np.ndarray) -> Iterator[str]:
    """Signs that the calibration nodes are no random sample."""
    split = analysis.fitted.known_split
    others = np.setdiff1d(analysis.unlabelled, rows)
    if not len(others := others[:: 1 + len(others) // _MOST_COMPARED]):
        return
    pools = [
        np.concatenate([strata, analysis.fitted.strata[part]]) for part in (split.train, split.val, rows[:0])
    ]
    if any(picked_evenly(np.unique(pool, return_counts=True)[1], _EVEN_BY_CHANCE) for pool in pools):
        yield "they come from equally many labels of each class"
    doubt = analysis.task.doubt(analysis.prediction)
    for what, less, values in (("edges", "fewer", analysis.degrees), ("confidence", "less", -doubt)):
        if shift := rank_shift(values[rows], values[others]):
            yield f"their nodes have {'more' if shift > 0 else less} {what} than the unlabelled ones"


def _weaknesses(analysis: Analysis, rows: np.ndarray, strata: np.ndarray, coverage: float) -> Iterator[str]:
    count, level, needed = len(rows), f"{100 * coverage:g}%", labels_needed(coverage)
    what, so = ("sets", "every set holds all classes")
    if analysis.task.graph_task == "number":
        what, so = "intervals", "every interval is endless"
    if count < needed:
        yield (
            f"Too few labels for prediction {what}: {level} coverage takes at least {needed:,} calibration "
            f"labels and there are {count:,}, so {so}. The fit sets them aside if it has --coverage (in "
            f"Python, set_aside) and {3 * needed:,} or more labels, best drawn at random. A later graph must "
            "still hold those nodes."
        )
        return
    if signs := list(_not_random(analysis, rows, strata)):
        yield (
            f"The calibration labels do not look like a random sample: {', and '.join(signs)}. The {what}' "
            f"{level} coverage is then not guaranteed. Label a random sample of nodes and give it as "
            "validation labels."
        )
    if count < FEW:
        low, high = likely_coverage(count, coverage)
        yield (
            f"Only {count} calibration labels sized the prediction {what}, so their true coverage may well "
            f"lie anywhere from {low:.0%} to {high:.0%}. Label more nodes at random."
        )


def forward_warnings(count: int, coverage: float, what: str) -> list[str]:
    """With times, for the sets or intervals (``what``) that the errors on ``count`` labels sized."""
    if count < (needed := labels_needed(coverage)):
        return [
            f"Too few labels for prediction {what}: {100 * coverage:g}% coverage takes {needed:,} that were "
            f"predicted from earlier ones, and the fit had {count:,}, so the {what} rule nothing out. Fit "
            "with --coverage, and with labels at more dates."
        ]
    low, high = likely_coverage(count, coverage)
    rough = (
        f"Only {count} labels sized the prediction {what}, so their true coverage may well lie anywhere from "
        f"{low:.0%} to {high:.0%}. Add labels."
    )
    return [rough] if count < FEW else []


def calibration_labels(analysis: Analysis, coverage: float) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Their rows and values, and warnings. They are the graph's own, or else those that the fit set aside."""
    source = analysis.current if len(analysis.current.known_split.calibration) else analysis.fitted
    rows = np.setdiff1d(source.known_split.calibration, analysis.fitted.known_split.visible)
    used = len(source.known_split.calibration) - len(rows)
    warnings = [f"The fit saw {used:,} of the calibration labels, so those were left out."] * (used > 0)
    return rows, source.labels[rows], [*warnings, *_weaknesses(analysis, rows, source.strata[rows], coverage)]
