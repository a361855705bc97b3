"""Checks a schema against the rows of its tables."""

from collections.abc import Iterator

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


def missing_parents(opened: OpenedDatabase) -> Iterator[str]:
    """A sentence for each link that has values which its parent lacks."""
    for table, roles in opened.schema.items():
        frame = opened.frames[table]
        for columns, parent in roles.links.items():
            filled = is_filled(frame, columns)
            lost = filled & (opened.parent_rows(table, columns) == NO_ROW)
            if lost.any():
                yield (
                    f"{lost.sum():,} of {filled.sum():,} values of {title(table, columns)}, such as "
                    f"{shown(key_text(frame[lost].head(1), columns)[0])}, name no row of {parent!r}, "
                    "so those rows have no such link."
                )
