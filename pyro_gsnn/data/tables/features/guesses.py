"""Guesses what a column holds. A guess that could go either way is refused."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, coded, is_blank, is_missing, matches, plain, to_numpy
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN
from pyro_gsnn.data.tables.features.items import NUMBERS_PATTERN, holds_numbers, number_items, tag_items
from pyro_gsnn.data.tables.features.numbers import numeric_cells, plain_numbers
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.data.tables.typed import is_list, is_spark_vector

_FEWEST_TO_JUDGE = 10  # fewer values can count upwards, or all differ, by chance
_LARGEST_AMOUNT = 1e14  # whole numbers of 15 digits and more are ids
_INDEX = r"(?:0|[1-9]\d*)"


@dataclass(frozen=True, eq=False)
class Guess:
    """One of the column types, "id", "empty" or "nested"; with the numbers if guessing took reading them."""

    kind: str
    numbers: np.ndarray | None = None


def is_numeric(column: Column) -> bool:
    """Whether most of its filled cells are numbers."""
    if plain_numbers(column) is not None:
        return True
    filled = ~is_blank(column.text)
    return bool(numeric_cells(column)[filled].sum() > filled.sum() / 2)


def _refuse_ambiguous(column: Column, rows: np.ndarray | int, kinds: list[str]) -> None:
    meanings = {"number": "one number", "indices": "a list of feature indices", "vector": "a vector"}
    column.refuse(
        rows,
        f"may be {' or '.join(meanings[kind] for kind in kinds)}. Say which with --column-types "
        + " or ".join(f"{column.spelling}={kind}" for kind in kinds)
        + (", or with --decimal for all numbers." if "number" in kinds else ".")
        + f" To leave it out, give --ignore-columns {column.spelling}.",
    )


def _kind_of_numbers(column: Column, values: np.ndarray) -> str:
    present = values[np.isfinite(values)]
    if not len(present):
        return "empty"
    if (present != np.floor(present)).any() or present.min() < 0 or present.max() <= 1:
        return "number"
    if len(np.unique(present)) == len(values):
        counting = np.ptp(present) + 1 == len(values) or present.min() > _LARGEST_AMOUNT
        if words.names_a_serial(column.name) or (counting and len(values) >= _FEWEST_TO_JUDGE):
            return "id"
    padded = column.values.type == TEXT and matches(column.text, r"0\d{2,}").any()
    return _kind_of_text(column) if words.names_a_code(column.name) or padded else "number"


def _kind_of_lists(column: Column) -> str:
    items = number_items(column)
    values = to_numpy(items.values)
    if not len(values):
        return "empty"
    lengths = np.bincount(items.rows)
    lengths = lengths[lengths > 0]
    even = np.bincount(lengths).max() / len(lengths)
    if not ((values >= 0) & (values == np.floor(values))).all():
        return "vector" if even > 0.8 else "indices"  # either way, the reader names the odd cell
    order = np.lexsort((values, items.rows))
    repeats = (
        ((np.diff(items.rows[order]) == 0) & (np.diff(values[order]) == 0)).mean() if len(order) > 1 else 0
    )
    if even > 0.8 and repeats > 0.25:
        return "vector"
    if even > 0.95 and np.median(lengths) > 1 and (column.table.separator != "json" or repeats):
        _refuse_ambiguous(column, items.rows[0], ["indices", "vector"])
    return "indices"


def _kind_of_text(column: Column) -> str:
    cells = column.text.filter(~is_blank(column.text))
    distinct = len(pc.unique(cells))
    cells = plain(cells)
    if matches(cells, r"(?s).*\S ?[|;] ?\S.*|\[.*\]").mean() > 0.2 or matches(cells, ".+,.+").mean() > 0.2:
        tags = tag_items(column).values
        if len(pc.unique(tags)) <= min(distinct, len(tags) / 3):
            return "tags"
    spaces = to_numpy(pc.count_substring(cells, " "))
    unspaced = matches(cells, r"(?s).*[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}.*")
    if spaces.mean() >= 5 or (distinct > len(cells) / 2 and ((spaces > 0) | unspaced).mean() > 0.3):
        return "text"
    return "id" if distinct > 0.95 * len(cells) and len(cells) >= _FEWEST_TO_JUDGE else "category"


def _check_not_lists(column: Column, cells: pa.Array, missing: np.ndarray) -> None:
    """Refuse numbers such as 3,14 unless the file's style, a flag or another cell rules out a list."""
    divided = matches(column.text, r".*\d[, ]\d.*")
    if not divided.any() or column.table.decimal:
        return
    if column.table.separator == ";" and not matches(column.text, r".*\d \d.*|.*,.*,.*").any():
        return
    kinds = ["number"]
    if (matches(cells, rf"{_INDEX}(?:(?:,{_INDEX})*|(?: {_INDEX})*)") | missing).all():
        kinds.append("indices")
    if (matches(cells, rf"-?{_INDEX},-?{_INDEX}") | missing).all():
        kinds.append("vector")
    if len(kinds) > 1:
        _refuse_ambiguous(column, divided, kinds)


def guess_kind(column: Column) -> Guess:
    if (numbers := plain_numbers(column)) is not None:
        return Guess(_kind_of_numbers(column, numbers), numbers)
    if is_spark_vector(column.values):
        return Guess("vector")
    items = column.values.flatten() if is_list(column.values) else None
    if pa.types.is_map(column.values.type) or (items is not None and pa.types.is_nested(items.type)):
        return Guess("nested")
    if items is not None:
        return Guess(_kind_of_lists(column) if holds_numbers(column) else "tags")
    cells = plain(column.text)
    missing = is_missing(cells)
    if missing.all():
        return Guess("empty" if len(pc.unique(cells)) == 1 else "category")
    numeric = numeric_cells(column)
    if numeric.all():
        _check_not_lists(column, cells, missing)
        return Guess(_kind_of_text(column) if words.names_a_code(column.name) else "number")
    if matches(cells, DATE_PATTERN)[~missing].mean() > 0.5:
        return Guess("date")
    lists = matches(cells, NUMBERS_PATTERN) & ~missing
    if lists[~missing].mean() > 0.8 and (lists & ~numeric).sum() > 0.05 * lists.sum():
        mixed_marks = matches(cells, r"-?\d+(?:[.,]\d+)?")[lists].all()
        return Guess("number" if mixed_marks else _kind_of_lists(column))
    if numeric[~missing].mean() > 0.5 and not words.names_a_code(column.name):
        # A few levels such as 1, 2 and 3+ are categories; otherwise the reader names the odd cell.
        codes, distinct = coded(cells)
        levels = len(distinct) <= 12 and np.bincount(codes)[codes[~numeric]].min() > 1
        return Guess("category" if levels else "number")
    return Guess(_kind_of_text(column))
