"""Times that a source holds in another type: numbers since 1970 or such as 20240131, and text."""

import pandas as pd

from pyro_gsnn.data.database.column_values import as_column
from pyro_gsnn.data.database.times import Times, read_times
from pyro_gsnn.data.tables.cells import is_missing, matches, plain
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN
from pyro_gsnn.errors import InputError

_LEAST_NUMBER = 1e7  # smaller numbers are amounts or times of day more often than years
_LAST_YEAR = 2100  # numbers that would be later times are something else
_CELLS_JUDGED = 1000  # enough to tell dates from other text


def as_times(table: str, values: pd.Series, declared: str | None = None) -> Times:
    """A column of ``table``, of numbers or text. ``declared`` is its type from ``--column-types``."""
    return read_times(as_column(values, f"The table {table!r}"), declared)


def numbers_as_times(values: pd.Series) -> pd.Series | None:
    """The times, if the numbers look like dates such as 20240131, or like counts since 1970."""
    if values.dtype.kind not in "if" or values.isna().all() or values.median() < _LEAST_NUMBER:
        return None
    try:
        times = pd.Series(as_times("", values).values)
    except InputError:
        return None
    return times if times.median().year <= _LAST_YEAR else None


def is_dates_as_text(values: pd.Series) -> bool:
    """Whether most of a column's text is dates, such as 31/01/2024 or 31 Jan 2024."""
    if not isinstance(values.dtype, pd.StringDtype):
        return False
    cells = plain(as_column(values.dropna().head(_CELLS_JUDGED), "").text)
    present = ~is_missing(cells)
    return bool(present.any() and matches(cells, DATE_PATTERN)[present].mean() > 0.5)
