"""Which classes are taken for which, without a table of all pairs of classes."""

from dataclasses import dataclass

import numpy as np

_MOST_IN_MATRIX = 40  # columns that fit side by side on a laptop
_MOST_PAIRS = 10  # they fit on one screen
_DAMPING = 5  # labels added to each class, so that 1 of 1 doesn't outrank 36 of 37


@dataclass(frozen=True, eq=False)
class Confusion:
    """Held-out labels by true and predicted class.

    Attributes:
        actual, guessed, right: for each class, its labels, its predictions and its correct predictions.
        commonest, gravest: (true class, predicted class, count) of errors among all classes: those with the
            largest counts, and those with the largest shares of their true class.
        shown: the classes that have their own row and column in ``matrix``.
        matrix: true classes as rows. If it is one larger than ``shown``, the last pools all other classes.
    """

    actual: np.ndarray
    guessed: np.ndarray
    right: np.ndarray
    commonest: list[tuple[int, int, int]]
    gravest: list[tuple[int, int, int]]
    shown: list[int]
    matrix: np.ndarray


def largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The positions of the ``count`` largest, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def confusion_of(labels: np.ndarray, predicted: np.ndarray, num_classes: int) -> Confusion:
    wrong = labels != predicted
    actual, guessed, right = (
        np.bincount(classes, minlength=num_classes) for classes in (labels, predicted, labels[~wrong])
    )
    cells, counts = np.unique(labels[wrong] * num_classes + predicted[wrong], return_counts=True)
    pairs = np.column_stack([*np.divmod(cells, num_classes), counts])
    commonest, gravest = (
        list(map(tuple, pairs[np.argsort(-weights, kind="stable")[:_MOST_PAIRS]].tolist()))
        for weights in (counts, counts / (actual[pairs[:, 0]] + _DAMPING))
    )

    present = np.flatnonzero(actual + guessed)
    shown = present[largest((actual + guessed)[present], _MOST_IN_MATRIX)]
    places = np.full(num_classes, len(shown))
    places[shown] = np.arange(len(shown))
    matrix = np.zeros((len(shown) + (len(shown) < len(present)),) * 2, np.int64)
    np.add.at(matrix, (places[labels], places[predicted]), 1)
    return Confusion(actual, guessed, right, commonest, gravest, shown.tolist(), matrix)
