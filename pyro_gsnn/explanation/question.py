"""The figure that each node's reasons are about, in each task."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, softmax

from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.prediction import MultiLabelPrediction, NumberPrediction
from pyro_gsnn.evaluation.tasks import BaseTask, PositiveTask
from pyro_gsnn.explanation.reasons import Explanation, Reason

_TINY = 1e-30  # keeps the logarithm of a float32 probability finite
_NEAREST_TO_ONE = 1e-7  # that a float32 can say
_ROUNDING = 1e-4  # of a score, after a float32 network


def outputs_of(prediction: Any, dtype: type = np.float64) -> np.ndarray:
    """(nodes, width) on the scale where a model is nearest to linear: logits, or the warped number."""
    if isinstance(prediction, NumberPrediction):
        return prediction.centre[:, None].astype(dtype)
    probabilities = prediction.probabilities.astype(dtype, copy=False)
    if isinstance(prediction, MultiLabelPrediction):
        return logit(probabilities.clip(_TINY, 1 - _NEAREST_TO_ONE))
    logarithms = np.log(probabilities + _TINY)
    return logarithms - logarithms.mean(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Questions:
    """For each node, the mean probability of some classes, or its number.

    A node's *scores* are the log-odds of those classes, or the warped number.

    Attributes:
        answers: the model's prediction at the nodes.
        classes: (nodes, most) their positions, padded with -1. A number has the one position 0.
    """

    task: BaseTask[Any]
    answers: Any
    classes: np.ndarray

    @classmethod
    def of(cls, task: BaseTask[Any], answers: Any, about: str | None = None) -> Self:
        """By default about the class to find, else the predicted classes, else the likeliest."""
        if about is not None and about not in task.classes:
            named = ", ".join(map(repr, task.classes[:30]))
            choices = f"choose from {named}" if task.classes else "it predicts a number"
            raise InputError(f"The model has no class {about!r} to explain; {choices}.")
        if isinstance(answers, NumberPrediction):
            return cls(task, answers, np.zeros((len(answers.centre), 1), np.int64))
        classes = answers.probabilities.argmax(axis=1)[:, None]
        if about is not None:
            classes[:] = task.classes.index(about)
        elif isinstance(task, PositiveTask):
            classes[:] = task.position
        elif isinstance(answers, MultiLabelPrediction):
            chosen = answers.chosen
            np.put_along_axis(chosen, classes, True, axis=1)
            order = np.argsort(~chosen, axis=1, kind="stable")[:, : chosen.sum(axis=1).max(initial=1)]
            classes = np.where(np.take_along_axis(chosen, order, axis=1), order, -1)
        return cls(task, answers, classes)

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, nodes: Any) -> Self:
        return replace(self, answers=self.answers.take(nodes), classes=self.classes[nodes])

    @property
    def _is_of_one_class(self) -> bool:
        return not isinstance(self.answers, NumberPrediction | MultiLabelPrediction)

    @cached_property
    def _shares(self) -> np.ndarray:
        """(nodes, most) of each class in its node's mean."""
        return (self.classes >= 0) / (self.classes >= 0).sum(axis=1, keepdims=True)

    def _of_other_classes(self, outputs: np.ndarray, nodes: Any) -> np.ndarray:
        return np.where(np.arange(outputs.shape[1]) == self.classes[nodes], -np.inf, outputs)

    def scores(self, outputs: np.ndarray, nodes: Any = slice(None)) -> np.ndarray:
        """(rows, most), from (rows, width) outputs. ``nodes`` says whose question each row answers."""
        scores = np.take_along_axis(outputs, self.classes[nodes], axis=1)
        if self._is_of_one_class:
            scores -= np.logaddexp.reduce(self._of_other_classes(outputs, nodes), axis=1, keepdims=True)
        return scores

    @cached_property
    def _true_scores(self) -> np.ndarray:
        return self.scores(outputs_of(self.answers))

    @cached_property
    def slopes(self) -> np.ndarray:
        """(nodes, width): a small change of the outputs times these is the change of a node's scores.

        Several classes' changes are averaged, each weighted by how far it moves the mean probability.
        """
        outputs = outputs_of(self.answers)
        slopes = np.zeros_like(outputs)
        if self._is_of_one_class:
            slopes -= softmax(self._of_other_classes(outputs, slice(None)), axis=1)
        weights = self._shares * (expit(self._true_scores) * expit(-self._true_scores) + _TINY)
        nodes = np.arange(len(self))[:, None]
        np.add.at(slopes, (nodes, self.classes), weights / weights.sum(axis=1, keepdims=True))
        return slopes.astype(np.float32)

    def effects(self, nodes: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(rows,) the figure at these nodes, less what it is after (rows, most or 1) changes of score."""
        true = self._true_scores[nodes]
        without = true + changes * (abs(changes) > _ROUNDING)
        if isinstance(self.answers, NumberPrediction):
            return self.answers.warp.inverse(true[:, 0]) - self.answers.warp.inverse(without[:, 0])
        side = np.where(true > 0, -1, 1)  # the side on which a probability keeps its digits
        return (self._shares[nodes] * side * (expit(side * true) - expit(side * without))).sum(axis=1)

    def effects_in_copies(self, node: int, copies: Any) -> np.ndarray:
        """Of each later row of the prediction ``copies``, against the first.

        Copies hold only the node's surroundings, so their changes of score are applied to the true answer.
        """
        outputs = outputs_of(copies)
        nodes = np.full(len(outputs), node)
        scores = self.scores(outputs, nodes)
        return self.effects(nodes[1:], scores[1:] - scores[0])

    def subjects(self) -> list[tuple[str | None, float | None]]:
        """For each node, the classes that are asked about and their mean probability; None for a number."""
        if isinstance(self.answers, NumberPrediction):
            return [(None, None)] * len(self)
        chances = (np.take_along_axis(self.answers.probabilities, self.classes, axis=1) * self._shares).sum(1)
        names = ["|".join(self.task.classes[k] for k in row if k >= 0) for row in self.classes.tolist()]
        return list(zip(names, chances.tolist(), strict=True))

    def explained(self, ids: Any, reasons: list[list[Reason]]) -> list[Explanation]:
        labels = self.task.written(self.task.decided(self.answers)).to_pylist()
        return [
            Explanation(node, label, confidence, about, found)
            for node, label, (about, confidence), found in zip(
                ids, labels, self.subjects(), reasons, strict=True
            )
        ]
