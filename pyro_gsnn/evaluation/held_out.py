"""Predictions for labelled nodes from fits that didn't train on them. No test label is ever used here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from pyro_gsnn.evaluation.calibration import Calibration
from pyro_gsnn.graph import Examples, Graph, Split, hold_out, stratified_folds
from pyro_gsnn.graph.forward import forward_folds
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.periods import dates_in_words, recent
from pyro_gsnn.graph.row_sets import without

Method = Literal["cross-fitted", "refitted", "forward", "withheld", "validation", "test"]

# Each cross-fitted label also trains the other folds' fits, so their errors are correlated, and the usual
# interval is too narrow (Bates, Hastie and Tibshirani 2024). Nadeau and Bengio's factor, about 2, errs wide.
_VARIANCE_OF_CROSS_FITTING = 1.5
_SHARE = 0.2  # of the training labels: one fold of five
_MANY_LABELS = 5_000  # held out, they fix an accuracy to under a point
_ENOUGH_VALIDATION_LABELS = 100  # they fix an accuracy to five points, and spare the refits
_LABELS_FOR_FEWER_FOLDS = 500  # from there on, a fit hardly misses a third of them
_NODES_FOR_FEWER_FOLDS = 20_000  # each fold costs a whole fit
_NODES_FOR_NO_REFIT = 200_000  # a refit then takes minutes
_FORWARD_REFITS = 3  # they cost less than random folds, as the earlier ones have fewer labels


class Refittable(Protocol):
    """What cross-fitting needs of a classifier."""

    options: Any

    def clone(self, **changes: Any) -> Any: ...

    def with_features(self, graph: Graph) -> Graph: ...


@dataclass(frozen=True, eq=False)
class Plan:
    """Which labels to hold out, and how.

    Attributes:
        method: "cross-fitted" leaves each fold out of a refit; "refitted" does so for one share;
            "forward", with times, predicts each of the latest periods by a fit on labels known before it;
            "withheld" leaves a share out of the one fit; "validation" takes the labels that steered it.
            "test" is for scoring alone: ``plan_held_out`` never chooses it.
        split: what the main fit sees. Where training labels are held out, it lacks the chosen ones, which
            no refit or rival gets.
        folds: the held-out nodes, one array for each fit that predicts them.
        within_fit: whether the model cross-fits by itself, so that the folds serve only its rivals.
        examples: those of the graph, if it has times.
    """

    method: Method
    split: Split
    folds: tuple[np.ndarray, ...]
    within_fit: bool = False
    examples: Examples | None = None

    @classmethod
    def for_scoring(cls, method: Method, split: Split, nodes: np.ndarray, graph: Graph) -> "Plan":
        """For ``nodes`` of the graph that the one fit on ``split`` did not train on."""
        return cls(method, split, (nodes,), examples=graph.timeline.examples if graph.timeline else None)

    @property
    def nodes(self) -> np.ndarray:
        return np.concatenate(self.folds)

    @property
    def refits(self) -> int:
        refitted = self.method in ("cross-fitted", "refitted", "forward") and not self.within_fit
        return len(self.folds) if refitted else 0

    @property
    def variance_factor(self) -> float:
        """A score's variance, over that on as many independent labels."""
        return _VARIANCE_OF_CROSS_FITTING if self.method == "cross-fitted" else 1.0

    def split_without(self, fold: np.ndarray) -> Split:
        """What the fit which predicts ``fold`` may see."""
        train, val = (without(rows, fold) for rows in (self.split.train, self.split.val))
        if self.method == "forward" and self.examples is not None and len(fold):
            known = self.examples.known_from <= self.examples.time[fold].min()
            train, val = train[known[train]], val[known[val]]
        return Split(train, val, chosen=self.split.chosen)

    def training_nodes(self, fold: np.ndarray) -> np.ndarray:
        """The nodes that train the fit which predicts ``fold``."""
        return self.split_without(fold).train

    @property
    def base_nodes(self) -> np.ndarray:
        """The nodes whose labels give the one best guess for all folds."""
        return self.training_nodes(self.nodes) if self.method == "forward" else self.split.train


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The prediction and labels of the plan's nodes. Unlabelled ones are there to rank known cases among."""

    plan: Plan
    labels: np.ndarray
    prediction: Any

    @property
    def nodes(self) -> np.ndarray:
        return self.plan.nodes

    @property
    def count(self) -> int:
        return int(known_mask(self.labels).sum())

    @property
    def probabilities(self) -> np.ndarray:
        return self.prediction.probabilities

    def latest(self) -> "HeldOut":
        """Of forward folds, the ``recent`` part; any other as it is."""
        if self.plan.method != "forward" or self.plan.examples is None:
            return self
        kept = np.flatnonzero(recent(self.plan.examples.time[self.nodes], self.labels))
        folds = [fold[np.isin(fold, self.nodes[kept])] for fold in self.plan.folds]
        plan = replace(self.plan, folds=tuple(filter(len, folds)))
        return replace(self, plan=plan, labels=self.labels[kept], prediction=self.prediction.take(kept))

    def calibrated(self, calibration: Calibration | None) -> "HeldOut":
        return replace(self, prediction=self.prediction.calibrated(calibration)) if calibration else self

    @property
    def description(self) -> str:
        """What the labels are and how far they can be believed, to follow "on" in a sentence."""
        count, examples = f"{self.count:,}", self.plan.examples
        dates = "" if examples is None else f" {dates_in_words(examples.time[self.nodes])}"
        if self.plan.method == "forward":
            return f"the latest {count} labels,{dates}, each predicted by a fit on labels known before it"
        if self.plan.within_fit:
            return f"{count} given labels, each predicted by a part of the fit that did not see it"
        return {
            "cross-fitted": f"{count} given labels, each predicted by one of {self.plan.refits} refits that "
            "did not see it",
            "refitted": f"{count} given labels, predicted by a refit that did not see them",
            "withheld": f"{count} given labels that were kept out of the fit, as the graph is too large to "
            "refit (--folds 0 trains on all)",
            "validation": f"{count} validation labels{dates}, which steered the fit and so are slightly "
            "optimistic",
            "test": f"{count} test labels{dates} that the fit did not see",
        }[self.plan.method]


def labelled_test_nodes(graph: Graph) -> np.ndarray:
    """The test nodes that have a label to score against."""
    rows = graph.split.test if graph.split else np.empty(0, np.int64)
    return rows[graph.known[rows]]


def _default_folds(graph: Graph, split: Split) -> int | None:
    """None stands for holding labels out of the one fit."""
    large = graph.num_nodes > _NODES_FOR_NO_REFIT
    if len(labelled_test_nodes(graph)) or len(split.val) >= (1 if large else _ENOUGH_VALIDATION_LABELS):
        return 0
    if large and graph.timeline is None:
        return None
    return _affordable_folds(graph)


def _affordable_folds(graph: Graph) -> int:
    if graph.timeline:
        return _FORWARD_REFITS
    if len(graph.known_split.train) >= _MANY_LABELS or graph.num_nodes > _NODES_FOR_NO_REFIT:
        return 1
    return 3 if graph.num_nodes > _NODES_FOR_FEWER_FOLDS else 5


def needs_chosen_labels(graph: Graph, from_known_cases: bool = False) -> bool:
    """Whether the other training labels are too alike to train a model: a class must differ from another."""
    split, needed = graph.known_split, 1 if from_known_cases else 2
    return len(split.chosen) > 0 and len(np.unique(graph.labels[split.unchosen], axis=0)) < needed


def _plan_forward(
    graph: Graph, split: Split, count: int, from_known_cases: bool, nested: bool
) -> Plan | None:
    assert graph.timeline is not None
    examples = graph.timeline.examples
    labels = np.arange(graph.num_nodes) if from_known_cases else graph.labels  # cases need not differ
    folds = [
        fold.held_out
        for fold in forward_folds(examples, labels, split.train, count)
        if not nested or forward_folds(examples, labels, fold.learnt)
    ]
    return Plan("forward", split, tuple(folds), examples=examples) if folds else None


def plan_held_out(
    graph: Graph,
    folds: int | None = None,
    seed: int = 0,
    from_known_cases: bool = False,
    nested: bool = False,
) -> Plan | None:
    """The plan for ``folds`` refits, or as many as suit the graph's size. None if nothing is held out.

    Args:
        from_known_cases: labels of one class are enough for a refit.
        nested: each refit holds out labels of its own, which with times takes more dates.
    """
    split = Split(graph.known_split.unchosen, graph.known_split.val)
    if needs_chosen_labels(graph, from_known_cases):
        folds = 0
    if folds is None:
        folds = _default_folds(graph, split)
    if folds is None:
        share = min(_SHARE, _MANY_LABELS / max(len(split.train), 1))
        kept, held = hold_out(graph.strata, split.train, share, seed)
        return Plan("withheld", Split(kept), (held,)) if len(held) else None
    if graph.timeline:
        forward = _plan_forward(graph, split, folds, from_known_cases, nested) if folds else None
        return forward or _plan_validation(graph)
    if folds == 1 and len(held := hold_out(graph.strata, split.train, _SHARE, seed)[1]):
        return Plan("refitted", split, (held,))
    if folds > 1 and (parts := stratified_folds(graph.strata, split.train, folds, seed)):
        return Plan("cross-fitted", split, tuple(parts))
    return _plan_validation(graph)


def _plan_validation(graph: Graph) -> Plan | None:
    split = graph.for_fitting().known_split
    return Plan.for_scoring("validation", split, split.val, graph) if len(split.val) else None


def plan_within_fit(graph: Graph, rows: np.ndarray, seed: int) -> Plan | None:
    """For the ``rows`` that a fit predicted out of fold. With times, unlabelled ones are ranked among."""
    if graph.timeline:
        return Plan(
            "forward", graph.for_fitting().known_split, (np.sort(rows),), True, graph.timeline.examples
        )
    rows = rows[graph.known[rows]]
    folds = stratified_folds(graph.strata, rows, 5 if len(rows) < _LABELS_FOR_FEWER_FOLDS else 3, seed)
    return Plan("cross-fitted", graph.for_fitting().known_split, tuple(folds), True) if folds else None


def out_of_fold(rows: np.ndarray, at_rows: Any, everywhere: Any, nodes: np.ndarray) -> Any:
    """The prediction for ``nodes``: the one ``at_rows`` where there is one, as the others trained nothing."""
    places = len(rows) + np.arange(len(nodes))
    _, found, slots = np.intersect1d(nodes, rows, return_indices=True)
    places[found] = slots
    return at_rows.concatenate([at_rows, everywhere.take(nodes)]).take(places)


def plan_refits(graph: Graph, seed: int, nested: bool = False) -> Plan | None:
    """As many refits as suit the graph's size; None if no label can be spared. See ``plan_held_out``."""
    plan = plan_held_out(graph, _affordable_folds(graph), seed, nested=nested)
    return plan if plan and plan.refits else None


def cross_fit(
    classifier: Refittable,
    graph: Graph,
    plan: Plan,
    on_progress: Callable[[int], object] | None = None,
    **fit_arguments: Any,
) -> HeldOut:
    """Refit a clone without each fold and predict that fold. ``on_progress`` counts the epochs of all."""
    report = on_progress or (lambda done: None)
    epochs = classifier.options.epochs
    # Each example's features are as of its time, so all refits can share the fit's.
    if graph.timeline and graph.features is None:
        graph = classifier.with_features(graph)
    parts: list[Any] = []
    for fold in plan.folds:
        refit = classifier.clone().fit(
            graph.replace(split=plan.split_without(fold)),
            on_epoch=lambda epoch, _: report(len(parts) * epochs + epoch - 1),
            **fit_arguments,
        )
        if refit.history_.stop_reason == "interrupted":
            raise KeyboardInterrupt  # A half-trained refit says nothing about the model.
        parts.append(refit.predict_distribution(graph).take(fold))
    report(len(parts) * epochs)
    return HeldOut(plan, graph.for_fitting().labels[plan.nodes], parts[0].concatenate(parts))
