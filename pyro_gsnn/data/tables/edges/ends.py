"""The columns of an edge table: its ends, weights and types, and signs that they were mistaken."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, is_among, listed, matches, name_key, positions, to_numpy
from pyro_gsnn.data.tables.edges.weights import could_be_weights, guess_weight, named_weight
from pyro_gsnn.data.tables.features.guesses import is_numeric
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.specs import EdgeSpec
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

EDGE_FLAGS = ("source_column", "target_column", "weight_column", "edge_type_column")
_SAMPLE = 5000
_FEWEST_TO_JUDGE = 20
_MOST_OTHERS = 12


@dataclass(frozen=True)
class EdgeColumns:
    """``guessed``: the ends are the first two columns for want of a better sign."""

    spec: EdgeSpec
    source: Column
    target: Column
    weight: Column | None
    type: Column | None
    guessed: bool

    @property
    def by_flag(self) -> dict[str, Column | None]:
        return dict(zip(EDGE_FLAGS, (self.source, self.target, self.weight, self.type), strict=True))

    @property
    def rest(self) -> list[Column]:
        return [column for column in self.source.table.columns if column not in self.by_flag.values()]


def sample(column: Column) -> pa.Array:
    """The distinct cells of rows spread over the whole column."""
    count = len(column.values)
    return column.text.take(np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)).unique()


def _named_ends(table: Table, spec: EdgeSpec) -> list[Column]:
    # Neo4j's headers end in the kind, as in ":START_ID(Person)".
    keys = {re.sub(r"\(.*\)$", "", column.key): column for column in reversed(table.columns)}
    for pair in ((spec.source, spec.target),) * (spec.source != spec.target) + words.ENDS:
        for suffix in words.END_SUFFIXES:
            if (
                len(ends := {keys[key]: None for word in pair if (key := name_key(word) + suffix) in keys})
                == 2
            ):
                return list(ends)
    return []


def _is_matrix(table: Table) -> bool:
    """Square and numeric; or, of any shape, a name for each row followed by nothing but 0 and 1."""
    cells = table.columns[1:]
    if len(cells) > 3 and abs(len(table.columns) - len(table)) <= 1:
        return all(map(is_numeric, cells))
    marks = ("0", "1", "0.0", "1.0", "")
    return min(len(cells), len(table)) > 2 and all(is_among(c.text[1:], marks).all() for c in cells)


def flags_for_each(tables: Sequence[Table], given: Mapping[str, str | None]) -> list[dict[str, str | None]]:
    """A flag holds for the edge tables that have its column, and one of them must."""
    flags: list[dict[str, str | None]] = [dict.fromkeys(given) for _ in tables]
    for name, spec in given.items():
        having = [
            at for at, table in enumerate(tables) if spec and (spec.lower() == "none" or table.find(spec))
        ]
        if spec and tables and not having:
            tables[0].require(spec, flag(name))
        for at in having:
            flags[at][name] = spec
    return flags


def find_edge_columns(
    table: Table, spec: EdgeSpec, flags: Mapping[str, str | None], reading: Reading
) -> EdgeColumns:
    """Flags first, then the kinds' names or usual ones, then the first two columns."""
    if len(table.columns) < 2:
        raise InputError(
            f"{table.source} has one column, but an edge needs a source and a target. See --separator."
        )
    specs = (flags[name] or "none" for name in EDGE_FLAGS)
    source, target, weight, types = taken = [None if s.lower() == "none" else table.find(s) for s in specs]
    named = _named_ends(table, spec)
    if not (source or target or named or named_weight(table)) and _is_matrix(table):
        raise InputError(
            f"{table.source} looks like an adjacency matrix. Give one row for each edge, or, if it has "
            "that form, name its columns with --source-column and --target-column."
        )

    def unlikely(column: Column) -> bool:
        numbers_rows = table.header and len(table.columns) > 2 and column.key in ("", *words.ROW_NUMBER)
        return bool(numbers_rows and column is table.columns[0]) or column is named_weight(table)

    ranked = dict.fromkeys([*named, *sorted(table.columns[:8], key=unlikely)])
    free, chosen = [column for column in ranked if column not in taken], list(filter(None, taken))
    if (source is None) + (target is None) > len(free) or len(set(chosen)) < len(chosen):
        raise InputError(f"The source, target, weight and type must be different columns. {table.choices()}")
    guessed = not ((source and target) or named)
    source, target = source or free.pop(0), target or free.pop(0)
    if flags["weight_column"] is None:
        weight = guess_weight(table, [c for c in table.columns if c not in (source, target, types)], reading)
    ends = EdgeColumns(spec, source, target, weight, types, guessed)
    for column, use in zip(ends.by_flag.values(), ("source", "target", "weight", "type"), strict=True):
        if column:
            reading.columns.append((column.title, f"edge {use}"))
    _report_unused(ends, bool(weight or flags["weight_column"]), reading)
    return ends


def _report_unused(ends: EdgeColumns, weight_settled: bool, reading: Reading) -> None:
    source, unused = ends.source.table.source, listed([column.name for column in ends.rest])
    if not weight_settled and (weights := next(filter(could_be_weights, ends.rest), None)):
        reading.warnings.append(
            f"{source}: the edges are unweighted; not used: {unused}. If one holds weights, "
            f"give --weight-column {weights.spelling}; if not, --weight-column none."
        )
    elif unused:
        types = [c for c in ends.rest if c.key in words.EDGE_TYPE and not ends.type and len(sample(c)) > 1]
        advice = (
            f" To keep types of edge apart, give --edge-type-column {types[0].spelling}." if types else ""
        )
        reading.notes.append(f"{source}: not used: {unused}.{advice}")


def check_ends(ends: EdgeColumns, starts: Nodes, stops: Nodes) -> None:
    """Refuse guessed ends that miss the node tables, where other columns, or these exchanged, match them."""
    table = ends.source.table
    if not (ends.guessed and len(table) and (starts.column or stops.column)):
        return

    def names(column: Column, nodes: Nodes) -> float:
        return float((positions(sample(column), nodes.ids) >= 0).mean()) if nodes.column else 1.0

    if min(names(ends.source, starts), names(ends.target, stops)) >= 0.5:
        return
    # Months and counts match numbered nodes too, but name few of them.
    columns = [ends.source, ends.target, *ends.rest[:_MOST_OTHERS]]
    columns.sort(key=lambda column: -len(sample(column)))
    sources, targets = ([c for c in columns if names(c, nodes) > 0.99] for nodes in (starts, stops))
    for pair in ([source, target] for source in sources for target in targets if source is not target):
        first, second = sorted(pair, key=table.columns.index) if starts is stops else pair
        raise InputError(
            f"{table.source}: {ends.source.name!r} and {ends.target.name!r} were taken for the ends of "
            f"an edge, but the ids of the nodes are in {first.name!r} and {second.name!r}. "
            f"Give --source-column {first.spelling} --target-column {second.spelling}."
        )


def check_guessed_ends(ends: EdgeColumns, ids: pa.Array, reading: Reading) -> None:
    """Months and counts pass for numbered nodes, so see whether a column that is left has a better claim."""
    table = ends.source.table
    if not (ends.guessed and ends.rest and len(table)):
        return
    poorer, richer = sorted((ends.source, ends.target), key=lambda end: len(sample(end)))
    for column in ends.rest[:_MOST_OTHERS]:
        cells = sample(column)
        if len(cells) < _FEWEST_TO_JUDGE or (positions(cells, ids) >= 0).mean() < 0.8:
            continue
        if len(cells) > 3 * len(sample(poorer)):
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


def _count_range(column: Column) -> tuple[int, int] | None:
    """The first and last id, if the column has every whole number between them."""
    cells = column.text.unique().cast(TEXT)
    if not len(cells) or not matches(cells, r"\d{1,9}").all():
        return None
    numbers = to_numpy(cells.cast("int64"))
    return (numbers.min(), numbers.max()) if np.ptp(numbers) + 1 == len(numbers) else None


def warn_of_two_kinds(ends: EdgeColumns, reading: Reading) -> None:
    """Members and groups that are each numbered from 1 would be merged."""
    if ends.spec.has_kinds or not (first := _count_range(ends.source)) or first[0] > 1:
        return
    if not (second := _count_range(ends.target)) or first[0] != second[0]:
        return
    table = ends.source.table
    declared = any(re.search(r"\bbip\b", note) for note in table.notes)  # as KONECT's files begin
    if declared or (first != second and min(first[1], second[1]) > 2 and ends.guessed):
        kinds = [
            c.key if c.key.isalnum() else word for c, word in ((ends.source, "left"), (ends.target, "right"))
        ]
        reading.warnings.append(
            f"{table.source}: {ends.source.name!r} counts from {first[0]} to {first[1]:,} and "
            f"{ends.target.name!r} to {second[1]:,}, as if they numbered two kinds of node, but equal "
            f"numbers are read as one node. If they are two kinds, give --edges {kinds[0]}:{kinds[1]}=FILE."
        )
