"""Picks the reader for a file, by its content."""

import io
import re
import shlex
import zipfile
from pathlib import Path

from pyro_gsnn.data.tables import typed
from pyro_gsnn.data.tables.files.decoding import opening_text, read_bytes
from pyro_gsnn.data.tables.files.delimited import read_delimited
from pyro_gsnn.data.tables.files.folders import is_parquet, joined_text, parts_in
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.matrices import Matrix, read_matrix
from pyro_gsnn.data.tables.files.records import read_json
from pyro_gsnn.data.tables.files.signatures import database_format, graph_format, refuse_as_table
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_START = rb'(\[\s*)?\{\s*"'
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"ARROW1": "a Feather file",
    b"%PDF": "a PDF",
    b"\x80\x04\x95": "a pickle, which is never opened",
    b"\x80\x05\x95": "a pickle, which is never opened",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
}


def open_file(path: Path, role: str, form: Format) -> Table | Matrix:
    """The table of this ``role`` in the file or folder of parts at ``path``, saved as ``form`` says."""
    if not path.is_dir():
        return _read(read_bytes(path), path, role, form)
    names = parts_in(path)
    if not names or any(is_parquet(path / name) for name in names):
        from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts

        return ParquetParts.open(path).read(role)
    table = _read(joined_text(path, names), path, role, form)
    if isinstance(table, Table):
        locate = table.locate
        table.locate = lambda record: f"{locate(record)} of its parts together"
    return table


def _read(content: bytes, path: Path, role: str, form: Format) -> Table | Matrix:
    source = str(path)
    zipped = content.startswith(b"PK\x03\x04")
    if content.startswith(b"\x93NUMPY") or (
        zipped and zipfile.ZipFile(io.BytesIO(content)).namelist()[0].endswith(".npy")
    ):
        return read_matrix(content, source)
    if zipped:
        from pyro_gsnn.data.tables.files.workbook import read_workbook

        return read_workbook(content, role, source, form)
    if content.startswith(b"PAR1\x15"):
        return typed.read_parquet(content, role, source)
    # A Matrix Market file is also a list of edges, and JSON is mostly a table.
    if (graph := graph_format(path, content)) not in (None, "Matrix Market", "node-link JSON"):
        refuse_as_table(source, str(graph), role)
    if database_format(content):
        raise InputError(
            f"{source} is a {database_format(content)} database, not one table. "
            f"Give it as --database {shlex.quote(source)} --label-kind TABLE, or to read_database in Python."
        )
    for start, what in _NOT_TABLES.items():
        if content.startswith(start):
            raise InputError(f"{source} is {what}. Save the table as CSV, xlsx or Parquet.")
    if _JSON_SUFFIXES & set(map(str.lower, path.suffixes)) or re.match(_JSON_START, opening_text(content)):
        return read_json(content, role, source, form)
    return read_delimited(content, role, source, form)
