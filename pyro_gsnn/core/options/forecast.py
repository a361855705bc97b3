"""The grammar of ``--forecast``. An expression is only ever matched against it, never run."""

import re
from dataclasses import dataclass

from pyro_gsnn.errors import InputError

_NAME = r"""(?:"[^"]+"|'[^']+'|`[^`]+`|\w[\w -]*?)"""
_NAMES = rf"{_NAME}(?:\.{_NAME})*?"
_EXPRESSION = re.compile(
    rf"(?P<function>count|sum|mean|min|max) ?\( ?(?P<subject>{_NAMES})(?: via (?P<via>{_NAMES}))? ?\)"
    r"(?: ?(?P<comparison>==?|!=|<>|<=?|>=?) ?(?P<threshold>[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d\d?)?))?",
    re.IGNORECASE,
)
_SPELLINGS = {"=": "==", "<>": "!="}
_LONGEST = 300  # characters; far above real names, and it bounds the time that matching takes


@dataclass(frozen=True)
class Forecast:
    """A question about each node's rows within the horizon.

    Attributes:
        function: count, sum, mean, min or max.
        table: whose rows are taken.
        column: what is reduced; None for a count.
        via: the first links on the way from ``table`` to the nodes, where there are several ways.
        comparison: such as ``==``, which with ``threshold`` makes the answer yes or no; None for a number.
    """

    function: str
    table: str
    column: str | None
    via: tuple[str, ...]
    comparison: str | None
    threshold: float


def _names(text: str) -> tuple[str, ...]:
    """The parts between dots, without their quotes."""
    parts = re.findall(r"""(["'`])(.+?)\1|([^.]+)""", text)
    return tuple(quoted or bare.strip() for _, quoted, bare in parts)


def read_forecast(expression: str) -> Forecast:
    """The parts of an expression such as ``count(orders) == 0`` or ``sum(orders.amount)``."""
    text = " ".join(str(expression).split())
    found = _EXPRESSION.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        raise InputError(
            f"--forecast is {text[:_LONGEST]!r}. Write count(TABLE), or sum, mean, min or max of "
            "(TABLE.COLUMN), and perhaps one comparison with a number, as in 'count(orders) == 0'. "
            "Put a name with other marks than spaces and hyphens in double quotes."
        )
    function, names = found["function"].lower(), _names(found["subject"])
    counts = function == "count"
    if not counts and len(names) == 1:
        raise InputError(f"--forecast is {text!r}, but {function} needs a column: {function}(TABLE.COLUMN).")
    return Forecast(
        function,
        table=".".join(names if counts else names[:-1]),
        column=None if counts else names[-1],
        via=_names(found["via"] or ""),
        comparison=_SPELLINGS.get(found["comparison"], found["comparison"]),
        threshold=float(found["threshold"] or 0),
    )
