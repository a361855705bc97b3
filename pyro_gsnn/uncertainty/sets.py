"""Split conformal prediction sets, and the labels that size them."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.ridge import Ridge

_PLENTY, _FEW = 1000, 100  # calibration labels
_NEIGHBOURS_WEIGHT = 0.2
_RIDGE_WEIGHTS = (0.0, 0.25, 0.5, 0.75)
_UNLIKE_BEYOND = 3.3  # standard errors
_EVEN_BY_CHANCE = 0.001  # a random sample of classes that are really equal should pass
_MOST_COMPARED = 100_000


@dataclass(frozen=True, eq=False)
class PredictionSets:
    """For each node, the classes that can't be ruled out at this coverage.

    Attributes:
        members: (nodes, classes) booleans, with columns in the order of the model's ``classes_``.
        calibration: the rows whose labels sized the sets.
        calibration_labels: their classes.
        warnings: where the guarantee is weak or doesn't hold.
    """

    members: np.ndarray
    coverage: float
    calibration: np.ndarray
    calibration_labels: np.ndarray
    warnings: list[str]

    @property
    def likely_coverage(self) -> tuple[float, float]:
        """Where the true coverage lies for 90% of random draws of this many calibration labels."""
        misses = _misses_allowed(len(self.calibration), self.coverage)
        if not misses:
            return 1.0, 1.0
        low, high = betaincinv(len(self.calibration) + 1 - misses, misses, [0.05, 0.95])
        return float(low), float(high)


def _misses_allowed(labels: int, coverage: float) -> int:
    """Of the n + 1 ranks that a new node's score can take among n labels'."""
    return math.floor((labels + 1) * (1 - coverage) + 1e-9)


def _labels_needed(coverage: float) -> int:
    return max(1, math.ceil((1 - 1e-9) / (1 - coverage) - 1))


def conformal_members(beliefs: np.ndarray, of_true_class: np.ndarray, coverage: float) -> np.ndarray:
    """The classes believed at least as much as the calibration nodes' true classes, bar the lowest few."""
    misses = min(_misses_allowed(len(of_true_class), coverage), len(of_true_class))
    return beliefs >= (np.sort(of_true_class)[misses - 1] if misses else -np.inf)


def set_aside(graph: Any, coverage: float, *, seed: int = 0) -> Graph:
    """The graph with calibration labels, drawn at random from its validation or else its training labels.

    Call it before the fit. A graph that has some already, or too few labels to spare, is returned as it is.
    """
    RunOptions(coverage=coverage, split_seed=seed)
    graph = as_graph(graph)
    split, needed = graph.known_split, _labels_needed(coverage)
    role, share = ("val", 2) if len(split.val) >= 2 * needed else ("train", 3)
    pool = getattr(split, role)
    if len(split.calibration) or len(pool) < 2 * needed:
        return graph
    count = int(np.clip(len(pool) // share, needed, max(_PLENTY, 10 * needed)))
    drawn, kept = np.split(np.random.default_rng(seed).permutation(pool), [count])
    if role == "train":  # Every class keeps a training label.
        classes, first = np.unique(graph.labels[drawn], return_index=True)
        drawn = np.delete(drawn, first[~np.isin(classes, graph.labels[kept])])
    if len(drawn) < needed:
        return graph
    parts = {role: np.setdiff1d(pool, drawn), "calibration": drawn}
    return graph.replace(split=dataclasses.replace(split, **parts))


def beliefs_for_sets(analysis: Analysis) -> np.ndarray:
    """The model's probabilities, blended with the neighbours' and with a regression on all visible labels.

    Sets are made of the classes with the highest belief. No calibration label plays a part in it.
    """
    split, labels = analysis.fitted.known_split, analysis.fitted.labels
    rows, beliefs = split.visible, analysis.probabilities
    # Validation labels often outnumber the training labels, and only this regression learns from them.
    if len(split.val) >= ENOUGH_LABELS:
        ridge = Ridge.fit(analysis.embedding.points[rows], labels[rows], analysis.fitted.num_classes)
        ours = beliefs[split.val, labels[split.val]]
        theirs = ridge.left_out[np.searchsorted(rows, split.val), labels[split.val]]
        weight = max(_RIDGE_WEIGHTS, key=lambda w: np.log((1 - w) * ours + w * theirs + 1e-6).sum())
        beliefs = (1 - weight) * beliefs + weight * ridge.probabilities(analysis.embedding.points)
    known = beliefs.copy()
    known[rows] = np.eye(analysis.fitted.num_classes, dtype=known.dtype)[labels[rows]]
    return (1 - _NEIGHBOURS_WEIGHT) * beliefs + _NEIGHBOURS_WEIGHT * analysis.embedding.smoothed(known)


def _not_random(analysis: Analysis, rows: np.ndarray, labels: np.ndarray) -> Iterator[str]:
    """Signs that the calibration nodes are no random sample."""
    split = analysis.fitted.known_split
    pools = [
        np.concatenate([labels, analysis.fitted.labels[part]]) for part in (split.train, split.val, rows[:0])
    ]
    others = np.setdiff1d(analysis.unlabelled, rows)
    if len(others) and any(
        picked_evenly(np.unique(pool, return_counts=True)[1], _EVEN_BY_CHANCE) for pool in pools
    ):
        yield "they come from equally many labels of each class"
    both = np.concatenate([rows, others[:: 1 + len(others) // _MOST_COMPARED]])
    if len(others):
        error = math.sqrt((len(both) + 1) / (12 * len(rows) * (len(both) - len(rows))))  # Mann and Whitney's
        degrees, confidence = (
            np.diff(analysis.fitted.adjacency.indptr)[both],
            analysis.probabilities[both].max(axis=1),
        )
        for what, values in (("edges", degrees), ("confidence", confidence)):
            lead = auroc(values, np.arange(len(both)) < len(rows)) - 0.5
            if abs(lead) > _UNLIKE_BEYOND * error:
                less = "fewer" if what == "edges" else "less"
                yield f"their nodes have {'more' if lead > 0 else less} {what} than the unlabelled ones"


def _warnings(analysis: Analysis, sets: PredictionSets) -> Iterator[str]:
    count, level, needed = len(sets.calibration), f"{100 * sets.coverage:g}%", _labels_needed(sets.coverage)
    if count < needed:
        yield (
            f"Too few labels for prediction sets: {level} coverage takes at least {needed:,} calibration "
            f"labels and there are {count:,}, so every set holds all classes. The fit sets them aside if it "
            f"has --coverage (in Python, set_aside) and {3 * needed:,} or more labels, best drawn at random. "
            "A later graph must still hold those nodes."
        )
        return
    if signs := list(_not_random(analysis, sets.calibration, sets.calibration_labels)):
        yield (
            f"The calibration labels do not look like a random sample: {', and '.join(signs)}. The sets' "
            f"{level} coverage is then not guaranteed. Label a random sample of nodes and give it as "
            "validation labels."
        )
    if count < _FEW:
        low, high = sets.likely_coverage
        yield (
            f"Only {count} calibration labels sized the prediction sets, so their true coverage may well lie "
            f"anywhere from {low:.0%} to {high:.0%}. Label more nodes at random."
        )


def find_sets(analysis: Analysis, coverage: float) -> PredictionSets:
    """Sized on this graph, so that the guarantee outlasts new nodes and edges."""
    source = analysis.current if len(analysis.current.known_split.calibration) else analysis.fitted
    rows = np.setdiff1d(source.known_split.calibration, analysis.fitted.known_split.visible)
    beliefs, labels = beliefs_for_sets(analysis), source.labels[rows]
    members = conformal_members(beliefs, beliefs[rows, labels], coverage)
    sets = PredictionSets(members, coverage, rows, labels, [])
    if used := len(source.known_split.calibration) - len(rows):
        sets.warnings.append(f"The fit saw {used:,} of the calibration labels, so those were left out.")
    sets.warnings.extend(_warnings(analysis, sets))
    return sets


def prediction_sets(classifier: Classifier[Any], graph: Any, coverage: float) -> PredictionSets:
    """Sets that hold the true class for this share of nodes, if the calibration labels are a random sample.

    Those are the graph's ``split.calibration``, or else the ones that the fit's graph had: see ``set_aside``.
    """
    RunOptions(coverage=coverage)
    return find_sets(analyse(classifier, graph), coverage)
