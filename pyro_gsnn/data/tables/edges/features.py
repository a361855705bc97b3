"""The other columns of an edge table, such as amounts and categories, as features of its rows."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import coded, is_missing, listed, matches, natural_order, plain
from pyro_gsnn.data.tables.edges.ends import EdgeColumns
from pyro_gsnn.data.tables.edges.weights import is_plain_weight
from pyro_gsnn.data.tables.features.blocks import SavedBlock, column_numbers, indicators
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN
from pyro_gsnn.data.tables.features.guesses import guess_kind
from pyro_gsnn.data.tables.features.items import ITEM_READERS, read_vectors
from pyro_gsnn.data.tables.ids import sample
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Block
from pyro_gsnn.graph.events import number_features

TIME_ADVICE = "To predict from what was known at each time, give {flag} and --horizon (see docs/time.md)."
_MOST_VALUES = 16  # each is a dense column for every node, and rarer ones say little
_LEAST_COVERED = 0.25  # of the cells; if the commonest values fill fewer, the column names things
_UNIX_TIME = r"[1-9]\d{8,18}(?:\.\d+)?"  # from 1973, in seconds down to nanoseconds
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d)?"  # such as 20240131
_SERIAL_DATE = r"[345]\d{4}(?:\.\d+)?"  # a spreadsheet's days, from 1982 to 2064


def holds_times(column: Column) -> bool:
    """By its name, or by cells that are dates in any of their usual forms."""
    cells = plain(sample(column))
    cells = cells.filter(~is_missing(cells))
    if not len(cells):
        return False
    dated = matches(cells, DATE_PATTERN).mean() > 0.5
    numbered = any(matches(cells, form).all() for form in (_UNIX_TIME, _COMPACT_DATE, _SERIAL_DATE))
    return bool(dated or numbered or words.names_a_time(column.name))


def note_dates(blocks: Sequence[SavedBlock], reading: Reading) -> None:
    """Of a kind's blocks of features. A table of nodes with dates may hold rows from after a label."""
    entries = (entry for block in blocks for entry in block.get("columns", ()))
    if dated := [entry["name"] for entry in entries if entry["type"].startswith("date")]:
        reading.notes.append(
            f"The dates in {listed(dated)} are features like any other, and don't say when a row became "
            f"known. {TIME_ADVICE.format(flag='--time-column')}"
        )


def _commonest(column: Column, kind: str) -> tuple[list[Any], float]:
    """The values that get a feature each, and the share of the column's items that they make up."""
    codes, distinct = coded(ITEM_READERS[kind](column).values)
    ranked = sorted(zip((-np.bincount(codes)).tolist(), distinct.to_pylist(), strict=True))[:_MOST_VALUES]
    values = sorted((value for _, value in ranked), key=lambda value: natural_order(str(value)))
    return values, -sum(count for count, _ in ranked) / max(len(codes), 1)


def _fit_block(column: Column, declared: str | None) -> SavedBlock | str:
    """How to read the column, or the reason to leave it out."""
    if len(column.text.unique()) < 2:
        return "the same in every row"
    kind = declared or guess_kind(column).kind
    if kind.startswith("date"):
        return "dates"
    if kind in ("id", "empty") or (kind in ("text", "indices") and not declared):
        return {"id": "looks like an id", "empty": "no values", "text": "free text"}.get(kind, "lists")
    block: SavedBlock = {"name": column.name, "type": kind}
    if kind in ITEM_READERS:
        block["values"], covered = _commonest(column, kind)
        return block if declared or covered >= _LEAST_COVERED else "looks like an id"
    if kind == "vector":
        block["length"] = read_vectors(column).shape[1]
    else:
        column_numbers(column, kind)  # refuses a cell that is no number
    return block


def _reason_to_skip(column: Column, ends: EdgeColumns, labels: Sequence[str]) -> str | None:
    """For a column whose type nobody stated."""
    if holds_times(column):
        return "dates"
    if column.key in words.LABEL or any(column.key.endswith(label) for label in labels if len(label) > 1):
        return "it may give the labels away"
    if column.key in words.ROW_NUMBER or (column.table.header and not column.named):
        return "looks like an id"
    return "weights" if is_plain_weight(column, ends.rest) else None


def fit_blocks(
    ends: EdgeColumns,
    types: Mapping[Column, str],
    ignored: Collection[Column],
    labels: Sequence[str],
    reading: Reading,
) -> list[SavedBlock]:
    """How to read each column that has no other use.

    A column that can't be read is left out with a warning, since the edges serve without it.

    Args:
        types, ignored: as --column-types and --ignore-columns state them.
        labels: the names of the label columns, as ``Column.key`` spells them.
    """
    blocks, table = [], ends.source.table
    for column in ends.rest:
        kind = types.get(column)
        found: SavedBlock | str | None = "ignored" if column in ignored else None
        try:
            found = found or (None if kind else _reason_to_skip(column, ends, labels))
            found = found or _fit_block(column, kind)
        except InputError as error:
            if kind:
                raise
            found = "unreadable"
            reading.warnings.append(f"{error} Until then, the column is not used.")
        if isinstance(found, str):
            reading.columns.append((column.title, found if found == "ignored" else f"left out: {found}"))
        else:
            blocks.append(found)
        if found == "dates":
            advice = TIME_ADVICE.format(flag=f"--time-column {column.spelling}")
            reading.notes.append(
                f"{table.source}: the times in {column.name!r} are not used, so every edge counts, even one "
                f"that came after a label. {advice}"
            )
    return sorted(blocks, key=lambda block: natural_order(block["name"]))


def _names(block: Mapping[str, Any]) -> tuple[str, ...]:
    if "values" in block:
        return tuple(map(str, block["values"]))
    return (
        tuple(f"{block['name']}[{at}]" for at in range(block["length"]))
        if "length" in block
        else (block["name"],)
    )


def _values(block: SavedBlock, column: Column | None, num_rows: int) -> sp.csr_array:
    if column is None:
        return sp.csr_array(np.full((num_rows, len(_names(block))), np.nan, np.float32))
    if "values" in block:
        return indicators(ITEM_READERS[block["type"]](column), block["values"], num_rows)[0]
    if "length" in block:
        return number_features(read_vectors(column, block["length"]))
    return number_features(column_numbers(column, "number", before="number")[0][:, None])


def _described(blocks: Sequence[SavedBlock]) -> Iterator[Block]:
    starts = itertools.accumulate((len(_names(block)) for block in blocks), initial=0)
    for block, (start, stop) in zip(blocks, itertools.pairwise(starts), strict=True):
        yield Block(
            block["name"], "categories" if "values" in block else "numbers", start, stop, _names(block)
        )


def read_features(
    table: Table, blocks: Sequence[SavedBlock], reading: Reading
) -> tuple[sp.csr_array | None, tuple[Block, ...]]:
    """The ``features`` and ``blocks`` of the table's events. A column that it lacks is all missing."""
    if not blocks:
        return None, ()
    columns = [table.named(block["name"]) for block in blocks]
    if absent := [block["name"] for block, column in zip(blocks, columns, strict=True) if not column]:
        reading.warnings.append(
            f"{table.source} lacks the column(s) {listed(absent)}, which the model was fitted on. "
            "Their usual values stand in."
        )
    parts = []
    for block, column in zip(blocks, columns, strict=True):
        parts.append(_values(block, column, len(table)))
        if column:
            use = f"{len(block['values'])} values, as shares" if "values" in block else "as mean and total"
            reading.columns.append((column.title, f"edge {block['type']}: {use} at each node"))
    return sp.hstack(parts, format="csr", dtype=np.float32), tuple(_described(blocks))
