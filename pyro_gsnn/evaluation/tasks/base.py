"""What every task supplies: scores, rivals, wording, columns, and its labels in a few common forms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from sklearn.linear_model import Ridge

from pyro_gsnn.evaluation.held_out import HeldOut, Plan
from pyro_gsnn.evaluation.measures import Measure, Score
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.graph import Features, Graph, Split
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.graph.labels import known_mask

P = TypeVar("P", bound=AnyPrediction)

FEWEST_TO_JUDGE = 10
"""With fewer labels of a class, the 95% interval of its recall is some 50 points wide."""

_MOST_NAMED, _MOST_SHARES = 5, 20  # a sentence stays readable


def listed(items: Sequence[str], most: int = _MOST_NAMED) -> str:
    """The first few, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def shares_in_words(shares: dict[str, float]) -> str:
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    return f"Predicted class shares: {listed([f'{name} ({s:.1%})' for name, s in ranked], _MOST_SHARES)}"


def fit_ridge(rows: Features, targets: np.ndarray) -> Ridge:
    """For rows with a mean squared length of 1. A few columns can hardly overfit, so they are shrunk less."""
    return Ridge(alpha=min(1.0, rows.shape[1] / 50), tol=1e-3).fit(rows, targets)


@dataclass(frozen=True)
class BaseTask(ABC, Generic[P]):
    """Labels have the form that graph/labels.py gives, in terms of ``classes``.

    Attributes:
        name: "class", "positive", "positive-unlabelled", "multi-label" or "number".
        graph_task: the ``Graph.task`` of its labels.
        constant_rival, linear_rival: the key and title of a rival that sees nothing, and of one that sees
            only the features.
        noun: what its sentences call the rows: "nodes", or with times "examples".
    """

    classes: tuple[str, ...]
    noun: str = field(default="nodes", kw_only=True)

    name: ClassVar[str]
    graph_task: ClassVar[str]
    constant_rival: ClassVar[tuple[str, str]]
    linear_rival: ClassVar[tuple[str, str]] = "features_only", "linear regression on the features"

    # Labels

    def in_own_terms(self, graph: Graph) -> np.ndarray:
        return labels_among(self.classes, graph)

    def relabelled(self, graph: Graph) -> Graph:
        """The graph with its labels in terms of ``classes``. Any that don't fit those become unknown."""
        if graph.task != self.graph_task:
            return graph.replace(task=self.graph_task, labels=None, classes=self.classes, split=None)
        labels = self.in_own_terms(graph)
        known = known_mask(labels)
        split = Split(**{role: rows[known[rows]] for role, rows in graph.known_split.parts().items()})
        return graph.replace(labels=labels, classes=self.classes, split=split)

    @abstractmethod
    def decided(self, prediction: P) -> np.ndarray:
        """The predicted labels."""

    def examples(self, rows: np.ndarray, labels: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes and labels that a simple model learns from: the given ones, then any stand-ins."""
        return rows, labels

    @abstractmethod
    def groups(self, labels: np.ndarray) -> np.ndarray:
        """A whole number from 0 for each label, equal for labels that are alike."""

    @abstractmethod
    def doubt(self, prediction: P) -> np.ndarray:
        """For each node, from 0 where the answer is plain to 1 where it is most open."""

    # Scores

    @property
    def lead(self) -> Measure:
        """The measure to quote where there is room for one."""
        return self.measures(0)[0]

    @abstractmethod
    def measures(self, count: int) -> list[Measure]:
        """The columns of the verdict on ``count`` labels."""

    def other_scores(self, prediction: P, labels: np.ndarray) -> dict[str, float]:
        """Those that go into the metrics but not into the verdict."""
        return {}

    def metrics(self, prefix: str, prediction: P, labels: np.ndarray) -> dict[str, float]:
        """Every score that these labels can give, under names such as test_accuracy, and their count."""
        if not len(labels):
            return {}
        scores = {measure.key: measure.of(prediction, labels) for measure in self.measures(len(labels))}
        scores |= {"labels": len(labels)} | self.other_scores(prediction, labels)
        return {f"{prefix}_{name}": value for name, value in scores.items() if not math.isnan(value)}

    def completed(self, plan: Plan, graph: Graph) -> Plan:
        """The plan with any other nodes that it takes to score its labels."""
        return plan

    def judging(self, labels: np.ndarray) -> "BaseTask[P]":
        """The task whose measures suit these held-out labels."""
        return self

    def clearly_better(self, ours: "Contender", theirs: "Contender", labels: np.ndarray) -> bool:
        """Whether our lead in ``tested`` is more than chance would give."""
        return ours.by_key[self.tested.key].clearly_beats(theirs.by_key[self.tested.key])

    @property
    def tested(self) -> Measure:
        """The measure in which a lead is tested for chance."""
        return self.lead

    # Rivals

    @abstractmethod
    def constant(self, labels: np.ndarray, count: int) -> P:
        """The best guess from the training labels alone, for ``count`` nodes."""

    @abstractmethod
    def linear(self, rows: Features, labels: np.ndarray) -> Callable[[Features], P]:
        """A fitted linear model. The rows have a mean squared length of 1."""

    # Wording

    @abstractmethod
    def claim(self, scores: dict[str, float]) -> str:
        """The start of the verdict's headline: a clause in lower case, without a full stop."""

    def caveats(self, evidence: HeldOut, graph: Graph) -> Iterator[str]:
        """What limits the estimate. ``graph`` has the labels that the fit saw."""
        yield from ()

    def warnings(self, prediction: P, graph: Graph, held_out: HeldOut | None) -> Iterator[str]:
        """What is amiss with a fit. ``graph`` has the labels that it saw."""
        yield from ()

    def shares(self, prediction: P) -> dict[str, float]:
        """The share of all nodes that each class is predicted for."""
        return {}

    def outlook(self, prediction: P, unlabelled: np.ndarray) -> dict[str, float]:
        """Metrics of the nodes without a label."""
        return {}

    def overview(self, prediction: P, unlabelled: np.ndarray) -> str:
        """A line on the predictions as a whole."""
        return shares_in_words(self.shares(prediction))

    def too_few_to_judge(self, counts: np.ndarray, evidence: HeldOut, given: np.ndarray) -> Iterator[str]:
        """Names the classes that were ``given`` some labels, but have few ``counts`` among the evidence."""
        thin = np.flatnonzero((given > 0) & (counts < FEWEST_TO_JUDGE))
        if len(thin):
            names = [
                f"{self.classes[at]!r} ({counts[at]})" for at in thin[np.argsort(counts[thin], kind="stable")]
            ]
            yield (
                f"Too few labels to judge {listed(names)}: the scores say little about a class with under "
                f"{FEWEST_TO_JUDGE} {'test' if evidence.plan.method == 'test' else 'held-out'} labels, and "
                f"are too high if it is commoner among the other {self.noun}. Label more such {self.noun}."
            )

    # Columns

    def answers(self, prediction: P) -> dict[str, Any]:
        """The first columns of predictions.csv, as numpy or Arrow arrays."""
        return {"label": self.written(self.decided(prediction))}

    def details(self, prediction: P, *rankings: np.ndarray) -> dict[str, Any]:
        """The columns behind the answers. Each of ``rankings`` holds unlabelled rows to rank together."""
        return {}

    @abstractmethod
    def written(self, labels: np.ndarray) -> Any:
        """Labels as the user would write them, in an Arrow array with nulls for the unknown."""


@dataclass(frozen=True, eq=False)
class Contender:
    """A model's or a rival's prediction for the held-out labels, and its scores."""

    key: str
    title: str
    prediction: Any
    by_key: dict[str, Score]

    @property
    def scores(self) -> dict[str, float]:
        return {key: score.value for key, score in self.by_key.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {key: score.interval for key, score in self.by_key.items() if score.interval}
