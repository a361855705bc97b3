"""Finds the few numbers that lie far from all the others: slips of the keyboard, or codes for "missing".

A long tail is not wild. The test is that of extreme-value spacings: the gap to the suspects is compared with
how the values just before it thin out, on a scale that is logarithmic far from the median. There even a
power law has an exponential tail, whose gaps have a known distribution.
"""

import math

import numpy as np

_FEWEST_VALUES = 15  # with fewer, nothing can be said of a tail
_FEW, _FEW_SHARE = 3, 0.02  # more values than both of these are a group of their own, which can be learnt
# The usual codes for "missing" are all nines; but 99 and 999 may well be prices.
_CODES = [-99, -999, *(sign * (10**digits - 1) for sign in (-1, 1) for digits in range(4, 10))]
_CODE_SHARE = 0.2  # such a code may be this common, and still mean nothing
_TAIL = 20  # values that show how the tail thins out
_CHANCE = 2e-4  # that an exponential tail leaves a gap which counts as wild
_LINEAR_DEVIATIONS = 8  # median deviations; a Normal's values all lie in the scale's linear part
_LEAST_GAP = 0.55  # on that scale: about three standard deviations, for tails that end abruptly


def are_wild(values: np.ndarray) -> np.ndarray:
    """A mask of the finite ``values`` (count,) that a gap, which no tail explains, parts from the rest."""
    wild = np.zeros(len(values), bool)
    if len(values) < _FEWEST_VALUES:
        return wild
    deviations = values - np.median(values)
    informative = (deviations != 0) & ~np.isin(values, _CODES)  # most amounts may be 0
    if not informative.any():
        return wild
    usual = np.median(np.abs(deviations[informative]))
    bent = np.arcsinh(deviations / (_LINEAR_DEVIATIONS * usual))
    for side in (1, -1):
        order = np.argsort(-side * values)
        count = _count_wild(side * bent[order], _most_wild(values[order]))
        wild[order[:count]] = True
    return wild


def _most_wild(values: np.ndarray) -> int:
    """How many of these values, which are sorted from the outermost, may be wild."""
    few = max(_FEW, int(min(_FEW_SHARE * len(values), math.sqrt(len(values)))))
    copies = int((values == values[0]).sum())
    is_code = values[0] in _CODES and copies <= _CODE_SHARE * len(values)
    return few + copies if is_code else few


def _count_wild(descending: np.ndarray, most: int) -> int:
    """The innermost gap decides, so that wild values can't hide one another."""
    gaps = -np.diff(descending[: most + 1])
    for count in np.flatnonzero(gaps > _LEAST_GAP)[::-1] + 1:
        if gaps[count - 1] > _longest_gap(descending[count:]):
            return int(count)
    return 0


def _longest_gap(descending: np.ndarray) -> float:
    """That the tail of these values could leave before one more."""
    tail = descending[: min(_TAIL, len(descending) // 2)]
    below = descending[descending < tail[-1]]
    threshold = below[0] if len(below) else tail[-1]
    excesses = tail[tail > threshold] - threshold
    if not len(excesses):
        return math.inf
    # One exponential draw exceeds r times the sum of m others with probability (1 + r) ** -m.
    return float(excesses.sum() * (_CHANCE ** (-1 / len(excesses)) - 1))
