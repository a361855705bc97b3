"""Any number of classes for each node."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from pyro_gsnn.core.metrics import average_precision, binary_reliability, log_loss
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.measures import Measure
from pyro_gsnn.evaluation.prediction import MultiLabelPrediction
from pyro_gsnn.evaluation.tasks import columns
from pyro_gsnn.evaluation.tasks.base import BaseTask, fit_ridge
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.labels import known_mask


def _micro_average_precision(prediction: MultiLabelPrediction, labels: np.ndarray) -> float:
    return average_precision(prediction.probabilities.ravel(), labels.ravel() > 0)


def _macro_average_precision(prediction: MultiLabelPrediction, labels: np.ndarray) -> float:
    """Over the classes that occur."""
    occur = np.flatnonzero(labels.any(axis=0))
    each = [average_precision(prediction.probabilities[:, at], labels[:, at] > 0) for at in occur]
    return float(np.mean(each)) if each else math.nan


def _micro_f1(prediction: MultiLabelPrediction, labels: np.ndarray) -> float:
    return float(f1_score(labels.ravel() > 0, prediction.chosen.ravel(), zero_division=np.nan))


def _point(probabilities: np.ndarray) -> MultiLabelPrediction:
    return MultiLabelPrediction(probabilities, np.zeros(len(probabilities), np.float32))


class MultiLabelTask(BaseTask[MultiLabelPrediction]):
    name = graph_task = "multi-label"
    constant_rival = "class_shares", "guessing each class's share"

    def decided(self, prediction: MultiLabelPrediction) -> np.ndarray:
        return prediction.chosen.astype(np.float32)

    def groups(self, labels: np.ndarray) -> np.ndarray:
        """A node's rarest class, as the one that says most about it; nodes with none are a group too."""
        rarity = labels / (labels.sum(axis=0) + 1)
        return np.where(labels.any(axis=1), rarity.argmax(axis=1), labels.shape[1])

    def doubt(self, prediction: MultiLabelPrediction) -> np.ndarray:
        entropy = prediction.entropy
        return entropy / max(float(entropy.max()), 1e-12)

    def measures(self, count: int) -> list[Measure]:
        return [
            Measure("micro_average_precision", "micro average precision", _micro_average_precision),
            Measure(
                "macro_average_precision", "macro average precision", _macro_average_precision, costly=True
            ),
            Measure("micro_f1", "micro-F1", _micro_f1),
        ]

    def other_scores(self, prediction: MultiLabelPrediction, labels: np.ndarray) -> dict[str, float]:
        chance, hits, chosen = prediction.probabilities, labels > 0, prediction.chosen
        # scikit-learn would take a single column for two classes.
        average = "macro" if labels.shape[1] > 1 else "binary"
        return {
            "macro_f1": float(f1_score(hits, chosen, average=average, zero_division=np.nan)),
            "nll": log_loss(np.where(hits, chance, 1 - chance)),
            "ece": binary_reliability(chance.ravel(), hits.ravel()).ece,
        }

    def constant(self, labels: np.ndarray, count: int) -> MultiLabelPrediction:
        return _point(np.broadcast_to(labels.mean(axis=0), (count, labels.shape[1])))

    def linear(self, rows: Features, labels: np.ndarray) -> Callable[[Features], MultiLabelPrediction]:
        """One ridge regression serves all classes, where logistic ones would take a fit each."""
        model = fit_ridge(rows, labels)
        return lambda rows: _point(model.predict(rows).reshape(rows.shape[0], -1).clip(0, 1))

    def claim(self, scores: dict[str, float]) -> str:
        score = scores[self.lead.key]
        return f"held-out {self.noun}' classes are found with a micro average precision of {score:.2f}"

    def caveats(self, evidence: HeldOut, graph: Graph) -> Iterator[str]:
        counts = evidence.labels.sum(axis=0).astype(int)
        yield from self.too_few_to_judge(counts, evidence, graph.labels[graph.known].sum(axis=0))

    def shares(self, prediction: MultiLabelPrediction) -> dict[str, float]:
        return dict(zip(self.classes, prediction.chosen.mean(axis=0).tolist(), strict=True))

    def details(self, prediction: MultiLabelPrediction, *rankings: np.ndarray) -> dict[str, Any]:
        return columns.by_class(prediction.probabilities, self.classes)

    def written(self, labels: np.ndarray) -> Any:
        rows = np.flatnonzero(known_mask(labels))
        return columns.at_rows(rows, columns.joined(labels[rows] > 0, self.classes), len(labels))
