"""Infers which column says when a table's rows became known."""

import shlex
from dataclasses import dataclass

import pandas as pd

from pyro_gsnn.data.database import inference_names as names
from pyro_gsnn.data.database.schema import Schema
from pyro_gsnn.data.database.time_values import is_dates_as_text, numbers_as_times

_TIME_WORDS = {*names.words("date time timestamp datetime ts dt day at on utc epoch unix")}
_BIRTH = ("birth", "dob", "born", "bday", "dateofbirth")
_CREATION = (
    *("creat", "insert", "record", "added", "sign", "join", "regist", "enrol", "hire", "since", "open"),
    *("placed", "posted", "purchase", "occur", "event", "logged", "sent", "submit", "publish"),
)
_UPKEEP = ("updat", "modif", "edit", "chang", "last", "latest")
_PLANNED = ("expir", "due", "requir", "estimat", "expect", "schedul")
_OUTCOMES = (
    *("ship", "deliver", "clos", "finish", "cancel", "delet", "churn", "return", "refund", "paid", "approv"),
    *("complet", "resolv", "death", "died", "terminat", *_UPKEEP),
)
_AFTERWARDS = (*_PLANNED, *_OUTCOMES, "end", "until", "next", "renew")
_VERBS = {"payment": "paid", "sale": "sold"}  # where a table's own event doesn't begin as its name does
_SHARED_LETTERS = 4  # ship-ments and ship-ped
_FIRST_YEAR = 1985  # few logs of events that count seconds are older
_MOSTLY = 0.95  # a few rows may lack a time, or have a wrong one


@dataclass(frozen=True)
class TimeFinding:
    """A table's time column, if it has one. ``sentence`` is the evidence, or with ``is_doubt`` a question."""

    column: str | None
    sentence: str
    is_doubt: bool = False


def time_cure(table: str, columns: list[str]) -> str:
    """The flags from which to choose one."""
    return " or ".join(f"--time-column {shlex.quote(f'{table}={each}')}" for each in columns)


def _starts(column: str, beginnings: tuple[str, ...]) -> bool:
    return any(word.startswith(beginnings) for word in names.words(column))


def holds_times(values: pd.Series) -> bool:
    """Whether a column holds times. Numbers count only under a time's name: phone numbers are as large."""
    if values.isna().all():
        return False
    if values.dtype.kind == "M" or is_dates_as_text(values):
        return True
    found = names.words(str(values.name))
    if _TIME_WORDS & {*found} or found in (("created",), ("updated",)):
        return numbers_as_times(values) is not None
    # ``placed`` and ``joined`` are times, but ``received`` may be bytes, which would reach back to 1970.
    is_event = len(found) == 1 and (found[0].endswith("ed") or found[0] in ("signup", "sent", "start"))
    times = numbers_as_times(values) if is_event else None
    return times is not None and times.quantile(1 - _MOSTLY).year >= _FIRST_YEAR


def _names_own_event(table: str, column: str) -> bool:
    """As ``date`` does in any table, ``order_date`` in orders, and ``shipped_at`` in shipments."""
    rest = [word for word in names.words(column) if word not in _TIME_WORDS]
    if len(rest) != 1:
        return not rest or tuple(rest) == names.table_words(table)
    things = names.table_words(table)
    return any(rest[0].startswith((thing[:_SHARED_LETTERS], _VERBS.get(thing, thing))) for thing in things)


def _are_alike(frame: pd.DataFrame, columns: list[str]) -> bool:
    """Whether the columns are times on the same day in every row, as a date and its timestamp are."""
    if any(frame[column].dtype.kind != "M" for column in columns):
        return False
    days = [frame[column].dt.floor("D") for column in columns]
    return all(each.equals(days[0]) for each in days)


def _question(table: str, columns: list[str], why: str) -> TimeFinding:
    cure = time_cure(table, [*columns, "none"])
    return TimeFinding(None, f"When did a row of {table!r} become known? {why} Give {cure}.", is_doubt=True)


def _without_time(table: str, frame: pd.DataFrame, dates: list[str], schema: Schema) -> TimeFinding:
    """Rows that refer to others are likely to be events, which without a time would show the future."""
    is_parent = any(table in roles.links.values() for roles in schema.values())
    harmless = _BIRTH + _UPKEEP if is_parent else _BIRTH  # as a product's ``updated_at`` is
    filled = [each for each in dates if not _starts(each, harmless) and frame[each].notna().mean() >= _MOSTLY]
    if schema[table].links and filled:
        return _question(table, filled, f"By its name, {filled[0]!r} is set after the row was made.")
    sentence = (
        f"{table} has no time: by name, {', '.join(dates)} is a birthday or a later event, not when a row "
        f"became known. If it is, give {time_cure(table, dates[:1])}."
    )
    return TimeFinding(None, sentence)


def find_time(table: str, frame: pd.DataFrame, schema: Schema) -> TimeFinding | None:
    """The time column of one table, or a question; None if it has no dates. ``schema`` has the links."""
    dates = [column for column in frame if holds_times(frame[column])]
    if not dates:
        return None
    own = [column for column in dates if _names_own_event(table, column)]
    possible = [column for column in dates if column in own or not _starts(column, _BIRTH + _AFTERWARDS)]
    if not possible:
        return _without_time(table, frame, dates, schema)
    named = [column for column in possible if column in own or _starts(column, _CREATION)]
    likely = named or possible
    if len(likely) > 1:
        if not _are_alike(frame, likely):
            return _question(table, likely, f"It may be any of {', '.join(map(repr, likely))}.")
        likely = [max(likely, key=lambda column: (frame[column] - frame[column].dt.floor("D")).mean())]
    column = likely[0]
    if (filled := frame[column].notna().mean()) < _MOSTLY:
        why = f"{column!r} is blank in {1 - filled:.0%} of the rows, which would never be known."
        return _question(table, [column], why)
    if len(dates) == 1:
        reason = "it is the only column of dates"
    elif named:
        reason = f"of {', '.join(dates)}, its name says when a row was made"
    else:
        reason = f"of {', '.join(dates)}, the others are named as birthdays or later events"
    return TimeFinding(column, f"Inferred the time {table}.{column}: {reason}.")


def says_creation(table: str, column: str) -> bool:
    """Whether the column's name alone shows that it is when a row was made."""
    return _names_own_event(table, column) or _starts(column, _CREATION)


def is_set_afterwards(column: str, filled: float) -> bool:
    """Whether dates that follow their rows' times were written when they came, and not planned.

    Args:
        filled: the share of the rows that have one. An outcome is blank until it happens.
    """
    return not _starts(column, _PLANNED) and (_starts(column, _OUTCOMES) or filled < _MOSTLY)


def referred_to_early(
    table: str, column: str, child: str, share: float, schema: Schema
) -> TimeFinding | None:
    """What follows if ``share`` of the child's rows are older than their parent in ``table``."""
    if share <= 1 - _MOSTLY:
        return None
    why = f"{share:.0%} of the rows of {child!r} refer to one before its {column!r}."
    if schema[table].links:
        return _question(table, [column], why)
    return TimeFinding(None, f"{table} has no time: {why} To use that, give {time_cure(table, [column])}.")
