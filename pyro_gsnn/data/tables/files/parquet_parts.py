"""A folder of Parquet files as one table, as Spark, Dask, DuckDB and Arrow write it.

Rows are read through ``ParquetFile``: the scanner of ``pyarrow.dataset`` holds a whole row group in memory,
however small the batches, and knows nothing of a pandas index.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as dataset
import pyarrow.parquet as parquet

from pyro_gsnn.data.tables.cells import TEXT, listed
from pyro_gsnn.data.tables.files.folders import is_parquet, parts_in
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.data.tables.typed import UNNAMED_INDEX, from_arrow, range_index
from pyro_gsnn.errors import InputError

_DASK_INDEX = "__null_dask_index__"
_BUFFER_BYTES = 2**16  # a column's; without a buffer, a whole row group is read at once
_ROWS_A_BATCH = 2**20  # bounds the memory of a read


@contextmanager
def _reading(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path} cannot be read. Check the path and its permissions.") from error
    except (pa.ArrowException, OSError) as error:
        fault = f"is damaged, or not Parquet ({error})" if is_parquet(path) else "is not Parquet"
        raise InputError(f"{path} {fault}. Export it again as Parquet, or move it away.") from error


def _folder_columns(name: Path) -> dict[str, str | None]:
    """The cells that folders such as year=2020/ give a part. They are text, so that 007 stays 007."""
    keys = re.findall(r"([^/=]+)=[^/]*/", name.as_posix())
    partitioning = dataset.HivePartitioning(pa.schema((unquote(key), TEXT) for key in keys))
    return dataset.get_partition_keys(partitioning.parse(name.as_posix()))


def _as_stored(rows: pa.Table, file: parquet.ParquetFile, name: Path, first: int) -> pa.Table:
    """With the columns that lie outside the file's own: a pandas index, and folders such as year=2020/."""
    stored = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(rows.num_columns), key=lambda at: rows.column_names[at] not in stored)
    rows = rows.select(order)
    rows = rows.rename_columns([UNNAMED_INDEX if each == _DASK_INDEX else each for each in rows.column_names])
    title, index = range_index(file.schema_arrow)
    if index is not None and len(index) == file.metadata.num_rows:
        rows = rows.add_column(0, title, pa.array(index.start + index.step * (first + np.arange(len(rows)))))
    for key, value in _folder_columns(name).items():
        if key not in rows.column_names:
            rows = rows.append_column(key, pa.repeat(pa.scalar(value, TEXT), len(rows)))
    return rows.replace_schema_metadata()


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """Text, where the parts disagree on more than the width of a number."""
    plain = {each.value_type if pa.types.is_dictionary(each) else each for each in types}
    try:
        schemas = [pa.schema([("column", each)]) for each in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return TEXT


@dataclass(frozen=True)
class Piece:
    """Row groups of one file. They begin at the file's row ``first``, which is the table's row ``start``."""

    file: Path
    groups: list[int]
    first: int
    start: int


@dataclass(frozen=True)
class ParquetParts:
    """``files`` lie under ``folder``, and ``groups`` has the rows of each row group of each of them.

    ``index`` is the type of a frame's unnamed index, where every part has one. Only ``read`` reads it.
    ``rearranged``: the rows are not in the order of the frame that was saved.
    """

    source: str
    folder: Path
    files: list[Path]
    groups: list[list[int]]
    schema: pa.Schema
    index: pa.DataType | None
    rearranged: bool

    @classmethod
    def open(cls, path: Path) -> Self:
        """Reads the footers alone. One file is a table of one part."""
        folder, files = (path, parts_in(path)) if path.is_dir() else (path.parent, [Path(path.name)])
        if not files:
            raise InputError(f"{path} is a folder without Parquet files. Name a table, or a folder of parts.")
        if (path / "_delta_log").is_dir():
            raise InputError(
                f"{path} is a Delta Lake table, whose files also hold rows that were deleted or replaced. "
                "Export it as plain Parquet."
            )
        groups, schemas, ranges = [], {}, []
        for name in files:
            with _reading(folder / name) as file:
                groups.append([file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)])
                schemas[name] = _as_stored(file.schema_arrow.empty_table(), file, name, 0).schema
                ranges.append(range_index(file.schema_arrow)[1])
        filled = [name for name, sizes in zip(files, groups, strict=True) if sum(sizes)] or files[:1]
        names = [column for column in schemas[filled[0]].names if column != UNNAMED_INDEX]
        for name in filled:
            if odd := sorted(({*names} ^ {*schemas[name].names}) - {UNNAMED_INDEX}):
                raise InputError(
                    f"{folder / name} and {filled[0]} differ in the column(s) {listed(odd)}. "
                    "Give every part of a table the same columns."
                )
            if len({*schemas[name].names}) < len(schemas[name]):
                raise InputError(f"{folder / name} has two columns of one name. Rename one.")

        def type_of(column: str) -> pa.DataType:
            return _common_type([schemas[name].field(column).type for name in filled])

        indexed = all(UNNAMED_INDEX in schemas[name].names for name in filled)
        schema = pa.schema((column, type_of(column)) for column in names)
        index = type_of(UNNAMED_INDEX) if indexed else None
        # Arrow copies the whole frame's range into each part, where it no longer says which row is which.
        copied = {
            each for each, sizes in zip(ranges, groups, strict=True) if each and len(each) != sum(sizes)
        }
        rearranged = any(map(_folder_columns, files)) or bool(copied - {range(sum(map(sum, groups)))})
        return cls(str(path), folder.absolute(), files, groups, schema, index, rearranged)

    def __len__(self) -> int:
        return sum(map(sum, self.groups))

    def pieces(self, rows: int = _ROWS_A_BATCH) -> list[Piece]:
        """In the table's order. Each has at least this many rows, or ends its file."""
        pieces, start = [], 0
        for name, sizes in zip(self.files, self.groups, strict=True):
            first, taken, count = 0, list[int](), 0
            for at, size in enumerate(sizes):
                taken, count = [*taken, at], count + size
                if count >= rows or (count and at == len(sizes) - 1):
                    pieces.append(Piece(name, taken, first, start + first))
                    first, taken, count = first + count, [], 0
            start += first
        return pieces

    def batches(self, piece: Piece, rows: int = _ROWS_A_BATCH) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """Up to this many rows at a time, after their numbers in the whole table."""
        done = 0
        with _reading(self.folder / piece.file) as file:
            for batch in file.iter_batches(rows, piece.groups, use_threads=False):
                found = _as_stored(pa.table(batch), file, piece.file, piece.first + done)
                numbers = piece.start + done + np.arange(len(found))
                yield numbers, found.select(self.schema.names).cast(self.schema)
                done += len(found)

    def locate(self, number: int) -> str:
        """Where a row of the whole table is."""
        starts = np.cumsum([0, *map(sum, self.groups)])
        at = int(np.searchsorted(starts, number, side="right")) - 1
        return f"row {number - starts[at]} (from 0) of {self.files[at].as_posix()}"

    def table(self, role: str, numbers: np.ndarray, rows: pa.Table) -> Table:
        """Some rows, as a table whose messages point into the files."""
        table = from_arrow(rows, role, self.source)
        table.locate, table.records, table.rearranged = self.locate, numbers, self.rearranged
        return table

    def joined(self, role: str, batches: Sequence[tuple[np.ndarray, pa.Table]]) -> Table:
        """In the order of the whole table."""
        numbers, rows = zip((np.empty(0, np.int64), self.schema.empty_table()), *batches, strict=True)
        order = np.argsort(every := np.concatenate(numbers), kind="stable")
        return self.table(role, every[order], pa.concat_tables(rows).take(order))

    def rows(self) -> pa.Table:
        """All of them, with the types that the parts have in common."""
        batches = [rows for piece in self.pieces() for _, rows in self.batches(piece)]
        return pa.concat_tables([self.schema.empty_table(), *batches])

    def read(self, role: str) -> Table:
        """The whole table."""
        indexed = self.index is not None and role != "edges"
        schema = self.schema.append(pa.field(UNNAMED_INDEX, self.index)) if indexed else self.schema
        rows, numbers = replace(self, schema=schema).rows(), np.arange(len(self))
        # An index that starts again in each part, or only counts the rows, names no node.
        if indexed and (
            len(pc.unique(index := rows[UNNAMED_INDEX])) < len(rows)
            or index.equals(pa.chunked_array([numbers]))
        ):
            rows = rows.drop_columns(UNNAMED_INDEX)
        return self.table(role, numbers, rows)
