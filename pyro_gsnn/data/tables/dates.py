"""Dates and times, as days since 1970."""

import re
from datetime import UTC, datetime

import numpy as np

from pyro_gsnn.data.tables.cells import MISSING_WORDS, coded, plain
from pyro_gsnn.data.tables.table import Column

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(am|pm)? ?(?:z|utc|([-+])(\d\d):?(\d\d)?)?"
DATE_PATTERN = rf"(?i:({_DAY})(?:[ t]+{_TIME})?)"
_DATE = re.compile(DATE_PATTERN)


def _days(cell: str, day_first: bool) -> float:
    """NaN for what is not a date in this order."""
    if not (found := _DATE.fullmatch(cell)):
        return np.nan
    date, hours, minutes, seconds, half, sign, zone_hours, zone_minutes = found.groups()
    parts = [int(part) for part in re.findall(r"\d+", date)]
    if name := re.search("[a-z]{3}", date):
        (day, year), month = parts, _MONTHS.index(name[0]) + 1
    elif date[:4].isdigit():
        year, month, day = parts
    else:
        day, month, year = parts if day_first else (parts[1], parts[0], parts[2])
    if year < 100:
        year += 2000 if year < 69 else 1900
    hour = int(hours or 0) % 12 + 12 * (half == "pm") if half else int(hours or 0)
    zone = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    try:
        midnight = datetime(year, month, day, tzinfo=UTC).timestamp()
    except ValueError:
        return np.nan
    return (midnight + (hour * 60 + int(minutes or 0) - zone) * 60 + float(seconds or 0)) / 86_400


def read_dates(column: Column, kind: str, before: str | None = None) -> tuple[np.ndarray, str]:
    """The days, and the type that names their order. ``before`` settles an order that the cells don't."""
    codes, distinct = coded(plain(column.text))
    cells = [cell.lower() for cell in distinct.to_pylist()]
    present = np.array([cell not in MISSING_WORDS for cell in cells], bool)
    ordered = [cell for cell in cells if re.match(r"\d\d?[-/.]\d", cell)]
    orders = [kind] if kind != "date" or not ordered else ["date-dmy", "date-mdy"]
    readings = {order: np.array([_days(cell, order != "date-mdy") for cell in cells]) for order in orders}
    faults = {order: np.isnan(days) & present for order, days in readings.items()}
    best = min(orders, key=lambda order: (faults[order].sum(), order != before))
    if faults[best].any():
        column.refuse(
            faults[best][codes],
            f"is not a date like the others. Correct or blank it, "
            f"or give --column-types {column.spelling}=category.",
        )
    if len(orders) == 2 and best != before and not any(fault.any() for fault in faults.values()):
        differ = (readings["date-dmy"] != readings["date-mdy"]) & present
        if differ.any() and not all("." in cell for cell in ordered):  # with points, the day comes first
            column.refuse(
                differ[codes],
                f"may have the day or the month first. "
                f"Give --column-types {column.spelling}=date-dmy or =date-mdy.",
            )
    return readings[best][codes], best
