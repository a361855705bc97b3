"""Times that a source holds in another type: numbers since 1970 or such as 20240131, and text."""

import shlex

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.column_values import as_column
from pyro_gsnn.data.tables.cells import is_missing, matches, plain, shown
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN, read_dates
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import TIME

# Seconds since 1970 from 1973 to 2286. A unit is a thousandth of the one before, so no number fits two.
_FIRST_SECOND, _LAST_SECOND = 1e8, 1e10
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FIRST_DAY, _LAST_DAY = 1800_01_01, 2200_12_31  # as numbers; others of eight digits are seldom dates
_MILLISECONDS_A_DAY = 86_400_000
_CELLS_JUDGED = 1000  # enough to tell dates from other text


def numbers_as_times(values: pd.Series) -> pd.Series | None:
    """The times, if the numbers are all dates such as 20240131, or all times since 1970 in one unit."""
    present = values.dropna()
    if values.dtype.kind not in "if" or present.empty:
        return None
    if values.dtype.kind == "i" and present.between(_FIRST_DAY, _LAST_DAY).all():
        days = pd.to_datetime(values.astype("string"), format="%Y%m%d", errors="coerce")
        return days.astype(TIME) if days.count() == len(present) else None
    for unit, scale in _PER_SECOND.items():
        if present.between(_FIRST_SECOND * scale, _LAST_SECOND * scale).all():
            return pd.to_datetime(present, unit=unit).astype(TIME).reindex(values.index)
    return None


def is_dates_as_text(values: pd.Series) -> bool:
    """Whether most of a column's text is dates, such as 31/01/2024 or 31 Jan 2024."""
    if not isinstance(values.dtype, pd.StringDtype):
        return False
    cells = plain(as_column(values.dropna().head(_CELLS_JUDGED), "").text)
    present = ~is_missing(cells)
    return bool(present.any() and matches(cells, DATE_PATTERN)[present].mean() > 0.5)


def text_as_times(table: str, values: pd.Series, order: str) -> pd.Series:
    """Dates as people write them. ``order`` is date-dmy, date-mdy, or date to refuse where it is unclear."""
    days, _ = read_dates(as_column(values, f"The table {table!r}"), order)
    return pd.Series(np.round(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]").astype(TIME))


def as_times(table: str, values: pd.Series, order: str) -> pd.Series:
    """A table's time column as ``TIME``. ``order`` is as in ``text_as_times``."""
    if values.dtype.kind == "M":
        return values
    if values.isna().all():
        return pd.Series(pd.NaT, index=values.index, dtype=TIME)
    if is_dates_as_text(values):
        return text_as_times(table, values, order)
    if (times := numbers_as_times(values)) is not None:
        return times
    raise InputError(
        f"The time of {table!r} is to be its column {values.name!r}, but that holds values such as "
        f"{shown(str(values.dropna().iloc[0]))}, not dates or seconds since 1970. "
        f"Name another with --time-column {shlex.quote(table)}=COLUMN, or {shlex.quote(table)}=none."
    )
