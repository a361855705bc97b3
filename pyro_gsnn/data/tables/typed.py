"""Sources whose columns have names and types: DataFrames, Arrow tables, Parquet, and JSON by id."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pyro_gsnn.data.tables.cells import TEXT, texts
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

UNNAMED_INDEX = "__index_level_0__"
"""The column in which pandas stores an index without a name."""
_WHOLE_DECIMAL = pa.decimal256(76, 0)  # the widest that Arrow has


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
    """Numbers, booleans, lists, structs and maps stay; everything else becomes text."""
    if pa.types.is_dictionary(values.type):
        # Arrow can't look up polars' string views, so they become plain text first.
        plain = TEXT if pa.types.is_string_view(values.type.value_type) else values.type.value_type
        values = values.cast(pa.dictionary(values.type.index_type, plain)).cast(plain)
    nested = is_list(values) or isinstance(values.type, pa.StructType | pa.MapType)
    if not (nested or is_number(values) or pa.types.is_boolean(values.type)):
        try:
            values = values.cast(TEXT)
        except pa.ArrowException:
            values = texts("" if value is None else str(value) for value in values.to_pylist())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _unpadded(values: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """Decimals as the numbers that they are, so that the id 7.00 is 7; None for any other type."""
    if is_list(values) and pa.types.is_decimal(values.type.value_type):
        return simplified(values.cast(pa.large_list(TEXT)).cast(pa.large_list(pa.float64())))
    if not pa.types.is_decimal(values.type):
        return None
    with suppress(pa.ArrowInvalid):  # some are not whole
        return simplified(values.cast(_WHOLE_DECIMAL)).fill_null("")
    return simplified(values.cast(TEXT).cast(pa.float64()))


def _named_table(role: str, source: str, names: Iterable[Any], arrays: Iterable[pa.Array]) -> Table:
    arrays = list(arrays)
    table = Table(role, source, lambda record: f"row {record} (from 0)", header=True)
    table.fill(map(simplified, arrays)).name_columns(map(str, names))
    for column, values in zip(table.columns, arrays, strict=True):
        if (numbers := _unpadded(values)) is not None:
            table.padded[column], column.values = column.values, numbers
    return table


def is_spark_vector(values: pa.Array) -> bool:
    """Whether ``values`` are dense or sparse vectors as Spark ML stores them."""
    names = {field.name for field in values.type} if pa.types.is_struct(values.type) else None
    return names == {"type", "size", "indices", "values"}


def struct_fields(column: Column) -> list[Column]:
    """The fields of a column of structs, at any depth, named like ``body.mass``; any other column itself."""
    if not pa.types.is_struct(column.values.type) or is_spark_vector(column.values):
        return [column]
    names = [f"{column.name}.{field.name}" for field in column.values.type]
    fields = _named_table("", "", names, column.values.flatten()).columns
    return [leaf for each in fields for leaf in struct_fields(Column(column.table, each.name, each.values))]


def range_index(schema: pa.Schema) -> tuple[str, range | None]:
    """The name and the numbers of a pandas index that ``schema`` holds as metadata, in place of a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
            return name, range(index["start"], index["stop"], index["step"])
    return UNNAMED_INDEX, None


def from_arrow(arrow: pa.Table, role: str, source: str) -> Table:
    """pandas stores a frame's index as the last columns; here a named one comes first, as in the frame."""
    stored = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    title, rows = range_index(arrow.schema)
    rearranged = rows is not None and len(rows) != len(arrow)
    if rows is not None and not rearranged and (title != UNNAMED_INDEX or rows != range(len(arrow))):
        arrow = arrow.add_column(0, title, pa.array(rows))
    pairs = sorted(
        zip(arrow.column_names, arrow.columns, strict=True), key=lambda pair: pair[0] not in stored
    )
    unnamed = [values for name, values in pairs if name == UNNAMED_INDEX]
    pairs = [pair for pair in pairs if not pair[0].startswith("__index_level_")]
    table = _named_table(role, source, (name for name, _ in pairs), (values for _, values in pairs))
    table.index = simplified(unnamed[0]) if unnamed else None
    table.rearranged = rearranged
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
