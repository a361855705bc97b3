"""Dates and times, as days since 1970."""

import numpy as np
import pandas as pd

from pyro_gsnn.data.tables.cells import coded, is_missing, plain, to_numpy
from pyro_gsnn.data.tables.table import Column

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:am|pm)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?"
DATE_PATTERN = rf"(?i:({_DAY})(?:[ t]+({_TIME}))?)"


def _days(cells: pd.Series, order: str) -> np.ndarray:
    """NaN for what is not a date in this order. Without a format, pandas would swap day and month."""
    parts = cells.str.upper().str.extract(f"^{DATE_PATTERN}$")
    day = parts[0].str.replace(r"([A-Z]{3})[A-Z]*", r"\1", regex=True).str.replace(r"\W+", " ", regex=True)
    first = "%m %d" if order == "date-mdy" else "%d %m"
    days = np.full(len(cells), np.nan)
    for form in ("%Y %m %d", f"{first} %Y", f"{first} %y", "%d %b %Y", "%d %b %y", "%b %d %Y"):
        days = np.fmin(days, _since_1970(day, form))
    return days + _since_1970("1970-01-01 " + parts[1].fillna("00:00"), "mixed")


def _since_1970(cells: pd.Series, form: str) -> np.ndarray:
    moments = pd.to_datetime(cells, format=form, errors="coerce", utc=True).dt.tz_localize(None).to_numpy()
    return (moments - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def cure_of(column: Column, before: str | None) -> str:
    """For a cell of another type. No flag changes the type that a fit chose ``before``."""
    verb = "fit with" if before else "give"
    return f"Correct or blank it, or {verb} --column-types {column.spelling}=category."


def read_dates(
    column: Column, kind: str, before: str | None = None, cure: str | None = None
) -> tuple[np.ndarray, str]:
    """The days, and the type that names their order. ``before`` settles an order that the cells don't."""
    codes, distinct = coded(plain(column.text))
    cells, present = pd.Series(to_numpy(distinct), dtype=object), ~is_missing(distinct)
    ordered = cells[cells.str.match(r"\d\d?[-/.]\d")]
    orders = [kind] if kind != "date" or ordered.empty else ["date-dmy", "date-mdy"]
    readings = {order: _days(cells, order) for order in orders}
    faults = {order: np.isnan(days) & present for order, days in readings.items()}
    best = min(orders, key=lambda order: (faults[order].sum(), order != before))
    if faults[best].any():
        column.refuse(
            faults[best][codes], f"is not a date like the others. {cure or cure_of(column, before)}"
        )
    if len(orders) == 2 and best != before and not any(fault.any() for fault in faults.values()):
        differ = (readings["date-dmy"] != readings["date-mdy"]) & present
        if differ.any() and not all("." in cell for cell in ordered):  # with points, the day comes first
            column.refuse(
                differ[codes],
                f"may have the day or the month first. Give --column-types {column.spelling}=date-dmy "
                f"or --column-types {column.spelling}=date-mdy.",
            )
    return readings[best][codes], best
