"""The numbers that a table's columns give: which to read, and reading them."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.history.specs import DAY, HOUR, LABELS, Value
from pyro_gsnn.graph.database import TIME, DatabaseTable, spaced

_ROWS_READ = 100_000  # enough to find a column's range and its common values
_TEXTS_READ = 5000  # the same for words, which cost more
_MOST_VALUES = 32  # categories, words or ids of one column; rarer ones have too few labels to learn from
_FEWEST_ROWS = 3  # a category or word that is rarer is closer to a name
_COMMON = 0.1  # a number that fills this share of a column may be a code, such as a status
_MOST_COMMON_NUMBERS = 3  # each becomes a feature in every window
_HEADROOM = 64  # later numbers may be this many times the fit's 99.9th percentile before sums clip them
_DATE_BOUND = 2.0**18  # days from 1970: seven centuries either way

_YEAR = round(365.2425 * DAY)
CALENDAR = {
    "hour of the day": (DAY, HOUR),
    "day of the week": (7 * DAY, DAY),
    "day of the year": (_YEAR, DAY),
}
"""Each part's period and unit."""
_FIRST_MONDAY = 4 * DAY  # of 1970


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, evenly spaced."""
    return rows[spaced(len(rows), most)]


def values_of(table: DatabaseTable, until: np.datetime64) -> dict[Value, int]:
    """What can be read from the rows known by ``until``, each with its rank within its column, from 0."""
    known = table.sample_known(until, _ROWS_READ)
    by_column = [list(_column_values(str(name), column)) for name, column in known.columns.items()]
    if table.name == LABELS:
        return {values[0]: 0 for values in by_column if values}
    if known.ids is not None and known.size <= _MOST_VALUES:  # so small a table is a list of categories
        by_column.append([Value(table.name, "id", str(each)) for each in sorted(known.ids)])
    return {value: rank for values in by_column for rank, value in enumerate(values)}


def _column_values(name: str, column: pd.Series) -> Iterator[Value]:
    present = column.dropna()
    if present.empty:
        return
    if pd.api.types.is_datetime64_any_dtype(column):
        yield Value(name, "date", bound=_DATE_BOUND)
    elif pd.api.types.is_numeric_dtype(column):
        yield from _number_values(name, present.to_numpy(np.float64))
    elif isinstance(column.dtype, pd.CategoricalDtype):
        counts = {str(category): count for category, count in present.value_counts().items()}
        yield from (Value(name, "category", category) for category in _commonest(counts))
    else:
        yield from _text_values(name, present.iloc[evenly(np.arange(len(present)), _TEXTS_READ)].astype(str))
    if len(present) < len(column):
        yield Value(name, "missing")


def _bound(numbers: np.ndarray) -> float:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return 2.0 ** math.ceil(math.log2(_HEADROOM * np.quantile(sizes, 0.999))) if sizes.size else 1.0


def _number_values(name: str, numbers: np.ndarray) -> Iterator[Value]:
    yield Value(name, "number", bound=_bound(numbers))
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) > 2:
        for at in np.argsort(-counts, kind="stable")[:_MOST_COMMON_NUMBERS]:
            if counts[at] >= max(_COMMON * len(numbers), _FEWEST_ROWS):
                yield Value(name, "equals", repr(float(distinct[at])).removesuffix(".0"))


def _commonest(counts: dict[str, int]) -> list[str]:
    """Ties go by the alphabet, so that the order of the rows doesn't matter."""
    frequent = [each for each, count in counts.items() if count >= _FEWEST_ROWS]
    return sorted(frequent, key=lambda each: (-counts[each], each))[:_MOST_VALUES]


def _text_values(name: str, texts: pd.Series) -> Iterator[Value]:
    yield Value(name, "length", bound=_bound(texts.str.len().to_numpy(np.float64)))
    counts = Counter(word for text in texts for word in set(re.findall(r"[^\W_]{2,}", text.lower())))
    # A word in most texts tells few of them apart, and one in under a hundredth is seldom met.
    informative = {word: count for word, count in counts.items() if 0.01 <= count / len(texts) <= 0.5}
    yield from (Value(name, "word", word) for word in _commonest(informative))


def read(table: DatabaseTable, value: Value, rows: np.ndarray) -> np.ndarray:
    """The value at these rows: a mask for a flag, else floats with NaN for none. Dates are days from 1970."""
    if value.reading == "id":
        return np.zeros(len(rows), bool) if table.ids is None else (table.ids == value.detail)[rows]
    column = table.columns[value.column]
    try:
        if len(rows) < len(column):
            return _read(column.take(rows), value)
        return _read(column, value)[rows]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{table.name}.{value.column} held {'dates' if value.reading == 'date' else 'numbers'} at the "
            f"fit, but no longer does ({error}). Give it the type that it had."
        ) from error


def _read(column: pd.Series, value: Value) -> np.ndarray:
    if value.reading == "missing":
        return column.isna().to_numpy()
    if value.reading == "category":
        categories = column.astype("category").cat
        matches = np.append(categories.categories.astype(str) == value.detail, False)
        return matches[categories.codes.to_numpy()]
    if value.reading == "date":
        dates = pd.to_datetime(column).to_numpy().astype(TIME)
        return np.where(np.isnat(dates), np.nan, dates.view(np.int64) / DAY)
    if value.reading in ("length", "word"):
        texts = pa.array(column.astype("string"), pa.large_string())
        if value.reading == "length":
            return pc.utf8_length(texts).to_numpy(zero_copy_only=False).astype(np.float64)
        pattern = rf"(^|[^\pL\pN]){value.detail}($|[^\pL\pN])"
        found = pc.match_substring_regex(texts, pattern, ignore_case=True)
        return found.fill_null(False).to_numpy(zero_copy_only=False)
    numbers = column.astype(np.float64).to_numpy()
    if value.reading == "equals":
        return numbers == float(value.detail)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def calendar_part(part: str, times: np.ndarray) -> np.ndarray:
    """One of ``CALENDAR``, from 0, for times in microseconds. Weeks start on Monday."""
    period, unit = CALENDAR[part]
    return (times - (_FIRST_MONDAY if period == 7 * DAY else 0)) % period // unit
