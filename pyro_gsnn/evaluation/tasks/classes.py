"""One class for each node."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import bdtrc
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pyro_gsnn.core.metrics import auroc, log_loss, macro_f1, reliability
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.measures import Measure
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.tasks import columns
from pyro_gsnn.evaluation.tasks.base import BaseTask, Contender, listed
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.split import picked_evenly

INVERSE_PENALTY = 30.0
"""scikit-learn's C, for rows with a mean squared length of 1."""

_CELL_STEPS = 20_000_000  # labels times classes times steps that a regression gets: about half a second
_VERY_RARE, _DOMINANT = 0.05, 0.5  # shares of the labels; among many small classes, none stands out as rare


def _best(prediction: Prediction) -> np.ndarray:
    return prediction.probabilities.argmax(axis=1)


_ACCURACY = Measure("accuracy", "accuracy", lambda p, labels: float(np.mean(_best(p) == labels)), trials=len)
_MACRO_F1 = Measure("macro_f1", "macro-F1", lambda p, labels: macro_f1(_best(p), labels))
_AUROC = Measure("auroc", "AUROC", lambda p, labels: auroc(p.probabilities[:, 1], labels == 1))


class OneClassEach(BaseTask[Prediction]):
    """What labelling every node and finding one class have in common."""

    graph_task = "class"
    linear_rival = "features_only", "logistic regression on the features"

    def decided(self, prediction: Prediction) -> np.ndarray:
        return _best(prediction)

    def groups(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def doubt(self, prediction: Prediction) -> np.ndarray:
        return 1 - np.ptp(np.partition(prediction.probabilities, -2, axis=1)[:, -2:], axis=1)

    def counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels[labels >= 0], minlength=len(self.classes))

    def constant(self, labels: np.ndarray, count: int) -> Prediction:
        shares = (self.counts(labels) / len(labels)).astype(np.float32)
        return Prediction(np.broadcast_to(shares, (count, len(shares))), np.zeros(count, np.float32))

    def linear(self, rows: Features, labels: np.ndarray) -> Callable[[Features], Prediction]:
        steps = int(np.clip(_CELL_STEPS / len(labels) / len(self.classes), 20, 100))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(C=INVERSE_PENALTY, max_iter=steps).fit(rows, labels)

        def predict(rows: Features) -> Prediction:
            probabilities = np.zeros((rows.shape[0], len(self.classes)), np.float32)
            probabilities[:, model.classes_] = model.predict_proba(rows)
            return Prediction(probabilities, np.zeros(len(probabilities), np.float32))

        return predict

    def shares(self, prediction: Prediction) -> dict[str, float]:
        counts = self.counts(_best(prediction))
        return dict(zip(self.classes, (counts / counts.sum()).tolist(), strict=True))

    def details(self, prediction: Prediction, *rankings: np.ndarray) -> dict[str, Any]:
        probabilities = prediction.probabilities
        return {"confidence": probabilities.max(axis=1)} | columns.by_class(probabilities, self.classes)

    def written(self, labels: np.ndarray) -> Any:
        return columns.named(labels, self.classes)


class ClassTask(OneClassEach):
    name = "class"
    constant_rival = "commonest_class", "guessing the commonest class"

    def measures(self, count: int) -> list[Measure]:
        return [_ACCURACY, _MACRO_F1, *([_AUROC] if len(self.classes) == 2 else [])]

    def other_scores(self, prediction: Prediction, labels: np.ndarray) -> dict[str, float]:
        bins = reliability(prediction.probabilities, labels)
        likelihoods = prediction.probabilities[np.arange(len(labels)), labels]
        return {"nll": log_loss(likelihoods), "ece": bins.ece, "ece_floor": bins.floor}

    def clearly_better(self, ours: Contender, theirs: Contender, labels: np.ndarray) -> bool:
        """By the one-sided exact McNemar test; or by the jackknife, where the labels are not independent."""
        if ours.by_key[self.tested.key].jackknives:
            return super().clearly_better(ours, theirs, labels)
        we, they = (_best(each.prediction) == labels for each in (ours, theirs))
        wins, losses = int((we & ~they).sum()), int((they & ~we).sum())
        return wins > losses and bool(bdtrc(wins - 1, wins + losses, 0.5) <= 0.05)

    def claim(self, scores: dict[str, float]) -> str:
        return f"{scores['accuracy']:.0%} of held-out labels are predicted correctly"

    def caveats(self, evidence: HeldOut, graph: Graph) -> Iterator[str]:
        counts = self.counts(evidence.labels)
        yield from self.too_few_to_judge(counts, evidence, self.counts(graph.labels))
        is_sample = evidence.plan.method != "test" and graph.timeline is None and graph.known.mean() < 0.5
        if is_sample and picked_evenly(counts[counts > 0]):
            yield (
                "The classes have about equally many labels, as if picked evenly. The estimate then weighs "
                "the classes equally, and the accuracy on the other nodes will differ if their classes are "
                "uneven. Labels picked at random would tell."
            )

    def warnings(self, prediction: Prediction, graph: Graph, held_out: HeldOut | None) -> Iterator[str]:
        train = graph.known_split.train
        # Training nodes don't count: a model that only recalls a rare class's labels hasn't learnt it.
        guesses = np.delete(_best(prediction), train)
        if held_out:
            guesses = np.concatenate([guesses, _best(held_out.prediction)])
        missing = np.setdiff1d(graph.labels[train], guesses)
        if len(missing) and len(guesses) >= graph.num_classes:
            yield (
                f"The model never predicts {listed([repr(self.classes[at]) for at in missing])} for a node "
                "that it did not train on. Label more such nodes, or rank the nodes by the class's p_ column."
            )
        shares = self.counts(graph.labels) / graph.known.sum()
        rarest = np.where(shares > 0, shares, 1).argmin()
        if shares[rarest] <= _VERY_RARE and shares.max() >= _DOMINANT:
            yield (
                f"Only {shares[rarest]:.1%} of the labels are {self.classes[rarest]!r}, so accuracy says "
                "little about that class. If it is the one to find, name it with --positive."
            )
