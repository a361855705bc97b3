"""Everything that one fit or prediction found. The files, the report and the summary all read from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier, Prediction
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.verdict import Verdict
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.uncertainty.review import Review


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """The result of a job.

    Attributes:
        seen: the nodes whose labels the fit saw or set aside for the sets; None when a saved model predicted.
        held_out: probabilities for given labels that didn't train the fit predicting them; never test labels.
        verdict: on the test labels where there are any, otherwise on ``held_out``.
        metrics: the figures of metrics.json and MLflow; over several runs, their means and spreads.
        review: the prediction sets, novelty, nodes to label next and suspect labels.
        warnings: reasons for care, beside those of the reading.
        seeds: of the runs that ``metrics`` covers. All else here is the first run's.
        job: the fit job's own options, such as ``folds`` and ``coverage``.
    """

    loaded: LoadedGraph
    classifier: Classifier[Any]
    prediction: Prediction
    review: Review
    metrics: dict[str, float]
    seeds: tuple[int, ...]
    seen: Split | None = None
    held_out: HeldOut | None = None
    verdict: Verdict | None = None
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False
    job: dict[str, Any] = field(default_factory=dict)

    @property
    def graph(self) -> Graph:
        return self.loaded.graph

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classifier.classes_]

    @cached_property
    def predicted(self) -> np.ndarray:
        """Each node's most probable class, as a position in ``class_names``."""
        return self.prediction.probabilities.argmax(axis=1)

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.prediction.probabilities.max(axis=1)

    @cached_property
    def given_labels(self) -> np.ndarray:
        """The labels that the fit saw or set aside, and -1 elsewhere."""
        labels = np.full(self.graph.num_nodes, -1)
        for rows in self.seen.parts().values() if self.seen else ():
            labels[rows] = self.graph.labels[rows]
        return labels

    @property
    def class_shares(self) -> dict[str, float]:
        """The share of all nodes that each class is predicted for."""
        counts = np.bincount(self.predicted, minlength=len(self.class_names))
        return dict(zip(self.class_names, (counts / counts.sum()).tolist(), strict=True))

    @property
    def calibration_note(self) -> str:
        calibration = self.classifier.calibration_
        return (
            calibration.description
            if calibration
            else "The probabilities are not calibrated: see --calibrate."
        )

    def _over_runs(self) -> str:
        """A sentence on the mean accuracy of several runs; empty for one."""
        for prefix, title in (("test", "Test"), ("held_out", "Held-out"), ("val", "Validation")):
            if len(self.seeds) > 1 and (name := f"{prefix}_accuracy") in self.metrics:
                return (
                    f"{title} accuracy over {len(self.seeds)} runs from seed {self.seeds[0]}: "
                    f"mean {self.metrics[name]:.1%}, standard deviation {self.metrics[f'{name}_std']:.1%}. "
                    "The other figures here are the first run's."
                )
        return ""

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
        """What there is to say beside the verdict, in the summary and the report alike."""
        scored = ""
        if self.seen is None and "test_accuracy" in self.metrics:
            scored = (
                f"Accuracy on this graph's {self.metrics['test_labels']:,} test labels: "
                f"{self.metrics['test_accuracy']:.1%}. That is a fair test only if the fit did not see them."
            )
        stopped = "The job was interrupted: this is the best result so far." if self.interrupted else ""
        sentences = stopped, self._over_runs(), scored, self._training(), *self.classifier.findings_
        return [*filter(None, sentences), self.calibration_note, *self.review.sentences()]
