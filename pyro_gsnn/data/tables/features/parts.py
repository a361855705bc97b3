"""From columns to features: choosing the blocks for a fit, and applying saved ones to later tables."""

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import is_blank, listed, matches, natural_order
from pyro_gsnn.data.tables.features.blocks import (
    SavedBlock,
    column_numbers,
    fit_values,
    indicators,
    sparse_columns,
)
from pyro_gsnn.data.tables.features.guesses import guess_kind
from pyro_gsnn.data.tables.features.items import ITEM_READERS, read_vectors
from pyro_gsnn.data.tables.features.numbers import unit_warnings
from pyro_gsnn.data.tables.features.scaling import apply_scaling, fit_scaling, is_sparse_by_nature
from pyro_gsnn.data.tables.files.matrices import Matrix
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import struct_fields
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features

_MOST_LISTED_ALONE = 12  # more columns of one type are described as a group
_FEWEST_TO_SUSPECT = 50  # fewer whole numbers can look like codes by chance
_FEWEST_TO_COMPARE = 10  # a share of fewer cells is mostly noise
_FEWEST_IN_SERIES = 16  # so many numbered columns, such as emb_0, emb_1, ..., are a block of their own
_SAMPLE = 1000  # cells; enough to see a column's form
_FAR = 4.5  # on the compressed scale; about six robust standard deviations
_UNITS = {"category": "categories", "tags": "tags", "text": "words", "indices": "indices"}
_METHODS = {"none": "as they are", "log": "on a log scale", "standard": "standardised"}


@dataclass(frozen=True, eq=False)
class Part:
    """A block's features, with a row for each row of its table (None stands for the feature array)."""

    block: SavedBlock
    table: Table | None
    matrix: Features


def _entry(column: Column, kind: str) -> dict[str, str]:
    return {"table": column.table.role, "name": column.name, "type": kind}


def _scaled(block: SavedBlock, columns: list[Column], values: Features, reading: Reading) -> Part:
    stored = values.data if sp.issparse(values) else values
    gaps, method = ~np.isfinite(stored), _METHODS[block["scaling"]["method"]]

    def report(title: str, what: str, missing: int) -> None:
        reading.columns.append((title, f"{what}, {method}" + (f"; {missing:,} missing" if missing else "")))

    if block["kind"] != "numbers":
        report(
            columns[0].title if columns else "the feature array", f"{values.shape[1]:,} numbers", gaps.sum()
        )
    elif len(columns) > _MOST_LISTED_ALONE:
        report(
            f"{columns[0].name} ... {columns[-1].title}", f"{len(columns):,} columns of numbers", gaps.sum()
        )
    else:
        for column, entry, missing in zip(columns, block["columns"], gaps.sum(axis=0), strict=True):
            report(column.title, "numbers" if entry["type"] == "number" else "dates", missing)
    if infinite := np.isinf(stored).sum():
        reading.warnings.append(f"{infinite:,} infinite feature value(s) are treated as missing.")
    return Part(block, columns[0].table if columns else None, apply_scaling(values, block["scaling"]))


def _leave_out(column: Column, reason: str, reading: Reading) -> None:
    reading.columns.append((column.title, f"left out: {reason}"))


def _fit_items(column: Column, kind: str, reading: Reading) -> Iterator[Part]:
    items = ITEM_READERS[kind](column)
    values = fit_values(items, kind)
    matrix, _ = indicators(items, values, len(column.values))
    if not values or matrix.nnz == matrix.shape[0] * matrix.shape[1]:
        reason = f"no {_UNITS[kind]} that some nodes share and others lack"
        _leave_out(column, "the same in every row" if len(column.text.unique()) == 1 else reason, reading)
        return
    reading.columns.append((column.title, f"{kind}: {len(values):,} {_UNITS[kind]}"))
    yield Part({"kind": kind, "columns": [_entry(column, kind)], "values": values}, column.table, matrix)


def _fit_numbers(
    numbers: dict[Column, np.ndarray], kinds: dict[Column, str], reading: Reading
) -> Iterator[Part]:
    sparse = sparse_columns(numbers)
    stems = {column: column.name.rstrip(string.digits) for column in numbers if column not in sparse}
    series = Counter(stems.values())
    groups: dict[tuple[bool, str], list[Column]] = {}
    for column, values in numbers.items():
        # A word that no node has keeps its place in a bag of words.
        if (values == values[0]).all() and not (column in sparse and len(sparse) > _MOST_LISTED_ALONE):
            _leave_out(column, "the same in every row", reading)
        else:
            stem = (
                stems[column]
                if series[stems.get(column, "")] >= _FEWEST_IN_SERIES and column in stems
                else ""
            )
            groups.setdefault((column in sparse, stem), []).append(column)
    for (is_sparse, _), columns in sorted(groups.items()):
        values = np.stack([numbers[column] for column in columns]).T
        entries = [_entry(column, kinds[column]) for column in columns]
        block = {"kind": "numbers", "columns": entries, "scaling": fit_scaling(values, is_sparse)}
        yield _scaled(block, columns, values, reading)


def fit_array(values: Features, column: Column | None, reading: Reading) -> Part:
    """The block of a column of vectors, or of the feature array."""
    block: SavedBlock = (
        {"kind": "vector", "columns": [_entry(column, "vector")]} if column else {"kind": "matrix"}
    )
    block |= {"length": values.shape[1], "scaling": fit_scaling(values, is_sparse_by_nature(values))}
    return _scaled(block, [column] if column else [], values, reading)


def _warn_if_all_differ(column: Column, values: np.ndarray, reading: Reading) -> None:
    whole = len(values) >= _FEWEST_TO_SUSPECT and values.min() >= 0 and (values == np.floor(values)).all()
    if whole and values.max() >= len(values) - 1 and len(np.unique(values)) == len(values):
        reading.warnings.append(
            f"Column {column.name!r} is used as a number, but looks like an id: every node has its own whole "
            f"number. If it is one, give --ignore-columns {column.spelling}."
        )


def _warn_of_units(column: Column, reading: Reading) -> None:
    cells = column.text.slice(0, _SAMPLE).unique()
    with_unit = matches(cells, r"-?\d+(?:[.,]\d+)* ?[\p{L}°][\p{L}/²³]{0,4}")
    if with_unit.sum() >= _FEWEST_TO_COMPARE and with_unit.mean() > 0.8:
        reading.warnings.append(
            f"Column {column.name!r} seems to hold numbers with a unit, such as "
            f"{listed(cells.filter(with_unit)[:1].to_pylist())}, but is not read as numbers. "
            "Take the unit out of the cells, or confirm the type with --column-types."
        )


def fit_columns(declared: dict[Column, str | None], reading: Reading) -> list[Part]:
    """The blocks of one table's columns, sorted by name so that the file's order doesn't matter."""
    parts: list[Part] = []
    numbers, kinds = {}, {}
    declared = {
        field: kind
        for column, kind in declared.items()
        for field in ([column] if kind else struct_fields(column))
    }
    for column in sorted(declared, key=lambda column: natural_order(column.key or column.name)):
        kind, values = declared[column], None
        if kind is None:
            guess = guess_kind(column)
            kind, values = guess.kind, guess.numbers
            if values is None and kind in ("id", "category", "text"):
                _warn_of_units(column, reading)
        if kind == "id":
            _leave_out(column, "looks like an id", reading)
            reading.warnings.append(
                f"Column {column.name!r} looks like an id: nearly every node has its own value, such as "
                f"{listed([column.cell(int(np.argmin(is_blank(column.text))))])}. It is not used as a "
                "feature. To use it, give it a type with --column-types; to copy it to the output, "
                "give --keep-columns."
            )
        elif kind == "nested":
            _leave_out(column, "nested", reading)
            reading.warnings.append(
                f"Column {column.name!r} has the type {column.values.type}, and is not used as a feature. "
                f"Spread it over columns, or read its words with --column-types {column.spelling}=text."
            )
        elif kind in ITEM_READERS:
            parts += _fit_items(column, kind, reading)
        elif kind == "vector":
            parts.append(fit_array(read_vectors(column), column, reading))
        else:
            if values is None and kind != "empty":
                values, kind = column_numbers(column, kind)
                reading.warnings += unit_warnings(column)
            if values is not None and np.isfinite(values).any():
                numbers[column], kinds[column] = values, kind
                if declared[column] is None and kind == "number":
                    _warn_if_all_differ(column, values, reading)
            else:
                _leave_out(column, "no values", reading)
    return [*_fit_numbers(numbers, kinds, reading), *parts]


def _found(names: list[str], table: Table) -> dict[str, Column]:
    """Those of the names that are columns of the table, or fields of its structs."""
    structs = (column for column in table.columns if pa.types.is_struct(column.values.type))
    fields = {field.name: field for struct in structs for field in struct_fields(struct)}
    return {name: column for name in names if (column := table.named(name) or fields.get(name))}


def saved_columns(entries: list[dict[str, str]], tables: list[Table]) -> list[Column]:
    """The columns that a fit read, in later tables."""
    role, names = entries[0]["table"], [entry["name"] for entry in entries]
    tables = sorted(tables, key=lambda table: table.role != role)
    for table in tables:
        if (found := _found(names, table)).keys() == set(names):
            return [found[name] for name in names]
    if not tables or tables[0].role != role:
        raise InputError(f"The model was fitted on {listed(names)}, from --{role}. Give that table too.")
    found = _found(names, tables[0])
    absent = [name for name in names if name not in found]
    raise InputError(
        f"{tables[0].source} lacks the column(s) {listed(absent)}, which the model was fitted on. "
        f"Add them, blank where unknown. {tables[0].choices()}"
    )


def _apply_items(block: SavedBlock, column: Column, reading: Reading) -> Part:
    kind, unit = block["kind"], _UNITS[block["kind"]]
    items = ITEM_READERS[kind](column)
    matrix, unseen = indicators(items, block["values"], len(column.values))
    reading.columns.append((column.title, f"{kind}: {len(block['values']):,} {unit}"))
    if unseen.any():
        alarming = unseen.mean() > 0.5 and kind != "text"
        (reading.warnings if alarming else reading.notes).append(
            f"Column {column.name!r}: {unseen.sum():,} of {len(unseen):,} {unit} are new to the model "
            f"and count for nothing, such as {items.values[int(np.argmax(unseen))].as_py()!r}."
        )
    return Part(block, column.table, matrix)


def _warn_of_shifts(part: Part, columns: list[Column], values: np.ndarray, reading: Reading) -> None:
    """Another unit or decimal mark would otherwise send every node to one class without a word."""
    if part.block["scaling"]["method"] != "standard":
        return
    for at, column in enumerate(columns):
        present = np.isfinite(values[:, at])
        far = abs(part.matrix[:, at][present]) > _FAR
        if not present.any() and at not in part.block["scaling"]["flagged"]:
            reading.warnings.append(f"Column {column.name!r} has no values; the fit's median stands in.")
        elif len(far) >= _FEWEST_TO_COMPARE and far.mean() > 0.6:
            example = column.cell(np.flatnonzero(present)[np.argmax(far)])
            reading.warnings.append(
                f"Column {column.name!r}: {far.mean():.0%} of the values, such as {listed([example])}, "
                "lie far from those of the fit, so the predictions may be wrong. "
                "Check its unit and --decimal, or fit again."
            )


def apply_block(
    block: SavedBlock,
    tables: list[Table],
    array: Matrix | None,
    declared: dict[Column, str | None],
    reading: Reading,
) -> Part:
    """The same features as in the fit, from later tables."""
    if block["kind"] == "matrix":
        if array is None or array.values.shape[1] != block["length"]:
            given = f"{array.source} has {array.values.shape[1]:,}" if array else "none was given"
            raise InputError(
                f"The model was fitted on an array of {block['length']:,} features, but {given}. "
                "Give --features an array of the same width."
            )
        return _scaled(block, [], array.values, reading)
    columns = saved_columns(block["columns"], tables)
    if block["kind"] in ITEM_READERS:
        return _apply_items(block, columns[0], reading)
    if block["kind"] == "vector":
        return _scaled(block, columns, read_vectors(columns[0], block["length"]), reading)
    numbers = []
    for column, entry in zip(columns, block["columns"], strict=True):
        # A later file may write its dates in another order.
        kind = "number" if entry["type"] == "number" else declared.get(column) or "date"
        numbers.append(column_numbers(column, kind, before=entry["type"])[0])
    values = np.stack(numbers).T
    part = _scaled(block, columns, values, reading)
    _warn_of_shifts(part, columns, values, reading)
    return part
