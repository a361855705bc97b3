"""Infers a table's primary key, from the names of its columns and from which of them are unique."""

from collections.abc import Collection, Iterator

import pandas as pd

from pyro_gsnn.data.database import inference_names as names
from pyro_gsnn.data.database.schema import Columns

_MOST_KEY_COLUMNS = 3  # longer keys are rare, and enough columns are unique together by chance


def may_be_key(values: pd.Series) -> bool:
    """Whether the column holds whole numbers or text."""
    return isinstance(values.dtype, pd.Int64Dtype | pd.StringDtype)


def is_unique(frame: pd.DataFrame, columns: Columns) -> bool:
    """Whether these columns are filled in every row, and no two rows agree in them."""
    part = frame[list(columns)]
    return not (part.isna().any(axis=None) or part.duplicated().any())


def named_keys(table: str, frame: pd.DataFrame, tables: Collection[str]) -> Iterator[str]:
    """The columns whose names say that they identify the table's own rows, likeliest first."""
    others = [other for other in tables if other != table]
    serials = [column for column in frame if may_be_key(frame[column])]
    yield from (column for column in serials if names.is_id(column) and not names.subject(column))
    named = [column for column in serials if names.names_table(column, table)]
    yield from sorted(named, key=lambda column: (not names.is_id(column), not names.is_serial(column)))
    own = [column for column in serials if not any(names.names_table(column, other) for other in others)]
    own = [column for column in own if not names.ROLES & {*names.subject(column)}]
    yield from (column for column in own if names.hints_at_table(column, table))
    own = [column for column in own if not any(names.hints_at_table(column, other) for other in others)]
    yield from (column for column in own if column == frame.columns[0] and names.is_serial(column))


def leading_key(frame: pd.DataFrame) -> Columns:
    """The fewest leading columns that are unique together, if they may be a key; otherwise none."""
    for count in range(1, min(_MOST_KEY_COLUMNS, frame.shape[1]) + 1):
        columns = tuple(frame.columns[:count])
        last = frame[columns[-1]]
        if not (may_be_key(last) or (count > 1 and last.dtype.kind == "M")):
            break
        if is_unique(frame, columns):
            # A column of whole numbers that isn't named as an id is an amount, unique by chance.
            is_amount = last.dtype.kind == "i" and not any(map(names.is_serial, columns))
            return () if is_amount else columns
    return ()
