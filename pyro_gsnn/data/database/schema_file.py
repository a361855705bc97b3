"""A schema as JSON: ``{table: {"key": ..., "time": ..., "links": {column: table}}}``.

The columns of a composite link are joined by commas, and ``"countries(code)"`` names the columns that a link
refers to where they are not the key. Names are matched to the tables later, so they may hold such marks.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyro_gsnn.core.files import PathLike, write_text
from pyro_gsnn.data.database.schema import Columns, Reference, Schema, Statement, TableSchema
from pyro_gsnn.errors import InputError

SCHEMA_FILE = "schema.json"
_FORM = '{"key": column, list or null, "time": column or null, "links": {column: table}}'


def _entry(table: TableSchema) -> dict[str, Any]:
    links = {}
    for columns, parent in table.links.items():
        referred = table.referred.get(columns)
        links[", ".join(columns)] = f"{parent}({', '.join(referred)})" if referred else parent
    key = list(table.key) if len(table.key) > 1 else next(iter(table.key), None)
    return {"key": key, "time": table.time, "links": links}


def schema_as_json(schema: Schema) -> dict[str, Any]:
    """The schema as JSON data, which ``open_database`` takes back."""
    return {name: _entry(table) for name, table in schema.items()}


def write_schema(schema: Mapping[str, Any], path: PathLike) -> None:
    """Write a ``Schema``, or its JSON data, as a file to edit and to pass to ``--schema``."""
    data = {name: _entry(each) if isinstance(each, TableSchema) else each for name, each in schema.items()}
    write_text(path, json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} stands twice in one object")
    return dict(pairs)


def _load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"The schema {path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The schema {path} is not valid JSON in UTF-8: {error}. Correct it.") from error


def _names(value: Any) -> Columns | None:
    """Null, a name or a list of names as a tuple; None for anything else."""
    names = [] if value is None else [value] if isinstance(value, str) else value
    is_valid = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return tuple(names) if is_valid else None


def _statement(entry: Any, where: str) -> Statement:
    if not isinstance(entry, Mapping):
        raise InputError(f"{where} is {entry!r}. Write {_FORM}, or null to leave the table out.")
    if strangers := [name for name in entry if name not in ("key", "time", "links")]:
        raise InputError(f"{where} has the field {strangers[0]!r}. Write {_FORM}.")
    key, time, links = _names(entry.get("key")), _names(entry.get("time")), entry.get("links") or {}
    if key is None:
        raise InputError(f"{where} has the key {entry['key']!r}. Give a column, a list of them or null.")
    if time is None or len(time) > 1:
        raise InputError(f"{where} has the time {entry['time']!r}. Give one column or null.")
    if not isinstance(links, Mapping) or not all(_names(a) and isinstance(b, str) for a, b in links.items()):
        raise InputError(f'{where} has the links {links!r}. Write {{"column": "table"}}.')
    references = {_names(columns) or (): Reference(parent) for columns, parent in links.items()}
    return Statement(
        key=key if "key" in entry else None,
        time=time if "time" in entry else None,
        links=references if "links" in entry else None,
    )


def read_schema(given: PathLike | Mapping[str, Any]) -> dict[str, Statement | None]:
    """What a file, its JSON data or a ``Schema`` states of each table. None leaves the table out."""
    is_path = isinstance(given, str | os.PathLike)
    data = _load(Path(os.path.expanduser(given))) if isinstance(given, str | os.PathLike) else given
    source = f"the schema {given}" if is_path else "the schema"
    if not isinstance(data, Mapping):
        raise InputError(f"There is no object of tables in {source}. Write {{table: {_FORM}}}.")
    entries = {name: _entry(each) if isinstance(each, TableSchema) else each for name, each in data.items()}
    return {
        str(name): None if entry is None else _statement(entry, f"In {source}, the table {name!r}")
        for name, entry in entries.items()
    }


def fitted_schema(encoding: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The JSON data of the schema in a graph's encoding; None unless the graph came from a database."""
    if encoding is None or "database" not in encoding or encoding.get("timeline", {}).get("files"):
        return None
    return dict(encoding["database"]["schema"])
