"""A database's keys and times, as declared, inferred or stated in a schema.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.key_values import key_text, matching_rows

Columns = tuple[str, ...]


@dataclass(frozen=True)
class TableSchema:
    """The roles of one table's columns.

    Attributes:
        key: the columns of the primary key; none if it has none.
        time: the column that says when a row became known.
        links: the table that each foreign key refers to, by its columns, in the order of that table's key.
        referred: for a link to unique columns other than the parent's key, those columns.
    """

    key: Columns = ()
    time: str | None = None
    links: Mapping[Columns, str] = field(default_factory=dict)
    referred: Mapping[Columns, Columns] = field(default_factory=dict)

    @property
    def linking(self) -> Columns:
        """Every column that is part of a foreign key."""
        return tuple(dict.fromkeys(name for columns in self.links for name in columns))


Schema = Mapping[str, TableSchema]


@dataclass(frozen=True)
class Reference:
    """What a foreign key refers to: the ``columns`` of ``table``, or its key if there are none."""

    table: str
    columns: Columns = ()


@dataclass(frozen=True)
class Statement:
    """What a database declares, or a user states, of one table. None leaves that part open.

    Attributes:
        key: the columns of the primary key.
        time: the time column, as a tuple of one; an empty tuple says that there is none.
        links: what each foreign key refers to, by its columns.
    """

    key: Columns | None = None
    time: Columns | None = None
    links: Mapping[Columns, Reference] | None = None


@dataclass(frozen=True)
class Selection:
    """Which tables to read, by their case-folded names.

    Attributes:
        named: those that a schema has an entry for. Views are read only if they are among them.
        left_out: those whose entry is null.
        only_named: whether tables without an entry are left out too.
    """

    named: frozenset[str]
    left_out: frozenset[str]
    only_named: bool

    @classmethod
    def of(cls, entries: Mapping[str, Statement | None], only_named: bool) -> "Selection":
        """The selection that a schema's entries make."""
        named = frozenset(name.casefold() for name, entry in entries.items() if entry is not None)
        return cls(named, frozenset(map(str.casefold, entries)) - named, only_named)

    def names(self, table: str) -> bool:
        return table.casefold() in self.named

    def includes(self, table: str) -> bool:
        return self.names(table) or not (self.only_named or table.casefold() in self.left_out)


@dataclass(frozen=True, eq=False)
class SourceTables:
    """What a reader found in a source: its tables, the keys that it declares, and sentences for the user.

    Attributes:
        sampled: the tables whose frames are only a sample of their rows.
    """

    name: str
    frames: dict[str, pd.DataFrame]
    declared: Mapping[str, Statement] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    sampled: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class OpenedDatabase:
    """The tables of any source, with a settled schema.

    Attributes:
        name: what to call the source. It holds no password.
        frames: every column of each table. Whatever the source, a column is ``Int64``, ``float64``,
            ``boolean``, ``string``, ``TIME`` or lists, and the rows are sorted by their key or their values.
        notes: sentences for the user, such as the evidence for an inferred key.
        warnings: sentences on what may spoil a result, such as links to rows that are missing.
        unlinked: the tables that were left out, since no links join them to the one to label.
        date_orders: items such as ``orders.placed=date-dmy``, for the dates that were text.
    """

    name: str
    frames: Mapping[str, pd.DataFrame]
    schema: Schema
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unlinked: tuple[str, ...] = ()
    date_orders: tuple[str, ...] = ()

    def ids(self, table: str) -> np.ndarray | None:
        """(rows,) the primary key as text, with the parts of a composite one joined; None without a key."""
        key = self.schema[table].key
        return key_text(self.frames[table], key) if key else None

    def parent_rows(self, table: str, link: Columns) -> np.ndarray:
        """(rows,) the parent's row for the foreign key with the columns ``link``, or ``NO_ROW``."""
        parent = self.schema[table].links[link]
        referred = self.schema[table].referred.get(link, self.schema[parent].key)
        return matching_rows(self.frames[table], link, self.frames[parent], referred)
