"""The figure that a node's reasons are about, in each task."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.prediction import MultiLabelPrediction, NumberPrediction
from pyro_gsnn.evaluation.tasks import BaseTask, PositiveTask
from pyro_gsnn.explanation.reasons import Explanation, Reason

_TINY = 1e-30  # keeps the logarithm of a float32 probability finite
_NEAREST_TO_ONE = 1e-7  # that a float32 can say
_ROUNDING = 1e-4  # of a score, after a float32 network


@dataclass(frozen=True, eq=False)
class Question:
    """The mean probability of some ``classes`` at a node, or its number. ``answer`` has that node alone."""

    task: BaseTask[Any]
    answer: Any
    classes: np.ndarray

    def _scores(self, prediction: Any) -> np.ndarray:
        """(nodes, classes) log-odds, or (nodes, 1) warped numbers."""
        if isinstance(prediction, NumberPrediction):
            return prediction.centre[:, None].astype(np.float64)
        probabilities = prediction.probabilities.astype(np.float64)
        chosen = probabilities[:, self.classes]
        if isinstance(prediction, MultiLabelPrediction):
            rest = np.maximum(1 - chosen, _NEAREST_TO_ONE)
        else:
            rest = np.delete(probabilities, self.classes, axis=1).sum(axis=1, keepdims=True)
        return np.log(chosen + _TINY) - np.log(rest + _TINY)

    def effects(self, trials: Any) -> np.ndarray:
        """Of each later row of ``trials``, against the first.

        Trials see only the node's surroundings, so their changes of score are applied to the true answer.
        """
        true, scores = self._scores(self.answer), self._scores(trials)
        changes = scores[1:] - scores[0]
        without = true + changes * (abs(changes) > _ROUNDING)
        if isinstance(self.answer, NumberPrediction):
            return self.answer.value - self.answer.warp.inverse(without[:, 0])
        side = np.where(true > 0, -1, 1)  # the side on which a probability keeps its digits
        return (side * (expit(side * true) - expit(side * without))).mean(axis=1)

    def explained(self, node: str, reasons: list[Reason]) -> Explanation:
        label = self.task.written(self.task.decided(self.answer))[0].as_py()
        if not len(self.classes):
            return Explanation(node, label, None, None, reasons)
        confidence = float(self.answer.probabilities[0, self.classes].mean())
        return Explanation(
            node, label, confidence, "|".join(self.task.classes[k] for k in self.classes), reasons
        )


def question_of(task: BaseTask[Any], answer: Any, about: str | None) -> Question:
    """By default about the class to find, else the predicted classes, else the likeliest."""
    if about is not None and about not in task.classes:
        choices = (
            f"choose from {', '.join(map(repr, task.classes[:30]))}"
            if task.classes
            else "it predicts a number"
        )
        raise InputError(f"The model has no class {about!r} to explain; {choices}.")
    if about is not None:
        classes = [task.classes.index(about)]
    elif isinstance(task, PositiveTask):
        classes = [task.position]
    elif isinstance(answer, NumberPrediction):
        classes = []
    elif isinstance(answer, MultiLabelPrediction) and answer.chosen.any():
        classes = np.flatnonzero(answer.chosen).tolist()
    else:
        classes = [answer.probabilities.argmax()]
    return Question(task, answer, np.array(classes, np.int64))
