"""The edge table: its columns, its weights, and what is merged or dropped."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import is_blank, listed, matches, positions
from pyro_gsnn.data.tables.numbers import numeric_cells, plain_numbers, read_numbers
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size

_LEAST_TIMESTAMP = 1e8
_SAMPLE = 5000
_FEWEST_TO_JUDGE = 20
_MOST_OTHERS = 6
_WEIGHT_CURE = "Weights must be finite and not negative. Correct it, or give --weight-column none."


@dataclass(frozen=True)
class EdgeColumns:
    source: Column
    target: Column
    weight: Column | None
    guessed: bool = False


def _named_ends(table: Table) -> list[Column]:
    for pair in words.ENDS:
        for suffix in ("", "id", "node", "nodeid"):
            if len(ends := [end for word in pair if (end := table.named(word + suffix))]) == 2:
                return ends
    return []


def _named_weight(table: Table) -> Column | None:
    usual = filter(None, map(table.named, words.WEIGHT))
    return next(usual, None) or next((column for column in table.columns if "weight" in column.key), None)


def _is_numeric(column: Column) -> bool:
    if plain_numbers(column) is not None:
        return True
    filled = ~is_blank(column.text)
    return bool(numeric_cells(column)[filled].sum() > filled.sum() / 2)


def _is_matrix(table: Table) -> bool:
    square = len(table.columns) > 4 and abs(len(table.columns) - len(table)) <= 1
    named = _named_ends(table) or _named_weight(table)
    return square and not named and all(map(_is_numeric, table.columns[1:]))


def _guess_weight(table: Table, rest: list[Column], reading: Reading) -> Column | None:
    if (named := _named_weight(table)) in rest:
        return named
    if table.header or len(rest) != 1 or not _is_numeric(rest[0]):
        return None
    if (numbers := plain_numbers(rest[0])) is not None and (numbers > _LEAST_TIMESTAMP).all():
        return None
    reading.notes.append(
        f"{table.source}: the third column is the weight (if not, give --weight-column none)."
    )
    return rest[0]


def find_edge_columns(table: Table, options: TableOptions, reading: Reading) -> EdgeColumns:
    """Flags first, then usual names, then the first two columns."""
    if len(table.columns) < 2:
        raise InputError(
            f"{table.source} has one column, but an edge needs a source and a target. See --separator."
        )
    source = table.require(options.source_column, "--source-column") if options.source_column else None
    target = table.require(options.target_column, "--target-column") if options.target_column else None
    weight = None
    if options.weight_column and options.weight_column.lower() != "none":
        weight = table.require(options.weight_column, "--weight-column")
    if not (source or target) and _is_matrix(table):
        raise InputError(
            f"{table.source} looks like an adjacency matrix. Give one row for each edge, or, if it has "
            "that form, name its columns with --source-column and --target-column."
        )

    def unlikely(column: Column) -> bool:
        numbers_rows = table.header and len(table.columns) > 2 and column.key in ("", *words.ROW_NUMBER)
        return bool(numbers_rows and column is table.columns[0]) or column is _named_weight(table)

    ranked = dict.fromkeys([*_named_ends(table), *sorted(table.columns[:8], key=unlikely)])
    free = [column for column in ranked if column not in (source, target, weight)]
    if (
        (source is None) + (target is None) > len(free)
        or (source and source in (target, weight))
        or (target and target is weight)
    ):
        raise InputError(f"The source, target and weight must be different columns. {table.choices()}")
    source, target = source or free.pop(0), target or free.pop(0)
    rest = [column for column in table.columns if column not in (source, target)]
    if options.weight_column is None:
        weight = _guess_weight(table, rest, reading)
    for column, role in ((source, "source"), (target, "target"), (weight, "weight")):
        if column:
            reading.columns.append((f"{column.name} (edges)", f"edge {role}"))
    if unused := [column.name for column in rest if column is not weight]:
        if not (weight or options.weight_column) and len(table) and _is_numeric(rest[-1]):
            reading.warnings.append(
                f"{table.source}: the edges are unweighted; not used: {listed(unused)}. If one holds "
                f"weights, give --weight-column {rest[-1].spelling}; if not, --weight-column none."
            )
        else:
            reading.notes.append(f"{table.source}: not used: {listed(unused)}.")
    guessed = not ((options.source_column and options.target_column) or _named_ends(table))
    return EdgeColumns(source, target, weight, guessed)


def check_guessed_ends(ends: EdgeColumns, ids: pa.Array, reading: Reading) -> None:
    """Months and counts pass for numbered nodes, so see whether a column that is left has a better claim."""
    table = ends.source.table
    rest = [column for column in table.columns if column not in (ends.source, ends.target, ends.weight)]
    if not (ends.guessed and rest and len(table)):
        return
    rows = np.unique(np.linspace(0, len(table) - 1, _SAMPLE).astype(int))
    poorer, richer = sorted((ends.source, ends.target), key=lambda end: len(end.text.take(rows).unique()))
    for column in rest[:_MOST_OTHERS]:
        cells = column.text.take(rows).unique()
        if len(cells) < _FEWEST_TO_JUDGE or (positions(cells, ids) >= 0).mean() < 0.8:
            continue
        if len(cells) > 3 * len(poorer.text.take(rows).unique()):
            first, second = sorted((richer, column), key=table.columns.index)
            raise InputError(
                f"{table.source}: it isn't clear which columns are the ends of an edge, as {column.name!r} "
                f"names far more nodes than {poorer.name!r}. Give --source-column {first.spelling} "
                f"--target-column {second.spelling}, or the two that are right."
            )
        if not matches(cells, r"\d*").all():
            reading.warnings.append(
                f"{table.source}: {column.name!r} holds node ids too, but only {ends.source.name!r} and "
                f"{ends.target.name!r} are linked. Give each edge its own row, or name its ends with "
                "--source-column and --target-column."
            )
            return


def read_weights(column: Column) -> np.ndarray:
    weights = read_numbers(column, _WEIGHT_CURE)
    if (bad := ~((weights >= 0) & (weights <= np.finfo(np.float32).max))).any():
        fault = "negative" if weights[bad][0] < 0 else "missing, too large or not finite"
        column.refuse(bad, f"is a weight that is {fault}. {_WEIGHT_CURE}")
    return weights.astype(np.float32)


def link(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, num_nodes: int, reading: Reading
) -> sp.csr_array:
    """Directed links for Graph, which joins the two directions. -1 marks the end of a dropped edge."""
    check_size("edges", len(sources))
    known = (sources >= 0) & (targets >= 0)
    loops = known & (sources == targets)
    values = np.ones(len(sources), np.float32) if weights is None else weights
    keep = known & ~loops & (values > 0)
    links = sp.csr_array((values[keep], (sources[keep], targets[keep])), shape=(num_nodes, num_nodes))
    pattern = links.astype(bool)
    counted = {
        "Dropped {} self-loop(s).": loops.sum(),
        "Dropped {} edge(s) of weight 0.": (known & ~loops).sum() - keep.sum(),
        "Merged {} duplicate edge(s)" + ("." if weights is None else ", adding their weights."): keep.sum()
        - links.nnz,
        "Merged {} pair(s) linked in both directions"
        + ("." if weights is None else ", keeping the larger weight."): pattern.multiply(pattern.T).nnz // 2,
    }
    reading.notes += [sentence.format(f"{count:,}") for sentence, count in counted.items() if count]
    return pattern.astype(np.float32) if weights is None else links
