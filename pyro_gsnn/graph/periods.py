"""Examples grouped by their times."""

import numpy as np

from pyro_gsnn.graph.timeline import Examples, iso_time

_FEWEST_TO_RANK = 10  # examples a time, on average; with fewer, each has its own time and not a shared date
_RECENT_SHARE = 1 / 3  # about the last of the forward folds
_FEWEST_RECENT = 1000  # labels; they fix an accuracy or a coverage to about a point
_FEWEST_UNUSUAL = 200  # labels other than the commonest; a rare class's score rests on these alone
_FEWEST_DATES = 6  # one date's labels are alike


def periods(times: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of (examples,) ``times`` in at most ``count`` periods, the earliest first.

    No time is divided. With more distinct times than ``count``, the periods are about equally large.
    """
    distinct, numbers, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) > count:
        middles = np.cumsum(sizes) - sizes / 2
        numbers = (middles * max(count, 1) / len(times)).astype(int)[numbers]
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def recent(times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask of the latest of some (examples,) times, in whole dates, with enough labels to judge by.

    Scores change over the years, and the latest are most like the future's. Pooling eras also flatters: it
    credits a model with telling them apart.
    """
    _, kinds, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    unusual = times[kinds.reshape(-1) != counts.argmax()]
    count = max(int(_RECENT_SHARE * len(times)), _FEWEST_RECENT)
    needs = (times, count), (unusual, _FEWEST_UNUSUAL), (np.unique(times), _FEWEST_DATES)
    if any(len(among) <= needed for among, needed in needs):
        return np.ones(len(times), bool)
    return times >= min(np.sort(among)[-needed] for among, needed in needs)


def rankings(examples: Examples, rows: np.ndarray) -> list[np.ndarray]:
    """The ``rows`` that are ranked together: those of each date, or all if each has a time of its own."""
    times = examples.time[rows]
    dates = len(np.unique(times))
    nodes_repeat = len(np.unique(examples.node[rows])) < len(rows)
    if len(rows) < dates * (2 if nodes_repeat else _FEWEST_TO_RANK):
        return [rows]
    return [rows[part] for part in periods(times, dates)]


def dates_in_words(times: np.ndarray) -> str:
    """Such as "on 2024-06-01" or "from 2024-04-01 to 2024-06-01", for at least one time."""
    first, last = iso_time(times.min()), iso_time(times.max())
    return f"on {first}" if first == last else f"from {first} to {last}"
