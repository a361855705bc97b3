"""From a request's rows to the fit's tables with those rows added."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.column_values import from_cells, from_objects
from pyro_gsnn.data.database.edge_tables import implied_frame
from pyro_gsnn.data.database.key_values import as_text, is_filled, key_text, matching_rows
from pyro_gsnn.data.database.opening import open_database
from pyro_gsnn.data.database.remembered import Remembered, remembered_in
from pyro_gsnn.data.database.schema import Schema
from pyro_gsnn.data.database.table_times import stated_type
from pyro_gsnn.data.database.times import read_times
from pyro_gsnn.data.tables.cells import listed, texts
from pyro_gsnn.data.tables.features.numbers import read_numbers
from pyro_gsnn.data.tables.keys import JOINER, reads_as_null
from pyro_gsnn.data.tables.typed import is_absent
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import NO_ROW
from pyro_gsnn.serving import records as json_records
from pyro_gsnn.serving.records import Record, as_table, is_plain, read_records

Frames = Mapping[str, pd.DataFrame]


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    """One column. Where the two types clash it is text, as it would be in a file with all the cells."""
    if new.isna().all() and old.dtype != object:
        new = pd.Series(None, new.index, old.dtype)
    elif old.isna().all():
        old = pd.Series(None, old.index, new.dtype)
    elif {old.dtype.kind, new.dtype.kind} == {"i", "f"}:
        old, new = old.astype("float64"), new.astype("float64")
    elif {old.dtype.kind, new.dtype.kind} == {"i", "b"}:  # SQLite has 1 where JSON has true
        new = new.astype(old.dtype) if new.isin([0, 1]).all() else new
    if old.dtype != new.dtype:
        old, new = as_text(old), as_text(new)
    return pd.concat([old, new], ignore_index=True)


@dataclass(frozen=True, eq=False)
class RowReader:
    """Reads rows as a fit with this ``encoding`` read those of ``frames``."""

    frames: Frames
    encoding: Mapping[str, Any]

    @cached_property
    def fitted(self) -> Remembered:
        return remembered_in(self.encoding)

    @cached_property
    def schema(self) -> Schema:
        return open_database(dict(self.frames), self.encoding["database"]["schema"], fitted=True).schema

    @property
    def implied(self) -> Sequence[str]:
        """The tables that no file gave: their rows are the values that other tables name."""
        return self.fitted.files["implied"] if self.fitted.files else ()

    def added(self, rows: Any) -> tuple[Frames, list[str]]:
        """The tables with these rows by table, and the ids of the new rows of the table to label."""
        records = self._by_table(rows)
        frames = dict(self.frames)
        for table, own in records.items():
            self._check_fields(table, own)
            columns = {
                name: _joined(old, self._cells(table, old, own)) for name, old in frames[table].items()
            }
            frames[table] = pd.DataFrame(columns)
        for table in self.implied:
            frames[table] = implied_frame(table, frames, self.encoding["database"]["schema"])
        for table, own in records.items():
            self._check_keys(table, frames, own)
        kind = self.fitted.options["label_kind"]
        key, new = self.schema[kind].key, frames[kind].iloc[len(self.frames[kind]) :]
        return frames, key_text(new, key).tolist() if key else []

    def _by_table(self, rows: Any) -> dict[str, list[Record]]:
        tables, found = [name for name in self.frames if name not in self.implied], defaultdict(list)
        for record in read_records(rows, "rows"):
            table = tables[0] if record.group is None and len(tables) == 1 else record.group
            if table not in tables:
                cause = "is under no table's name" if table is None else "is of no table that the model reads"
                raise InputError(
                    f'{record.place} {cause}. Give "rows" an object with lists under {listed(tables)}.'
                )
            found[table].append(record)
        return found

    def _check_fields(self, table: str, records: list[Record]) -> None:
        """A misspelt name must not pass for a missing value. Labels alone may be left out."""
        roles = self.schema[table]
        referred = [
            name for child in self.schema.values() for names in child.referred.values() for name in names
        ]
        needed = [*roles.key, *filter(None, [roles.time])]
        read = [
            name
            for name in self.frames[table]
            if name in (*roles.linking, *self.fitted.types[table], *referred)
        ]
        for record in records:
            if absent := [name for name in (*needed, *read) if not record.fields_of(name)]:
                raise InputError(
                    f"{record.place} lacks {listed(list(dict.fromkeys(absent)))}, which the model reads. Add "
                    f"each, as null where unknown; its keys are {listed(list(map(str, record.fields)))}."
                )
            for name in roles.key:
                record.id(name)

    def _cells(self, table: str, old: pd.Series, records: list[Record]) -> pd.Series:
        """The records' cells of one column, in the type of the ``old`` ones where they can have it."""
        name, roles = str(old.name), self.schema[table]
        kind = self.fitted.types[table].get(name, "")
        if name in (*roles.key, *roles.linking) and old.dtype.kind != "M":
            return self._ids(old, records)
        cells = [record.fields.get(name) for record in records]
        if old.dtype == object:
            return from_objects(cells)
        for record, cell in zip(records, cells, strict=True):
            if isinstance(cell, dict | list) and kind != "vector" and not kind.startswith(("text", "tags")):
                raise InputError(f"{record.place} has a {type(cell).__name__} as {name!r}. Give one value.")
        # Each record is read as it would be alone, so its way of writing a cell binds no other.
        is_time = old.dtype.kind == "M"
        if not (is_time or kind == "number"):
            if isinstance(old.dtype, pd.StringDtype):
                return pd.Series(
                    [None if is_absent(c) else json_records.as_text(c) for c in cells], dtype="string"
                )
            return from_cells(as_table(records, table, [name]).columns[0])
        together = not is_time and all(is_plain(cell, "number") for cell in cells)
        columns = [
            as_table(part, table, [name]).columns[0] for part in ([records] if together else zip(records))
        ]
        if not is_time:
            return pd.Series(
                np.concatenate([read_numbers(each, "Give a number or null.") for each in columns])
            )
        declared = stated_type(table, name, [*self.fitted.options["column_types"], *self.fitted.date_orders])
        before = kind or (self.fitted.files or {}).get("times", {}).get(table)
        times = np.concatenate([read_times(each, declared, before).values for each in columns])
        if name == roles.time and np.isnat(times).any():
            raise InputError(
                f"{records[np.isnat(times).argmax()].place} has no time in {name!r}, so it never counts. "
                "Write it as 2024-03-01 or 2024-03-01T14:30."
            )
        return pd.Series(times)

    def _ids(self, old: pd.Series, records: list[Record]) -> pd.Series:
        name = str(old.name)
        ids = [
            None if record.get(name, *name.split(JOINER)) is None else record.id(name) for record in records
        ]
        return pd.Series(ids, dtype="string") if old.dtype.kind == "O" else _typed(ids)

    def _check_keys(self, table: str, frames: Frames, records: list[Record]) -> None:
        roles, frame, count = self.schema[table], frames[table], len(records)
        new = frame.iloc[-count:]
        if roles.key and (repeated := frame.duplicated(list(roles.key)).to_numpy()[-count:]).any():
            at = repeated.argmax()
            raise InputError(
                f"{records[at].place} has the key {key_text(new, roles.key)[at]!r}, which another row of "
                f"{table!r} has. Leave out rows that the model knows, and give each new one its own key."
            )
        for link, parent in roles.links.items():
            referred = roles.referred.get(link, self.schema[parent].key)
            lost = is_filled(new, link) & (matching_rows(new, link, frames[parent], referred) == NO_ROW)
            for at in np.flatnonzero(lost):
                if not reads_as_null(texts([value := key_text(new, link)[at]]), True)[0]:
                    raise InputError(
                        f"{records[at].place} refers to {value!r}, which is no row of {parent!r}, in the "
                        "model or in the request. Add that row, correct the id, or give null."
                    )


def _typed(ids: list[str | None]) -> pd.Series:
    """As whole numbers if all are such, so that they sort as the table's own keys do."""
    records = [Record({"id": each}, "", None) for each in ids]
    return from_cells(as_table(records, "", ["id"]).columns[0])
