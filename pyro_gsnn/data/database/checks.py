"""Checks a schema against the rows of its tables."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.key_values import is_filled, key_text
from pyro_gsnn.data.database.schema import Columns, OpenedDatabase, Schema
from pyro_gsnn.data.database.statements import Frames
from pyro_gsnn.data.tables.cells import shown
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import NO_ROW


def title(table: str, columns: Columns) -> str:
    """How messages name one or several columns of a table."""
    return f"{table}.{columns[0]}" if len(columns) == 1 else f"{table}.({', '.join(columns)})"


def _check_no_lists(table: str, frame: pd.DataFrame, columns: Columns) -> None:
    if any(frame[name].dtype == object for name in columns):
        raise InputError(
            f"{title(table, columns)} holds lists, so it cannot be a key. "
            "Make a table with a row for each item, or leave it out of the schema."
        )


def _check_unique(table: str, frame: pd.DataFrame, columns: Columns, use: str) -> None:
    _check_no_lists(table, frame, columns)
    filled = frame.loc[is_filled(frame, columns), list(columns)]
    if len(repeats := filled[filled.duplicated()]):
        raise InputError(
            f"{title(table, columns)} is {use}, but {shown(key_text(repeats, columns)[0])} is in several "
            "rows. Remove the repeats, or name other columns with --schema."
        )


def check_keys(frames: Frames, schema: Schema) -> None:
    """Refuse keys that are null or repeat, and links that don't fit what they refer to."""
    for table, roles in schema.items():
        if roles.key:
            _check_unique(table, frames[table], roles.key, "the key")
            if lacking := int((~is_filled(frames[table], roles.key)).sum()):
                raise InputError(
                    f"{title(table, roles.key)} is the key, but is null in {lacking:,} row(s). "
                    "Fill them in, or name another key with --schema."
                )
        for columns, parent in roles.links.items():
            _check_no_lists(table, frames[table], columns)
            referred = roles.referred.get(columns, schema[parent].key)
            if len(referred) != len(columns):
                has = f"whose key is {', '.join(referred)}" if referred else "which has no key"
                raise InputError(
                    f"{title(table, columns)} refers to {parent!r}, {has}. With --schema, give {parent!r} a "
                    f'key of {len(columns)} column(s), or name them in the link, as "{parent}(COLUMN)".'
                )
            if columns in roles.referred:
                _check_unique(parent, frames[parent], referred, f"what {title(table, columns)} refers to")


class LostLinks(NamedTuple):
    """Of one link's ``filled`` values, how many are ``lost``, as its parent lacks them; and one such."""

    lost: int
    filled: int
    example: str = ""

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Columns, parent_rows: np.ndarray) -> Self:
        filled = is_filled(frame, columns)
        lost = np.flatnonzero(filled & (parent_rows == NO_ROW))
        return cls(len(lost), int(filled.sum()), *key_text(frame.iloc[lost[:1]], columns))

    def sentence(self, table: str, columns: Columns, parent: str) -> str:
        return (
            f"{self.lost:,} of {self.filled:,} values of {title(table, columns)}, such as "
            f"{shown(self.example)}, name no row of {parent!r}, so those rows have no such link."
        )


def missing_parents(opened: OpenedDatabase, sampled: Collection[str]) -> Iterator[str]:
    """A sentence for each link that has values which its parent lacks. The ``sampled`` tables can't tell."""
    for table, roles in opened.schema.items():
        for columns, parent in roles.links.items():
            if table not in sampled and parent not in sampled:
                links = LostLinks.of(opened.frames[table], columns, opened.parent_rows(table, columns))
                if links.lost:
                    yield links.sentence(table, columns, parent)
