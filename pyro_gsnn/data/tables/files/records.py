"""JSON as a table: a record on each line, a list of records, or one object from id to features or label."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NoReturn

import pyarrow as pa

from pyro_gsnn.data.tables.cells import shown, texts
from pyro_gsnn.data.tables.files.decoding import as_utf8
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.signatures import refuse_as_table
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.data.tables.typed import as_arrow, from_arrow
from pyro_gsnn.errors import InputError

_NEXT = re.compile(r"\S")
_RECORDS = 'Write an object for each row, such as {"source": "a", "target": "b"}, one a line or in a list.'
_FEATURES = 'Features go from id to feature indices or a vector: {"a": [0, 7], "b": [3]}.'


def refuse_json(error: json.JSONDecodeError, source: str) -> NoReturn:
    cut = error.pos >= len(error.doc.rstrip()) or "Unterminated" in error.msg
    raise InputError(
        f"{source}, line {error.lineno}, character {error.colno}: not valid JSON ({error.msg}) at "
        f"{shown(error.doc[max(error.pos - 10, 0) : error.pos + 20])}. "
        + ("The file looks truncated: copy it again." if cut else "Correct it there, or export it again.")
    ) from error


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line. An object is a tuple of pairs, so that a repeated key is seen."""
    decoder, line, start, end = json.JSONDecoder(object_pairs_hook=tuple), 1, 0, 0
    while found := _NEXT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _fields(pairs: Iterable[tuple[Any, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of an object within an object are named like ``address.city``."""
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _from_records(records: Iterable[tuple[int, Any]], unit: str, role: str, source: str) -> Table:
    columns: dict[str, list[Any]] = defaultdict(list)
    places: list[int] = []
    for place, record in records:
        if not isinstance(record, tuple):
            raise InputError(
                f"{source}, {unit} {place}: {shown(json.dumps(record))} is no object. {_RECORDS}"
            )
        for name, value in _fields(record):
            if len(cells := columns[name]) > len(places):
                raise InputError(f"{source}, {unit} {place}: the key {shown(name)} repeats. Keep one.")
            cells += [None] * (len(places) - len(cells)) + [value]
        places.append(place)
    arrays = {name: as_arrow(cells + [None] * (len(places) - len(cells))) for name, cells in columns.items()}
    table = from_arrow(pa.table(arrays), role, source)
    table.locate = lambda record: f"{unit} {places[record]}"
    return table


def _numbers(node: str, items: Any, source: str) -> list[float] | None:
    for item in items if isinstance(items, list) else [] if items is None else [[items]]:
        if type(item) not in (int, float):
            held = json.dumps(item if isinstance(items, list) else items)
            raise InputError(
                f"{source}, id {shown(node)}: {shown(held)} is not a number in a list. {_FEATURES}"
            )
    return items and list(map(float, items))


def _by_id(pairs: tuple[tuple[str, Any], ...], role: str, source: str) -> Table:
    ids = [node.encode(errors="replace").decode() for node, _ in pairs]
    if role == "features":
        values = pa.array([_numbers(*pair, source) for pair in pairs], pa.large_list(pa.float64()))
    else:
        values = as_arrow([label for _, label in pairs])
    table = from_arrow(pa.table({"id": texts(ids), role: values}), role, source)
    table.locate = lambda record: f"entry {record + 1} (id {shown(ids[record])})"
    table.separator = "json"
    return table


def _read(text: str, role: str, source: str) -> Table:
    documents = _documents(text)
    first: tuple[int, Any] = next(documents, (1, []))
    second = next(documents, None)
    if second:
        return _from_records(chain([first, second], documents), "line", role, source)
    if isinstance(whole := first[1], list):
        return _from_records(enumerate(whole, 1), "entry", role, source)
    if isinstance(whole, tuple):
        if "nodes" in (keys := dict(whole)) and keys.keys() & {"edges", "links"}:
            refuse_as_table(source, "node-link JSON", role)
        nested = [isinstance(value, tuple) for _, value in whole]
        if role == "features" or (role == "labels" and not any(nested)):
            return _by_id(whole, role, source)
        if all(isinstance(value, tuple | list) for _, value in whole):
            raise InputError(f"{source} holds one object, not rows of {role}. {_RECORDS}")
    return _from_records([first], "line", role, source)


def read_json(content: bytes, role: str, source: str, form: Format) -> Table:
    notes: list[str] = []
    try:
        table = _read(as_utf8(content, source, form, notes).decode(), role, source)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        refuse_json(error, source)
    except (RecursionError, OverflowError, ValueError) as error:
        raise InputError(f"{source} holds JSON that is no table ({error}). {_RECORDS}") from error
    table.notes += notes
    return table
