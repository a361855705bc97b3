"""Forward folds: the latest examples, each period judged by a fit on labels that were known before it."""

from typing import NamedTuple

import numpy as np

from pyro_gsnn.graph.timeline import Examples

_PERIODS = 3  # each costs a fit; fewer would hide how the score varies over time
_JUDGED_SHARE = 0.36  # of the labels, so that even the first period's fit has most of them
_ENOUGH_TO_JUDGE = 6000  # labels; those of one date are alike, so it takes more than on a static graph


class ForwardFold(NamedTuple):
    """Sorted rows of examples. Every ``learnt`` label was known by the time of every ``held_out`` one."""

    learnt: np.ndarray
    held_out: np.ndarray


def forward_folds(
    examples: Examples, labels: np.ndarray, rows: np.ndarray, count: int = _PERIODS
) -> list[ForwardFold]:
    """Divide the latest of some labelled examples into periods of whole dates, the earliest first.

    A period is dropped if the labels known before it are all alike, so there may be none.

    Args:
        labels: (examples, ...) as a Graph holds them.
        rows: the sorted rows of the training examples.
        count: the most periods.
    """
    times, known_from = examples.time[rows], examples.known_from[rows]
    latest_first = np.sort(times)[::-1]
    period_size = min(_JUDGED_SHARE * len(rows), _ENOUGH_TO_JUDGE) / count
    starts = np.unique(latest_first[(period_size * np.arange(1, count + 1)).astype(int)])
    periods = np.searchsorted(starts, times, side="right") - 1
    folds = [ForwardFold(rows[known_from <= start], rows[periods == at]) for at, start in enumerate(starts)]
    return [fold for fold in folds if len(np.unique(labels[fold.learnt], axis=0)) > 1]
