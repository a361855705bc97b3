"""Reads the tables and declared keys of whatever SQLAlchemy reaches. It runs nothing but SELECT."""

import sqlite3
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from pyro_gsnn.core.secrets import scrubbed, without_secrets
from pyro_gsnn.data.database import column_values
from pyro_gsnn.data.database.schema import Reference, Selection, SourceTables, Statement
from pyro_gsnn.data.database.time_values import numbers_as_times
from pyro_gsnn.errors import InputError

_SECONDS_TO_CONNECT = "20"  # PostgreSQL's driver would wait two minutes for a host that doesn't answer
_EXTRAS = {"psycopg": "postgresql", "pymysql": "mysql"}
_USUAL_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_TRUTHS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}
_Reflected = Any  # SQLAlchemy's dict of one column's name and type


def _as_declared(values: pd.Series, declared: sa.types.TypeEngine[Any], is_typed: bool) -> pd.Series:
    """SQLite stores any value under any type, and has no booleans or times of its own."""
    is_text = isinstance(declared, sa.String | sa.Uuid | sa.LargeBinary | sa.JSON)
    if isinstance(values.dtype, pd.StringDtype) and not (is_text and is_typed):
        values = column_values.from_cells(column_values.as_column(values, "The database"))
    if isinstance(declared, sa.Boolean) and values.notna().any():
        truths = values.astype("string").str.lower().map(_TRUTHS)
        return truths.astype("boolean") if truths.count() == values.count() else values
    if isinstance(declared, sa.DateTime | sa.Date) and (times := numbers_as_times(values)) is not None:
        return times
    return values


def _selected(column: _Reflected, dialect: str) -> sa.ColumnElement[Any]:
    """Without its type, since SQLAlchemy's own conversions fail on a single odd cell."""
    plain: sa.ColumnElement[Any] = sa.column(sa.quoted_name(column["name"], quote=None))
    if dialect == "postgresql" and isinstance(column["type"], sa.DateTime | sa.Date):
        return sa.case((sa.func.isfinite(plain), plain))  # Python has no time for 'infinity'
    return plain


def _read_table(
    connection: sa.Connection, table: str, columns: list[_Reflected], is_typed: bool
) -> pd.DataFrame:
    selected = (_selected(column, connection.dialect.name) for column in columns)
    rows = connection.execute(sa.select(*selected).select_from(sa.table(table))).all()
    frame = {}
    for at, column in enumerate(columns):
        values = column_values.from_objects(row[at] for row in rows)
        frame[str(column["name"])] = _as_declared(values, column["type"], is_typed)
    return pd.DataFrame(frame)


def _declared(inspector: sa.Inspector, table: str) -> Statement:
    links = {}
    for key in inspector.get_foreign_keys(table):
        in_other_schema = key["referred_schema"] not in (None, inspector.default_schema_name)
        prefix = f"{key['referred_schema']}." if in_other_schema else ""
        reference = Reference(prefix + key["referred_table"], tuple(key["referred_columns"]))
        links[tuple(key["constrained_columns"])] = reference
    primary = tuple(inspector.get_pk_constraint(table)["constrained_columns"])
    return Statement(key=primary or None, links=links or None)


def _partitions(connection: sa.Connection) -> set[str]:
    """PostgreSQL lists the parts of a partitioned table beside it, which would double their rows."""
    if connection.dialect.name != "postgresql":
        return set()
    query = "SELECT relname FROM pg_catalog.pg_class WHERE relispartition AND pg_table_is_visible(oid)"
    return set(connection.scalars(sa.text(query)))


def _read_all(connection: sa.Connection, name: str, selection: Selection) -> SourceTables:
    inspector = sa.inspect(connection)
    partitions = _partitions(connection)
    tables = [table for table in inspector.get_table_names() if table not in partitions]
    tables = [table for table in tables if selection.includes(table)]
    views = inspector.get_view_names()
    if connection.dialect.name == "postgresql":
        views += inspector.get_materialized_view_names()
    views = [view for view in views if selection.names(view)]
    columns = {table: inspector.get_columns(table) for table in (*tables, *views)}
    declared = {table: _declared(inspector, table) for table in tables}
    # SQLite's import of CSV files makes every column TEXT, which then says nothing.
    is_typed = connection.dialect.name != "sqlite" or not all(
        isinstance(column["type"], sa.Text) for each in columns.values() for column in each
    )
    frames = {table: _read_table(connection, table, each, is_typed) for table, each in columns.items()}
    return SourceTables(name, frames, declared)


def _read(engine: sa.Engine, name: str, selection: Selection) -> SourceTables:
    # The warnings are about types and indexes that SQLAlchemy doesn't know, and that aren't needed.
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning), engine.connect() as connection:
        if engine.dialect.name == "postgresql":  # one snapshot, so that no link dangles
            connection.execution_options(postgresql_readonly=True, isolation_level="REPEATABLE READ")
        return _read_all(connection, name, selection)


def _cause(error: Exception) -> str:
    """The driver's own words, without SQLAlchemy's statement and link."""
    return " ".join(str(getattr(error, "orig", None) or error).split())


def read_sqlite(path: Path, selection: Selection) -> SourceTables:
    """The selected tables of a SQLite file, which is opened read-only."""
    address = f"{path.resolve().as_uri()}?mode=ro"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(address, uri=True)
        connection.text_factory = lambda cell: cell.decode(errors="backslashreplace")
        connection.execute("BEGIN")  # one snapshot, so that no link dangles
        return connection

    try:
        return _read(
            sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool), path.stem, selection
        )
    except sa.exc.SQLAlchemyError as error:
        raise InputError(
            f"{path} cannot be read: {_cause(error)}. Close what is writing to it, or copy it again."
        ) from error


def _engine(url: str) -> sa.Engine:
    parsed = sa.make_url(url)
    parsed = parsed.set(drivername=_USUAL_DRIVERS.get(parsed.drivername, parsed.drivername))
    if parsed.drivername.startswith("postgresql+psycopg") and "connect_timeout" not in parsed.query:
        parsed = parsed.update_query_dict({"connect_timeout": _SECONDS_TO_CONNECT})
    return sa.create_engine(parsed, poolclass=sa.NullPool)


def _problem(error: Exception, url: str) -> str:
    if isinstance(error, ModuleNotFoundError):
        driver = (error.name or "").partition(".")[0]
        package = f"'pyro-gsnn[{_EXTRAS[driver]}]'" if driver in _EXTRAS else driver
        return f"needs the driver {driver}, which is not installed. Run: pip install {package}"
    if isinstance(error, sa.exc.NoSuchModuleError):
        return (
            "is a kind of database that SQLAlchemy doesn't know. Check the spelling before ://, or install "
            "the package with its SQLAlchemy dialect."
        )
    return (
        f"cannot be read: {scrubbed(_cause(error), url).rstrip('.')}. Check the address, the password and "
        "the user's rights. A table that is null in --schema is not read."
    )


def read_url(url: str, selection: Selection) -> SourceTables:
    """The selected tables in the default schema of the server at a well-formed SQLAlchemy URL."""
    shown = without_secrets(url)
    try:
        name = shown.partition("?")[0].partition("://")[2].partition("/")[2] or "database"
        return _read(_engine(url), name, selection)
    except Exception as error:  # a driver may raise anything, and quote the password in it
        problem = _problem(error, url)
    # Raised out here, so that the driver's error is not kept as its context.
    raise InputError(f"{shown} {problem}")
