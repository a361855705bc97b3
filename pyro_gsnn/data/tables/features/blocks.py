"""Blocks of features. A block is JSON data that says how to turn its columns into a matrix."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.data.tables.cells import coded, natural_order, positions, to_numpy
from pyro_gsnn.data.tables.features.dates import cure_of, read_dates
from pyro_gsnn.data.tables.features.items import Items
from pyro_gsnn.data.tables.features.numbers import read_numbers
from pyro_gsnn.data.tables.features.scaling import FEWEST_COUNT_COLUMNS, MOST_COUNT_DENSITY
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.graph import Block, Features

SavedBlock: TypeAlias = dict[str, Any]
_MOST_VALUES = 20_000  # the commonest words or categories; bounds the width of a block
_FEW_VALUES = 50  # up to here, even a category that occurs once gets a column
# A block's mean squared row length is cut to this, so that no wide block drowns the others.
_MOST_ENERGY = 16.0
_MOST_IN_TITLE = 3  # columns; keeps a title short
_ITEM_KINDS: dict[str, Any] = {
    "category": "categories",
    "tags": "categories",
    "text": "text",
    "indices": "matrix",
}


def column_numbers(column: Column, kind: str, before: str | None = None) -> tuple[np.ndarray, str]:
    """A column of numbers or dates, and its exact type."""
    if kind != "number":
        return read_dates(column, kind, before)
    return read_numbers(column, cure_of(column, before)), kind


def sparse_columns(numbers: dict[Column, np.ndarray]) -> set[Column]:
    """The columns to leave as they are: indicators, and the counts of a wide, mostly zero table."""
    tops = {column: np.nanmax(values) for column, values in numbers.items() if np.nanmin(values) >= 0}
    rare = [column for column in tops if (numbers[column] > 0).mean() <= MOST_COUNT_DENSITY]
    if len(rare) >= FEWEST_COUNT_COLUMNS:
        ceiling = 3 * max(tops[column] for column in rare)
        return {column for column, top in tops.items() if top <= ceiling}
    return {column for column in tops if ((numbers[column] == 0) | (numbers[column] == 1)).all()}


def fit_values(items: Items, kind: str) -> list[Any]:
    """The categories, tags, words or indices that get a feature each."""
    if kind == "indices":
        seen = np.unique(to_numpy(items.values))
        compact = len(seen) and seen[-1] < max(2 * len(seen), _FEW_VALUES)
        return list(range(seen[-1] + 1)) if compact else seen.tolist()
    codes, distinct = coded(items.values)
    counts = np.bincount(np.unique(items.rows * len(distinct) + codes) % max(len(distinct), 1))
    # What only one node has can only stand for that node.
    least = 2 if kind == "text" or len(distinct) > _FEW_VALUES else 1
    common = zip(
        (-counts[counts >= least]).tolist(), distinct.filter(counts >= least).to_pylist(), strict=True
    )
    return sorted((value for _, value in sorted(common)[:_MOST_VALUES]), key=natural_order)


def indicators(items: Items, values: list[Any], num_rows: int) -> tuple[sp.csr_array, np.ndarray]:
    """Which rows hold which values, and which items are none of them."""
    found = positions(items.values, pa.array(values, items.values.type))
    known = found >= 0
    ones = np.ones(known.sum(), np.float32)
    matrix = sp.csr_array((ones, (items.rows[known], found[known])), shape=(num_rows, len(values)))
    matrix.data[:] = 1
    return matrix, ~known


def described_block(block: SavedBlock, start: int) -> Block:
    """The block in the user's own words, for a graph in which its features begin at ``start``."""
    kind, columns = block["kind"], [entry["name"] for entry in block.get("columns", ())]
    stop = start + block["width"]
    if "values" in block:
        return Block(columns[0], _ITEM_KINDS[kind], start, stop, tuple(map(str, block["values"])))
    if kind == "matrix":
        return Block("features", "matrix", start, stop)
    names = columns if kind == "numbers" else [f"{columns[0]}[{at}]" for at in range(block["length"])]
    names = [*names, *(f"{names[at]} is missing" for at in block["scaling"].get("flagged", ()))]
    counts = block["scaling"]["method"] != "standard" and len(columns) >= FEWEST_COUNT_COLUMNS
    title = ", ".join(columns) if len(columns) <= _MOST_IN_TITLE else f"{columns[0]} ... {columns[-1]}"
    return Block(title, "matrix" if counts or kind == "vector" else "numbers", start, stop, tuple(names))


def balancing_weight(matrix: Features) -> float:
    """Caps the mean squared length of a block's rows, so that a wide block doesn't drown the others."""
    stored = matrix.data if sp.issparse(matrix) else matrix
    energy = float(np.square(stored).sum(dtype=np.float64)) / matrix.shape[0]
    return float(f"{(_MOST_ENERGY / max(energy, _MOST_ENERGY)) ** 0.5:.4g}")
