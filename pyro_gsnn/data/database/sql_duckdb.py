"""Reads a DuckDB file through its own driver, as its SQLAlchemy dialect reports no primary keys."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy.engine.default import DefaultDialect

from pyro_gsnn.data.database.column_values import from_arrow_table
from pyro_gsnn.data.database.schema import Reference, Selection, SourceTables, Statement
from pyro_gsnn.errors import InputError

_TABLES = """
    SELECT table_name, table_type FROM information_schema.tables
    WHERE table_catalog = current_database() AND table_schema = current_schema()
"""
_KEYS = """
    SELECT constraint_type, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints()
    WHERE database_name = current_database() AND schema_name = current_schema() AND table_name = ?
"""


def _declared(connection: Any, table: str) -> Statement:
    key, links = None, {}
    for kind, columns, parent, referred in connection.execute(_KEYS, [table]).fetchall():
        if kind == "PRIMARY KEY":
            key = tuple(columns)
        elif kind == "FOREIGN KEY":
            links[tuple(columns)] = Reference(parent, tuple(referred))
    return Statement(key=key, links=links or None)


def _read_all(connection: Any, name: str, selection: Selection) -> SourceTables:
    quoted = DefaultDialect().identifier_preparer.quote_identifier
    frames, declared = {}, {}
    for table, kind in connection.execute(_TABLES).fetchall():
        if selection.names(table) if kind == "VIEW" else selection.includes(table):
            rows = pa.table(connection.sql(f"SELECT * FROM {quoted(table)}"))
            frames[table] = from_arrow_table(rows, f"The table {table!r}")
            declared[table] = _declared(connection, table)
    return SourceTables(name, frames, declared)


def read_duckdb(path: Path, selection: Selection) -> SourceTables:
    """The selected tables in the main schema of a DuckDB file, which is opened read-only."""
    try:
        import duckdb
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path} needs the driver duckdb, which is not installed. Run: pip install 'pyro-gsnn[duckdb]'"
        ) from error
    try:
        with duckdb.connect(str(path.resolve()), read_only=True) as connection:
            return _read_all(connection, path.stem, selection)
    except (duckdb.Error, OSError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path} cannot be read: {cause}. Close what is writing to it, or copy it again."
        ) from error
