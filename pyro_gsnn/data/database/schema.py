"""A database's keys and times, as declared, inferred or stated in a schema.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TableSchema:
    """The roles of one table's columns.

    Attributes:
        key: the columns of the primary key; none if it has none.
        time: the column that says when a row became known.
        links: the table that each foreign key refers to, by its columns, in the order of that table's key.
    """

    key: tuple[str, ...] = ()
    time: str | None = None
    links: Mapping[tuple[str, ...], str] = field(default_factory=dict)


Schema = Mapping[str, TableSchema]


@dataclass(frozen=True, eq=False)
class OpenedDatabase:
    """The tables of any source, with a settled schema.

    Attributes:
        name: what to call the source. It holds no password.
        frames: every column of each table, in the source's own types.
        notes: sentences for the user, such as the evidence for an inferred key.
    """

    name: str
    frames: Mapping[str, "pd.DataFrame"]
    schema: Schema
    notes: tuple[str, ...] = ()
