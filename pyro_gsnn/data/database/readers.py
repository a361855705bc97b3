"""Picks the reader for a source. A file is known by its content, not by its name."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyro_gsnn.core.secrets import is_url, is_well_formed, without_secrets
from pyro_gsnn.data.database import folders
from pyro_gsnn.data.database.schema import Selection, SourceTables
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.signatures import database_format
from pyro_gsnn.errors import InputError

_SOURCES = (
    "Give a SQLite, DuckDB or xlsx file, a folder with a file for each table, "
    "or a URL such as postgresql://USER@HOST/NAME."
)
_ZIP_START = b"PK\x03\x04"


def _read_file(path: Path, selection: Selection, form: Format) -> SourceTables:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if database_format(start) == "SQLite":
        from pyro_gsnn.data.database.sql import read_sqlite

        return read_sqlite(path, selection)
    if database_format(start) == "DuckDB":
        from pyro_gsnn.data.database.sql_duckdb import read_duckdb

        return read_duckdb(path, selection)
    if start.startswith(_ZIP_START):
        return folders.read_sheets(path, selection, form)
    what = "empty" if not start else "not a database: it may be one table, a dump, packed or encrypted"
    raise InputError(f"{path} is {what}. {_SOURCES}")


def file_in(url: str) -> str | None:
    """The path in a URL of SQLite or DuckDB, whose drivers would create a file that is missing."""
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("sqlite", "duckdb"):
        return None
    return unquote(rest.partition("?")[0].partition("/")[2]).removeprefix("file:")


def _read(source: Any, selection: Selection, form: Format, label_files: Collection[Path]) -> SourceTables:
    if isinstance(source, Mapping):
        return folders.read_frames(source, selection)
    if hasattr(source, "render_as_string"):  # SQLAlchemy's URL
        source = source.render_as_string(hide_password=False)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The database is a {type(source).__name__}. {_SOURCES} Or give frames by name.")
    text = file = os.fspath(source)
    if is_url(text):
        if not is_well_formed(text):
            raise InputError(
                f"{without_secrets(text)} is not a URL with a clear user, password, host, port and name. "
                "Write an @ in a password or a parameter as %40."
            )
        if (named := file_in(text)) is None:
            from pyro_gsnn.data.database.sql import read_url

            return read_url(text, selection)
        file = named
    path = Path(os.path.expanduser(file))
    if not (file and os.path.exists(path)):
        raise InputError(f"The database {without_secrets(text)!r} doesn't exist. {_SOURCES}")
    if path.is_dir():
        return folders.read_folder(path, selection, form, label_files)
    return _read_file(path, selection, form)


def read_source(
    source: Any, selection: Selection, form: Format, label_files: Collection[Path]
) -> SourceTables:
    """The selected tables of any source that ``open_database`` takes, with the keys that it declares.

    Args:
        form: how the text files of a folder were saved.
        label_files: resolved paths of files in a folder that are not tables.
    """
    found = _read(source, selection, form, label_files)
    if not (found.frames or selection.named):
        raise InputError(
            f"{found.name!r} has no tables. Views are read only if --schema names them, "
            "and a server's tables only if they are in the user's default schema."
        )
    return found
