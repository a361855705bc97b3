"""What differs between the questions that a model can answer. All else in a job is shared."""

from typing import Any

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.tasks.base import BaseTask
from pyro_gsnn.evaluation.tasks.classes import ClassTask
from pyro_gsnn.evaluation.tasks.multi_label import MultiLabelTask
from pyro_gsnn.evaluation.tasks.number import NumberTask
from pyro_gsnn.evaluation.tasks.positive import PositiveTask, PositiveUnlabelledTask

__all__ = [
    "BaseTask",
    "ClassTask",
    "MultiLabelTask",
    "NumberTask",
    "PositiveTask",
    "PositiveUnlabelledTask",
    "task_of",
]


def task_of(classifier: Any, positive: str | None = None) -> BaseTask[Any]:
    """The task of a fitted classifier. ``positive`` is the class to find, by default the fit's."""
    classifier.require_fitted()
    classes = tuple(str(name) for name in classifier.classes_)
    positive = classifier.positive_ if positive is None else positive
    noun = "examples" if classifier.timed_fit_ else "nodes"
    if positive is None:
        tasks: dict[str, Any] = {task.name: task for task in (ClassTask, MultiLabelTask, NumberTask)}
        return tasks[classifier.task_](classes, noun=noun)
    if classifier.task_ != "class":
        raise InputError(f"--positive needs a model of --task class, and this one is of {classifier.task_}.")
    alone = classifier.from_known_cases
    findable = classes[:1] if alone else classes
    if str(positive) not in findable:
        raise InputError(f"--positive is {positive!r}; choose from {', '.join(map(repr, findable[:30]))}.")
    if alone:
        share_is_known = bool(getattr(classifier.options, "class_prior", None))
        count = int(np.count_nonzero(classifier.given_labels_.labels))
        return PositiveUnlabelledTask(classes, 0, share_is_known, count, noun=noun)
    return PositiveTask(classes, classes.index(str(positive)), noun=noun)
