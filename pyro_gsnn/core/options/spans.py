"""Spans of time as users write them: 28d, 2.25h, 4w or 0."""

import re
from datetime import timedelta
from typing import Any

from pyro_gsnn.errors import InputError

_UNITS = {
    timedelta(weeks=1): ("w", "week", "weeks"),
    timedelta(days=1): ("d", "day", "days"),
    timedelta(hours=1): ("h", "hr", "hour", "hours"),
    timedelta(minutes=1): ("min", "minute", "minutes"),
    timedelta(seconds=1): ("s", "sec", "second", "seconds"),
}
_LENGTHS = {word: length for length, words in _UNITS.items() for word in words}
_SPAN = re.compile(r"(\d{1,12}(?:\.\d*)?|\.\d+) *([a-z]*)")
_LONGEST = timedelta(days=36_525)  # a century; anything longer is a slip of the unit


def _plain(given: Any) -> Any:
    """numpy's timedelta as Python's, without importing numpy; anything else as it is."""
    is_numpy = getattr(getattr(given, "dtype", None), "kind", "") == "m"
    return given.astype("timedelta64[us]").item() if is_numpy else given


def read_span(given: Any, flag: str) -> timedelta:
    """The span in text such as "28d", or in a timedelta of Python, pandas or numpy.

    Args:
        flag: the option that gave it, for messages.
    """
    given = _plain(given)
    text = f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given)
    found = _SPAN.fullmatch(text.strip().lower())
    if found and not found[2] and float(found[1]) == 0:
        return timedelta(0)
    if found and re.fullmatch(r"m|mo|months?|y|yr|years?", found[2]):
        raise InputError(
            f"{flag} is {text!r}, but months and years have no fixed length. "
            "Write days, such as 30d or 365d; for minutes write min."
        )
    if not found or found[2] not in _LENGTHS:
        raise InputError(
            f"{flag} is {text!r}. Write a number that isn't negative and one of the units w, d, h, min "
            "and s, such as 28d or 2.25h."
        )
    count, unit = float(found[1]), _LENGTHS[found[2]]
    if count > _LONGEST / unit:
        raise InputError(f"{flag} is {text!r}, which is over 100 years. Check its unit.")
    return count * unit


def _in_best_unit(span: timedelta) -> tuple[str, tuple[str, ...]]:
    """The count and the unit's names, in the longest unit below a week that needs two decimals at most."""
    lengths = list(_UNITS)[1:]
    length = next((each for each in lengths if span >= each and not (span * 100) % each), lengths[-1])
    return f"{span / length:f}".rstrip("0").rstrip("."), _UNITS[length]


def span_text(span: timedelta) -> str:
    """As ``read_span`` takes it, such as "28d"."""
    count, names = _in_best_unit(span)
    return count + names[0]


def span_words(span: Any) -> str:
    """A timedelta of Python or numpy as a sentence has it, such as "28 days"."""
    count, names = _in_best_unit(_plain(span))
    return f"{count} {names[-2] if count == '1' else names[-1]}"
