"""Whether to trust a result: its scores on labels it didn't train on, beside two simple rivals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from pyro_gsnn.core.metrics import Interval, intervals, score
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.rivals import commonest_class, logistic_regression
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.split import picked_evenly

MEASURES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "auroc": "AUROC"}
_FEW_LABELS = 30


@dataclass(frozen=True, eq=False)
class Contender:
    """A classifier's scores, their 95% intervals, and which held-out labels it got right."""

    key: str
    title: str
    scores: dict[str, float]
    intervals: dict[str, Interval]
    correct: np.ndarray

    def cell(self, measure: str) -> str:
        """A score with its interval, such as "81.5% (79.0 to 83.8)"."""
        if measure not in self.intervals:
            return "-"
        low, high = self.intervals[measure]
        if measure == "accuracy":
            return f"{self.scores[measure]:.1%} ({100 * low:.1f} to {100 * high:.1f})"
        return f"{self.scores[measure]:.3f} ({low:.3f} to {high:.3f})"


@dataclass(frozen=True, eq=False)
class Verdict:
    """``doubts`` say where the model fails to beat a rival; ``caveats`` limit the estimate itself."""

    evidence: HeldOut
    model: Contender
    rivals: list[Contender]
    doubts: list[str]
    caveats: list[str]

    @property
    def headline(self) -> str:
        accuracy = f"{self.model.scores['accuracy']:.0%} of held-out labels are predicted correctly"
        if self.doubts:
            return f"Be careful: {accuracy}, but the model does not clearly beat every simpler method."
        return f"{accuracy}, clearly more than by {' or by '.join(rival.title for rival in self.rivals)}."

    def table(self) -> list[list[str]]:
        """A header and a row for each contender."""
        measures = [measure for measure in MEASURES if measure in self.model.intervals]
        rows = [[entry.title, *map(entry.cell, measures)] for entry in (self.model, *self.rivals)]
        return [["", *(MEASURES[measure] for measure in measures)], *rows]


def _contender(key: str, title: str, probabilities: np.ndarray, labels: np.ndarray) -> Contender:
    correct = probabilities.argmax(axis=1) == labels
    return Contender(key, title, score(probabilities, labels), intervals(probabilities, labels), correct)


def _rivals(graph: Graph, evidence: HeldOut) -> Iterator[Contender]:
    """The regression learns from the same labels as the model did, fold by fold."""
    plan = evidence.plan
    constant = commonest_class(graph, plan.split.train, evidence.nodes)
    yield _contender("commonest_class", "guessing the commonest class", constant, evidence.labels)
    if graph.features is not None:
        fitted = np.concatenate([logistic_regression(graph, plan.training_nodes(f), f) for f in plan.folds])
        yield _contender("features_only", "logistic regression on the features", fitted, evidence.labels)


def _doubts(model: Contender, rival: Contender) -> Iterator[str]:
    behind = [
        name for key, name in MEASURES.items() if model.scores.get(key, math.inf) <= rival.scores.get(key, 0)
    ]
    wins, losses = (model.correct & ~rival.correct).sum(), (rival.correct & ~model.correct).sum()
    if behind:
        yield f"The model does not beat {rival.title} in {' or '.join(behind)}."
    elif bdtrc(wins - 1, wins + losses, 0.5) > 0.05:  # The one-sided exact McNemar test.
        yield f"The model's lead in accuracy over {rival.title} may be chance: {wins:,} labels to {losses:,}."


def _caveats(graph: Graph, evidence: HeldOut) -> Iterator[str]:
    if len(evidence.nodes) < _FEW_LABELS:
        yield f"Only {len(evidence.nodes)} labels were held out, so the estimate is rough. Label more nodes."
    even = picked_evenly(np.unique(evidence.labels, return_counts=True)[1])
    if even and evidence.plan.method != "test" and (graph.labels < 0).mean() > 0.5:
        yield (
            "The classes have about equally many labels, as if picked evenly. The estimate then weighs the "
            "classes equally, and the accuracy on the other nodes will differ if their classes are uneven. "
            "Labels picked at random would tell."
        )


def judge(name: str, graph: Graph, evidence: HeldOut) -> Verdict:
    """The verdict on the model called ``name``."""
    model = _contender("model", name, evidence.probabilities, evidence.labels)
    rivals = list(_rivals(graph, evidence))
    doubts = [doubt for rival in rivals for doubt in _doubts(model, rival)]
    return Verdict(evidence, model, rivals, doubts, list(_caveats(graph, evidence)))
