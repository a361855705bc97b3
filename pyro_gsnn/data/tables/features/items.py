"""Cells that hold several things: indices, vectors, tags and words."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pyro_gsnn.data.tables.cells import TEXT, folded, is_blank, is_missing, matches, plain, to_numpy
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.data.tables.typed import is_list, is_number, is_spark_vector
from pyro_gsnn.graph import Features
from pyro_gsnn.graph.limits import LIMITS, check_size

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf))"
NUMBERS_PATTERN = rf"[\[({{]?\s*(?:{_NUMBER}(?:[,;|\s]+{_NUMBER})*[,;|]?)?\s*[\])}}]?"
LIST_PATTERN = r"""(?s:\[.*\]|\{.*\}|\((?:['"].*)?\))"""  # as Python, JSON and PostgreSQL print one
_LISTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_UNSPACED_SCRIPTS = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


@dataclass(frozen=True, eq=False)
class Items:
    """Every item of a column, and the row that each is in."""

    rows: np.ndarray
    values: pa.Array


def _flattened(lists: pa.Array) -> Items:
    lengths = to_numpy(pc.list_value_length(lists).fill_null(0))
    rows, values = np.repeat(np.arange(len(lists)), lengths), lists.flatten()
    if values.type != TEXT:
        return Items(rows, values)
    keep = ~is_blank(values.fill_null(""))
    return Items(rows[keep], values.filter(keep))


def holds_numbers(column: Column) -> bool:
    """Whether a typed column holds lists of numbers."""
    return is_list(column.values) and is_number(column.values.flatten())


def number_items(column: Column) -> Items:
    if holds_numbers(column):
        items = _flattened(column.values)
    else:
        cells = plain(column.text)
        missing = is_missing(cells)
        unclosed = matches(cells, r"(?s)[\[({].*") != matches(cells, r"(?s).*[\])}]")
        if (bad := (~matches(cells, NUMBERS_PATTERN) | unclosed) & ~missing).any():
            column.refuse(bad, "is not a list of numbers. Correct or blank it, or see --column-types.")
        cells = pc.if_else(pa.array(missing), pa.scalar("", TEXT), cells)
        for mark in ",;|":
            cells = pc.replace_substring(cells, mark, " ")
        items = _flattened(pc.ascii_split_whitespace(pc.ascii_trim(cells, "[](){} ")))
    return Items(items.rows, items.values.cast(pa.float64(), safe=False))


def index_items(column: Column) -> Items:
    items = number_items(column)
    values = to_numpy(items.values)
    if (bad := ~((values >= 0) & (values == np.floor(values)) & (values < LIMITS["features"]))).any():
        column.refuse(
            items.rows[bad][0],
            f"has the feature index {values[bad][0]:,.15g}. Indices are whole numbers from 0, "
            f"below the limit of {LIMITS['features']:,}. "
            f"For other codes, give --column-types {column.spelling}=tags.",
        )
    return Items(items.rows, pa.array(values.astype(np.int64)))


def _spark_vectors(column: Column, width: int | None) -> Features:
    """A dense vector has values alone, and a sparse one also their indices and its size."""
    size, indices, values = (pc.struct_field(column.values, name) for name in ("size", "indices", "values"))
    is_sparse = to_numpy(indices.is_valid())
    if not is_sparse.any():
        return read_vectors(Column(column.table, column.name, values), width)
    counts = to_numpy(pc.list_value_length(values).fill_null(0))
    sizes = np.where(is_sparse, to_numpy(size.fill_null(0)), counts)
    width = width or int(sizes.max())
    check_size("features", width, f"{column.table.source}, column {column.name!r},")
    items = _flattened(values)
    places = np.arange(len(items.rows)) - (np.cumsum(counts) - counts)[items.rows]
    bad = (sizes > 0) & (sizes != width)
    bad |= is_sparse & (to_numpy(pc.list_value_length(indices).fill_null(0)) != counts)
    if not bad.any():
        places[is_sparse[items.rows]] = to_numpy(indices.flatten())
        bad[items.rows[(places < 0) | (places >= width)]] = True
    if bad.any():
        column.refuse(bad, f"is not a vector of {width:,} numbers, as the column's are. Correct it.")
    numbers = to_numpy(items.values.cast(pa.float64()))
    return sp.csr_array((numbers, (items.rows, places)), shape=(len(counts), width))


def read_vectors(column: Column, width: int | None = None) -> Features:
    """A [rows, width] matrix, by default as wide as most of the ``column``'s cells; blank is missing."""
    if is_spark_vector(column.values):
        return _spark_vectors(column, width)
    items = number_items(column)
    lengths = np.bincount(items.rows, minlength=len(column.values))
    width = width or int(np.bincount(lengths[lengths > 0], minlength=2)[1:].argmax()) + 1
    if (bad := (lengths != width) & (lengths > 0)).any():
        column.refuse(
            bad,
            f"has {lengths[bad][0]:,} numbers, but the column's vectors have {width:,}. "
            "Correct it, or see --column-types.",
        )
    vectors = np.full((len(lengths), width), np.nan)
    vectors[lengths > 0] = to_numpy(items.values).reshape(-1, width)
    return vectors


def category_items(column: Column) -> Items:
    # A whole number is the same category with and without the ".0" that pandas adds.
    cells = pc.replace_substring_regex(folded(column.text), r"^(-?\d+)\.0+$", r"\1")
    rows = np.flatnonzero(~is_blank(cells))
    return Items(rows, cells.take(rows))


def tag_items(column: Column) -> Items:
    cells = pc.utf8_trim(folded(column.text), "[]{}'\" ")
    return _flattened(pc.split_pattern_regex(cells, r"""['"]? ?[,;|] ?['"]?"""))


def joined_items(column: Column) -> Items:
    """Labels or linking values as they are spelt, from lists or from cells that join them by "|"."""
    lists = column.values if is_list(column.values) else pc.split_pattern(column.text, "|")
    items = _flattened(lists)
    cells = Column(column.table, column.name, items.values).text
    return Items(items.rows, pc.utf8_trim_whitespace(cells))


def split_cell(cell: str, mark: str) -> list[str]:
    """The items of a ``cell`` that joins them by ``mark`` or, if that is "[", lists them in brackets."""
    if mark != "[":
        return [item.strip() for item in cell.split(mark)]
    if not re.fullmatch(LIST_PATTERN, cell):
        return [cell]
    return [single or double or bare.strip() for single, double, bare in _LISTED.findall(cell[1:-1])]


def word_items(column: Column) -> Items:
    """Runs of letters and digits; in scripts without spaces, single characters."""
    cells = pc.replace_substring_regex(folded(column.text), _UNSPACED_SCRIPTS, r" \1 ")
    return _flattened(pc.ascii_split_whitespace(pc.replace_substring_regex(cells, r"[^\pL\pN\pM]+", " ")))


ITEM_READERS = {"category": category_items, "tags": tag_items, "text": word_items, "indices": index_items}
