"""An opened database as columns that the readers of cells understand, and what the flags say of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.options.tables import COLUMN_TYPES, TableOptions
from pyro_gsnn.data.database.key_values import key_text
from pyro_gsnn.data.database.schema import OpenedDatabase
from pyro_gsnn.data.database.statements import find_name, require_table
from pyro_gsnn.data.database.times import EPOCH_TYPES
from pyro_gsnn.data.tables.roles import matching
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import as_arrow, simplified
from pyro_gsnn.errors import InputError

_TYPES = (*COLUMN_TYPES, *EPOCH_TYPES)


def as_table(name: str, frame: pd.DataFrame, key: Sequence[str]) -> Table:
    """Its messages name a row by the ``key``."""

    def locate(row: int) -> str:
        """The rows were sorted, so their numbers would mean nothing to the user."""
        return f"the row {key_text(frame.iloc[[row]], key)[0]!r}" if key else "one of its rows"

    arrays = []
    for _, cells in frame.items():
        values = as_arrow(cells)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        arrays.append(values if pa.types.is_timestamp(values.type) else simplified(values))
    table = Table(name, f"The table {name!r}", locate, header=True, name=name).fill(arrays)
    for column, title in zip(table.columns, frame.columns, strict=True):
        column.name = title
        column.named = True
    return table


@dataclass(frozen=True, eq=False)
class DatabaseSource:
    """An opened database, and what is asked about it.

    Attributes:
        kind: the table of the nodes to label.
        labels: the table of ``--labels``.
        implied: the tables that no file gave: their rows are the values that other tables name.
        aliases: other names by which flags may call a table, such as that of its file.
    """

    opened: OpenedDatabase
    kind: str
    labels: Table | None = None
    implied: Collection[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def tables(self) -> dict[str, Table]:
        schema = self.opened.schema
        return {name: as_table(name, frame, schema[name].key) for name, frame in self.opened.frames.items()}

    def columns(self, table: str, names: Sequence[str]) -> list[Column]:
        """The columns of one table that its schema names."""
        return [self.tables[table].require(name, "A column in the schema") for name in names]

    def table_name(self, name: str, flag: str) -> str:
        """The table that a flag means by ``name``."""
        name = name if name in self.opened.frames else self.aliases.get(name, name)
        if find_name(name, self.opened.unlinked):
            raise InputError(
                f"{flag} names the table {name!r}, but no links lead to it from {self.kind!r}. State them in "
                "--schema." + "".join(f"\n{warning}" for warning in self.opened.warnings)
            )
        return require_table(name, self.opened.frames, flag)


@dataclass(frozen=True)
class ColumnFlags:
    """The columns that ``--column-types``, ``--ignore-columns`` and ``--keep-columns`` name."""

    types: dict[Column, str]
    ignored: list[Column]
    kept: list[Column]


def _matching(tables: Sequence[Table], spec: str, flag: str, optional: bool) -> list[Column]:
    """As for any table, and TABLE.COLUMN picks one."""
    for table in tables:
        if spec.startswith(prefix := f"{table.name or table.role}."):
            tables, spec = [table], spec.removeprefix(prefix)
            break
    try:
        return matching(tables, spec, flag)
    except InputError:
        if optional:
            return []
        raise


def declared_types(
    tables: Sequence[Table], items: Sequence[str], optional: Collection[str]
) -> dict[Column, str]:
    """The type of each column that the items of ``--column-types`` name. The ``optional`` may name none."""
    types: dict[Column, str] = {}
    for item in items:
        spec, _, name = item.rpartition("=")
        if not spec or (name := name.strip().lower()) not in _TYPES:
            raise InputError(
                f"--column-types has {item!r}; write COLUMN=TYPE with one of {', '.join(_TYPES)}."
            )
        types |= dict.fromkeys(_matching(tables, spec, "--column-types", item in optional), name)
    return types


def column_flags(source: DatabaseSource, options: TableOptions, optional: Collection[str]) -> ColumnFlags:
    """Find the columns that the options name. Only the nodes' own, or the labels', can be kept.

    Args:
        optional: the items that a fit was given, whose columns later tables may lack.
    """
    own = [source.tables[source.kind], *filter(None, [source.labels])]
    tables = list(dict.fromkeys([*own, *source.tables.values()]))

    def named(specs: Sequence[str], among: Sequence[Table], flag: str) -> list[Column]:
        return [column for spec in specs for column in _matching(among, spec, flag, spec in optional)]

    return ColumnFlags(
        declared_types(tables, options.column_types, optional),
        named(options.ignore_columns, tables, "--ignore-columns"),
        named(options.keep_columns, own, "--keep-columns"),
    )
