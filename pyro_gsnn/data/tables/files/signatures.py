"""How the formats that hold a whole graph are told from each other, and from tables."""

import re
import shlex
from pathlib import Path
from typing import NoReturn

from pyro_gsnn.data.tables.files.decoding import opening_text
from pyro_gsnn.errors import InputError

_STARTS = {
    "GraphML": rb"(?s)(?=<).*<graphml\b",
    "GEXF": rb"(?s)(?=<).*<gexf\b",
    "GML": rb"(?:#.*+|\s|(?:Creator|Version)\s.*+)*+graph\s*\[",
    "Pajek": rb"(?i)(?:%.*+|\s)*+\*(?:network|vertices)\b",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "Matrix Market": rb"%%MatrixMarket",
    "node-link JSON": rb"\{",
}


def graph_format(path: Path, content: bytes) -> str | None:
    """Only its name tells an adjacency list from edges with weights."""
    if ".adjlist" in map(str.lower, path.suffixes):
        return "adjacency list"
    start = opening_text(content).replace(b"\r", b"\n")
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start)), None)


def refuse_as_table(source: str, name: str, role: str) -> NoReturn:
    raise InputError(
        f"{source} holds a whole graph ({name}), not a table of {role}. "
        f"Give it as --graph {shlex.quote(source)}, or to read_graph in Python."
    )


def database_format(start: bytes) -> str | None:
    """SQLite or DuckDB, if a file that has these first 16 bytes is such a database."""
    if start.startswith(b"SQLite format 3\0"):
        return "SQLite"
    # Its mark follows a checksum, and the zeros of a small version number tell it from text.
    return "DuckDB" if start[8:12] == b"DUCK" and b"\0" in start[12:16] else None
