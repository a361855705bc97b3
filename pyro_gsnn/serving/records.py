"""The records of a request: JSON objects, or the rows of a DataFrame."""

import numbers
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.keys import JOINER, joined_id
from pyro_gsnn.data.tables.sources import as_column
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.data.tables.typed import is_absent, simplified
from pyro_gsnn.errors import InputError

_DEEPEST = 32  # levels; a request needs 4, and readers that recurse fail at a few hundred
_LARGEST_EXACT = 2**53  # Arrow makes text of a column that has a larger integer beside a float
_YEAR_FIRST = re.compile(r"\d{4}-")


def is_plain(cell: Any, column_type: str) -> bool:
    """Whether the cell means the same beside any other plain cells of its column."""
    if is_absent(cell):
        return True
    if column_type == "number":
        return type(cell) in (int, float) and abs(cell) <= _LARGEST_EXACT
    if column_type.startswith("date"):
        return isinstance(cell, str) and bool(_YEAR_FIRST.match(cell))
    return isinstance(cell, str)


def as_text(value: Any) -> str:
    """JSON has one type of number, so 7.0 is the id 7."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def spelling(node: str) -> str:
    """An accented letter can be written in two ways, which are one id."""
    return unicodedata.normalize("NFC", node)


@dataclass(frozen=True, eq=False)
class Record:
    """``place`` is where it stands in the request, such as nodes[3]; ``group`` is the key of its list."""

    fields: Mapping[str, Any]
    place: str
    group: str | None

    def get(self, *keys: str | None) -> Any:
        """The first of these fields that is filled in."""
        values = (self.fields.get(key) for key in keys if key)
        return next((value for value in values if not is_absent(value)), None)

    def fields_of(self, key: str) -> list[str]:
        """The key, or the parts of a composite one, if the record has them."""
        parts = [key] if key in self.fields else key.split(JOINER)
        return parts if all(part in self.fields for part in parts) else []

    def id(self, *keys: str | None) -> str:
        """The id under the first of these keys that has one. A composite key may come as its parts."""
        value, key = self.get(*keys), next(filter(None, keys))
        if len(parts := self.fields_of(key)) > 1:
            return joined_id([self.id(part) for part in parts])
        if value is None:
            raise InputError(
                f"{self.place} has no {key!r}. Add it; its keys are {listed(list(self.fields))}."
            )
        if not isinstance(value, str | numbers.Real) or isinstance(value, bool) or not as_text(value).strip():
            raise InputError(f"{self.place} has the {key!r} {value!r}. Give an id as text or a whole number.")
        return as_text(value)


def as_table(
    records: Sequence[Record], role: str, names: Sequence[str], more: Mapping[str, pa.Array] | None = None
) -> Table:
    """These fields of the records, and then ``more`` columns, for the readers of tables."""
    columns = {name: as_column(record.fields.get(name) for record in records) for name in names} | dict(
        more or {}
    )
    table = Table(role, "The request", lambda row: records[row].place, header=True)
    table.fill(map(simplified, columns.values())).name_columns(columns)
    return table


def _check_depth(given: Any, what: str) -> None:
    level: list[Any] = [[given]]
    for _ in range(_DEEPEST + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list | tuple)
        ]
    if level:
        raise InputError(f"{what} is nested more than {_DEEPEST} levels deep. Give a list of flat objects.")


def read_records(given: Any, what: str) -> Iterator[Record]:
    """From a list of records, or from such lists by name. ``what`` is "nodes" or "edges"."""
    _check_depth(given, what)
    for group, rows in given.items() if isinstance(given, Mapping) else [(None, given)]:
        place = what if group is None else f"{what}[{group!r}]"
        rows = rows.to_dict("records") if hasattr(rows, "iloc") else () if rows is None else rows
        if isinstance(rows, str) or not isinstance(rows, Sequence):
            raise InputError(f"{place} is of type {type(rows).__name__}; give a list of objects.")
        for at, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise InputError(f"{place}[{at}] is of type {type(row).__name__}; give an object with keys.")
            yield Record(row, f"{place}[{at}]", group)
