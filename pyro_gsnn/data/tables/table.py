"""A table in memory, whatever it came from, that can say where each of its cells is."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.cells import TEXT, listed, name_key, shown, to_numpy
from pyro_gsnn.errors import InputError


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values.cast(pa.float64()))
        missing = np.isnan(numbers)
        # pandas turns a column of whole numbers into floats as soon as one is missing.
        whole = (np.abs(numbers[~missing]) <= 2**53).all() and (numbers[~missing] % 1 == 0).all()
        numbers = np.where(missing, 0, numbers).astype(np.int64) if whole else to_numpy(values)
        values = pa.array(numbers, mask=missing)
    if pa.types.is_nested(values.type):
        return pa.array(["" if cell is None else str(cell) for cell in values.to_pylist()], TEXT)
    if pa.types.is_boolean(values.type):
        return pc.utf8_capitalize(values.cast(TEXT)).fill_null("")
    return values.cast(TEXT).fill_null("")


@dataclass(eq=False)
class Column:
    """Trimmed text without nulls, or the numbers, lists or structs of a typed source."""

    table: "Table"
    name: str
    values: pa.Array
    named: bool = True

    @cached_property
    def text(self) -> pa.Array:
        return self.values if self.values.type == TEXT else _as_text(self.values)

    @property
    def key(self) -> str:
        return name_key(self.name) if self.named else ""

    @property
    def spelling(self) -> str:
        """How a flag names this column."""
        if not self.named:
            return str(self.table.columns.index(self)) if self in self.table.columns else "none"
        return shlex.quote(self.name)

    @property
    def title(self) -> str:
        """How the reading names this column."""
        return f"{self.name} ({self.table.name or self.table.role})"

    def cell(self, row: int) -> str:
        return self.text[int(row)].as_py()

    def refuse(self, rows: np.ndarray | int, problem: str) -> NoReturn:
        """Stop at a row, or at the first of a mask's. ``problem`` follows the quoted value."""
        row = int(np.argmax(rows)) if np.ndim(rows) else int(rows)
        column = f"column {self.name!r}" if self.named else self.name
        raise InputError(f"{self.table.where(row)}, {column}: {shown(self.cell(row))} {problem}")


@dataclass(eq=False)
class Table:
    """Columns of one length.

    Attributes:
        role: edges, nodes, features or labels.
        source: the file, as messages name it.
        locate: where the source's nth record is, such as "line 7".
        header: whether the columns have names; None until that is decided.
        records: the source's record for each row; None while they are the same.
        index: a DataFrame's unnamed index.
        rearranged: the rows were regrouped or filtered, so that their numbers are no ids.
        padded: each column of decimals with the zeros that it was stored with, as older encodings read it.
        unterminated: the last line has no line end, so it may have been cut short.
        top: a hash of the first row of a text table, whether or not that is a header.
        sheet: the worksheet; ``sheets`` lists those that it was picked from by a guess.
        name: its kind of node or its relation, where a graph has several tables in this role.
    """

    role: str
    source: str
    locate: Callable[[int], str]
    columns: list[Column] = field(default_factory=list)
    header: bool | None = None
    records: np.ndarray | None = None
    separator: str | None = None
    decimal: str | None = None
    index: pa.Array | None = None
    rearranged: bool = False
    padded: dict[Column, pa.Array] = field(default_factory=dict)
    unterminated: bool = False
    top: str = ""
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    name: str = ""

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    def __bool__(self) -> bool:
        """A table without rows is still a table."""
        return True

    def fill(self, arrays: Iterable[pa.Array]) -> "Table":
        """Take these columns, as yet without names."""
        for at, values in enumerate(arrays):
            if pa.types.is_string(values.type) or values.type == TEXT:
                values = pc.utf8_trim_whitespace(values.cast(TEXT)).fill_null("")
            self.columns.append(Column(self, f"column {at}", values, named=False))
        return self

    def name_columns(self, names: Iterable[str]) -> None:
        seen: dict[str, int] = {}
        for at, (column, given) in enumerate(zip(self.columns, names, strict=True)):
            name = " ".join(given.split())
            seen[name] = seen.get(name, 0) + 1
            column.named = bool(name) and not name.startswith("Unnamed: ")
            column.name = name if seen[name] == 1 else f"{name} ({seen[name]})"
            if not column.named:
                column.name = f"column {at}"

    def keep_rows(self, keep: np.ndarray) -> None:
        rows = np.flatnonzero(keep)
        if len(rows) == len(self):
            return
        self.records = rows if self.records is None else self.records[rows]
        unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        for column in self.columns:
            column.values = column.values.slice(rows[0], len(rows)) if unbroken else column.values.take(rows)
            column.__dict__.pop("text", None)
        if self.index is not None:
            self.index = self.index.take(rows)

    def restore_padding(self) -> None:
        """Spell decimals as they were stored, which is how encodings before version 3 know them."""
        for column, values in self.padded.items():
            column.values = values

    def row(self, row: int) -> list[str]:
        return [column.cell(row) for column in self.columns]

    def place(self, row: int) -> str:
        return self.locate(int(row if self.records is None else self.records[row]))

    def where(self, row: int) -> str:
        return f"{self.source}, {self.place(row)}"

    def named(self, name: str) -> Column | None:
        """The column of this name; case, spaces and punctuation matter only between two that are alike."""
        if exact := self._by_name.get(name):
            return exact
        alike = self._by_key.get(name_key(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(column.key, []).append(column)
        return groups

    def find(self, spec: str) -> Column | None:
        """The column with this name or, failing that, at this position."""
        spec = spec.strip()
        if not (spec.isascii() and spec.removeprefix("-").isdigit() and len(spec) < 10):
            return self.named(spec)
        inside = -len(self.columns) <= int(spec) < len(self.columns)
        return self._by_name.get(spec) or (self.columns[int(spec)] if inside else None)

    def require(self, spec: str, flag: str) -> Column:
        if column := self.find(spec):
            return column
        raise InputError(f"{flag} is {spec!r}, but {self.source} has no such column. {self.choices()}")

    def choices(self) -> str:
        """A sentence that lists what a flag may name."""
        if self.header:
            return f"Its columns are {listed([column.name for column in self.columns])}."
        return (
            f"It was read without a header (see --header), so give a position from 0 to "
            f"{len(self.columns) - 1}, or -1 for the last."
        )
