"""Everything that one fit or prediction found. The files, the report and the summary all read from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.evaluation.verdict import Verdict
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.periods import dates_in_words
from pyro_gsnn.reporting.folder import FILES, PARTS
from pyro_gsnn.reporting.origin import Origin
from pyro_gsnn.uncertainty.review import Review


@dataclass(frozen=True)
class WholeGraph:
    """What a cluster's workers found of all nodes, where an Outcome holds only the gathered ones."""

    num_nodes: int
    num_edges: int
    class_shares: dict[str, float]
    overview: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """The result of a job.

    Attributes:
        task: what was asked; its ``name`` says which. It words the result and makes its columns.
        prediction: a Prediction, MultiLabelPrediction or NumberPrediction, to suit the task.
        given_labels: those that the fit saw or set aside, and any that a later graph adds; never test labels.
            They have the form of ``Graph.labels``, in terms of ``class_names``.
        roles: what the fit used each of those for.
        seen: the nodes whose labels the fit saw or set aside for the sets; None when a saved model predicted.
        held_out: predictions for given labels that didn't train the fit predicting them; never test labels.
        verdict: on the test labels where there are any, otherwise on ``held_out``.
        metrics: the figures of metrics.json and MLflow; over several runs, their means and spreads.
        review: the prediction sets, novelty, nodes to label next and suspect labels.
        warnings: reasons for care, beside those of the reading.
        seeds: of the runs that ``metrics`` covers. All else here is the first run's.
        job: the fit job's own options, such as ``folds`` and ``coverage``.
        whole: on a cluster, the graph of which ``graph`` holds some nodes, without their edges.
        origin: what the command was given; None from Python, on a cluster, and for one of several runs.
    """

    loaded: LoadedGraph
    classifier: Classifier[Any]
    task: BaseTask[Any]
    prediction: Any
    given_labels: np.ndarray
    roles: Split
    review: Review
    metrics: dict[str, float]
    seeds: tuple[int, ...]
    seen: Split | None = None
    held_out: HeldOut | None = None
    verdict: Verdict | None = None
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False
    job: dict[str, Any] = field(default_factory=dict)
    whole: WholeGraph | None = None
    origin: Origin | None = None

    @property
    def graph(self) -> Graph:
        return self.loaded.graph

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classifier.classes_]

    @cached_property
    def predicted(self) -> np.ndarray:
        """Each node's predicted label, in the form of ``given_labels``."""
        return self.task.decided(self.prediction)

    @cached_property
    def confidence(self) -> np.ndarray:
        """Each node's highest probability. Numbers have none."""
        return self.prediction.probabilities.max(axis=1)

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """The rows without a given label, test nodes among them."""
        return self.review.unlabelled

    @cached_property
    def in_question(self) -> np.ndarray | slice:
        """The rows that the overview is about: all; with times, the latest that are asked about."""
        latest = self.review.rankings[-1]
        return latest if self.graph.timeline and len(latest) else slice(None)

    @cached_property
    def class_shares(self) -> dict[str, float]:
        """The share of the nodes ``in_question`` that each class is predicted for."""
        if self.whole:
            return self.whole.class_shares
        return self.task.shares(self.prediction.take(self.in_question))

    @property
    def overview(self) -> str:
        """A line on the predictions as a whole."""
        if self.whole:
            return self.whole.overview
        rows, timeline = self.in_question, self.graph.timeline
        if timeline is None or isinstance(rows, slice):
            return self.task.overview(self.prediction, self.unlabelled)
        line = self.task.overview(self.prediction.take(rows), np.arange(len(rows)))
        dates = dates_in_words(timeline.examples.time[rows])
        return f"Predicted {len(rows):,} example(s) of {self.graph.kind} {dates}. {line}"

    @property
    def measured(self) -> dict[str, float]:
        """The ``metrics`` without the spread of a single run, which metrics.json must keep giving as 0."""
        single = len(self.seeds) == 1
        return {name: x for name, x in self.metrics.items() if not (single and name.endswith("_std"))}

    @property
    def predictions_name(self) -> str:
        """Where every node's row is."""
        return f"{PARTS}/" if self.whole else FILES[0]

    @property
    def calibration_note(self) -> str:
        """Empty in the tasks that have no calibration of their own."""
        if calibration := self.classifier.calibration_:
            return calibration.description
        if self.task.name in ("class", "positive"):
            return "The probabilities are not calibrated: see --calibrate."
        return ""

    def _over_runs(self) -> str:
        """A sentence on the mean score of several runs; empty for one."""
        lead = (self.verdict.task if self.verdict else self.task).lead
        for prefix, title in (("test", "Test"), ("held_out", "Held-out"), ("val", "Validation")):
            if len(self.seeds) > 1 and (name := f"{prefix}_{lead.key}") in self.metrics:
                mean, spread = (lead.show(self.metrics[key]) for key in (name, f"{name}_std"))
                return (
                    f"{title} {lead.title} over {len(self.seeds)} runs from seed {self.seeds[0]}: "
                    f"mean {mean}, standard deviation {spread}. The other figures here are the first run's."
                )
        return ""

    def _tested(self) -> str:
        """A sentence on a saved model's score; empty without test labels."""
        lead = self.task.lead
        if self.seen is not None or (score := self.metrics.get(f"test_{lead.key}")) is None:
            return ""
        return (
            f"{lead.title[0].upper()}{lead.title[1:]} on this graph's {self.metrics['test_labels']:,} test "
            f"labels: {lead.show(score)}. That is a fair test only if the fit did not see them."
        )

    def _training(self) -> str:
        history = self.classifier.history_
        why = {"patience": ", then stopped improving", "interrupted": ", then was interrupted"}
        return (
            f"The {self.classifier.name} model trained for {len(history.records):,} epochs in "
            f"{self.classifier.fit_seconds_:.1f} s{why.get(history.stop_reason, '')}; "
            f"epoch {history.kept_epoch:,} was kept."
        )

    @property
    def sentences(self) -> list[str]:
        """What a user should know beside the verdict, in the summary and the report alike."""
        stopped = "The job was interrupted: this is the best result so far." if self.interrupted else ""
        return [*filter(None, (stopped, self._over_runs(), self._tested())), *self.review.sentences()]

    @property
    def internals(self) -> list[str]:
        """Sentences for researchers: how the model trained, and what it found."""
        return [*filter(None, (self._training(), *self.classifier.findings_, self.calibration_note))]
