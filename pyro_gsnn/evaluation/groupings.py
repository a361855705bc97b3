"""The groups of scored rows that a jackknife leaves out in turn. Rows that are alike must go together."""

from typing import NamedTuple

import numpy as np

from pyro_gsnn.graph import Examples
from pyro_gsnn.graph.periods import periods

_GROUPS = 20  # a bootstrap would call scikit-learn hundreds of times for each score
_MOST_ROWS, _MOST_CELLS = 10_000, 50_000  # beyond these, a sample's error is rescaled
_PERIODS = 10  # fewer than the groups of nodes, as neighbouring dates are alike too
_FEWEST_GROUPS = 5  # with fewer, Student's t would make any interval useless


class Grouping(NamedTuple):
    """Some of the scored rows, in groups.

    Attributes:
        rows, groups: (sampled,) positions among the scored rows, and the group of each.
        sampled_share: the factor from the sample's variance to that of all rows.
    """

    rows: np.ndarray
    groups: np.ndarray
    sampled_share: float


def at_random(labels: np.ndarray) -> Grouping:
    """For independent rows with these (rows, ...) labels. As many rows give the same groups."""
    most = min(_MOST_ROWS, max(_MOST_CELLS // labels[0].size, 10 * _GROUPS))
    rows = np.random.default_rng(0).permutation(len(labels))[:most]
    return Grouping(rows, np.arange(len(rows)) % _GROUPS, len(rows) / len(labels))


def _is_usable(grouping: Grouping) -> bool:
    sizes = np.bincount(grouping.groups)
    return bool(np.count_nonzero(sizes) >= _FEWEST_GROUPS and 2 * sizes.max() <= sizes.sum())


def groupings_of(examples: Examples) -> list[Grouping]:
    """By node, as one node's labels are alike, and by period, as one date's are. Each needs enough groups."""
    distinct, nodes = np.unique(examples.node, return_inverse=True)
    turns = np.random.default_rng(0).permutation(len(distinct))[nodes]
    rows = np.flatnonzero(turns < max(len(distinct) * _MOST_ROWS / len(examples), _GROUPS))
    numbers = np.empty(len(rows), np.int64)
    for number, places in enumerate(periods(examples.time[rows], _PERIODS)):
        numbers[places] = number
    by_node = Grouping(rows, turns[rows] % _GROUPS, len(rows) / len(examples))
    by_period = Grouping(rows, numbers, 1.0)  # more nodes would not average out what differs between dates
    return list(filter(_is_usable, (by_node, by_period)))
