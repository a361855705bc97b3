"""Sources whose columns have names and types: DataFrames, Arrow tables, Parquet, and JSON by id."""

import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from pyro_gsnn.data.tables.cells import TEXT, texts
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError

UNNAMED_INDEX = "__index_level_0__"
"""The column in which pandas stores an index without a name."""


def as_arrow(values: Any) -> pa.Array:
    """A column from Python objects; one of mixed types becomes text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return texts("" if is_absent(value) else str(value) for value in values)


def is_absent(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_list(values: pa.Array) -> bool:
    return isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_number(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))


def simplified(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Numbers, booleans and lists stay; everything else becomes text."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if not (is_number(values) or is_list(values) or pa.types.is_boolean(values.type)):
        try:
            values = values.cast(TEXT)
        except pa.ArrowException:
            values = texts("" if value is None else str(value) for value in values.to_pylist())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _named_table(role: str, source: str, names: Iterable[Any], arrays: Iterable[pa.Array]) -> Table:
    table = Table(role, source, lambda record: f"row {record} (from 0)", header=True)
    table.fill(map(simplified, arrays)).name_columns(map(str, names))
    return table


def from_arrow(arrow: pa.Table, role: str, source: str) -> Table:
    """pandas stores a frame's index as the last columns; here a named one comes first, as in the frame."""
    stored = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    for index in stored:
        if isinstance(index, dict):
            rows, name = range(index["start"], index["stop"], index["step"]), index["name"]
            if len(rows) == len(arrow) and (name is not None or rows != range(len(arrow))):
                arrow = arrow.add_column(0, UNNAMED_INDEX if name is None else str(name), pa.array(rows))
    pairs = sorted(
        zip(arrow.column_names, arrow.columns, strict=True), key=lambda pair: pair[0] not in stored
    )
    unnamed = [values for name, values in pairs if name == UNNAMED_INDEX]
    pairs = [pair for pair in pairs if not pair[0].startswith("__index_level_")]
    table = _named_table(role, source, (name for name, _ in pairs), (values for _, values in pairs))
    table.index = simplified(unnamed[0]) if unnamed else None
    return table


def from_frame(frame: Any, role: str) -> Table:
    frame = frame.to_frame(frame.name or "label") if frame.ndim == 1 else frame
    if indexed := any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    arrays = (as_arrow(values) for _, values in frame.items())
    table = _named_table(role, f"the {role} DataFrame", frame.columns, arrays)
    if not indexed:
        table.index = simplified(as_arrow(frame.index.to_flat_index()))
    if list(frame.columns) == list(range(frame.shape[1])):  # pandas' stand-in for no names
        table.header = False
        table.name_columns([""] * frame.shape[1])
    return table


def read_parquet(content: bytes, role: str, source: str) -> Table:
    import pyarrow.parquet as parquet

    try:
        return from_arrow(parquet.ParquetFile(pa.BufferReader(content)).read(), role, source)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is truncated or damaged ({error}). Copy or export it again.") from error
