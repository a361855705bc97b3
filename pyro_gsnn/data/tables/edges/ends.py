"""The columns of an edge table: its ends, weights and types, and signs that they were mistaken."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, is_among, is_missing, matches, name_key, positions, to_numpy
from pyro_gsnn.data.tables.edges.weights import could_be_weights, guess_weight, named_weight
from pyro_gsnn.data.tables.features.dates import DATE_PATTERN
from pyro_gsnn.data.tables.features.guesses import is_numeric
from pyro_gsnn.data.tables.ids import Nodes, sample, share_found
from pyro_gsnn.data.tables.keys import (
    find_key,
    is_distinct,
    is_stored,
    names_a_key,
    parts_of,
    require_key,
    same_noun,
)
from pyro_gsnn.data.tables.references import Keys
from pyro_gsnn.data.tables.specs import EdgeSpec
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

EDGE_FLAGS = ("source_column", "target_column", "weight_column", "edge_type_column")
_FEWEST_TO_JUDGE = 20  # fewer cells can match ids by chance
_MOST_OTHERS = 12  # columns tried as ends; bounds the cost on a wide table
_NO_ID = rf"-?\d*[.,]\d+|{DATE_PATTERN}"  # amounts and dates


@dataclass(frozen=True)
class EdgeColumns:
    """The columns of one edge table that have a role.

    Attributes:
        guessed: an end is one of the first columns, for want of a better sign.
        nullable: the ends are foreign keys, which may be blank. In a plain list of edges a blank is damage.
    """

    spec: EdgeSpec
    source: Column
    target: Column
    weight: Column | None
    type: Column | None
    guessed: bool
    nullable: bool

    @property
    def by_flag(self) -> dict[str, Column | None]:
        return dict(zip(EDGE_FLAGS, (self.source, self.target, self.weight, self.type), strict=True))

    @property
    def rest(self) -> list[Column]:
        used = parts_of(*self.by_flag.values())
        return [column for column in self.source.table.columns if column not in used]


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
            at
            for at, table in enumerate(tables)
            if spec and (spec.lower() == "none" or find_key(table, spec))
        ]
        if spec and tables and not having:
            require_key(tables[0], spec, flag(name))
        for at in having:
            flags[at][name] = spec
    return flags


def _referring_end(table: Table, kind: str, other: str, free: list[Column], keys: Keys) -> Column | None:
    """The foreign key to one of two kinds, if a name shows it. The shortest name is the plainest."""
    if composite := keys.composite_in(table, kind):
        return composite
    named = [
        each for each in free if keys.is_named_after(each, kind) and not keys.is_named_after(each, other)
    ]
    return min(named, key=lambda each: (not names_a_key(each.name), len(each.key)), default=None)


def _known_ends(
    table: Table, spec: EdgeSpec, taken: list[Column | None], keys: Keys | None
) -> list[Column | None]:
    """The source and the target, as far as flags and names show them. ``taken`` goes by EDGE_FLAGS."""
    ends, kinds = taken[:2], (spec.source, spec.target)
    named = _named_ends(table, spec)
    for at in (0, 1):
        used = parts_of(*ends, *taken)
        found = next((each for each in named[at:] + named[:at] if each not in used), None)
        if keys and not named and spec.source != spec.target:
            free = [column for column in table.columns if column not in used]
            found = _referring_end(table, kinds[at], kinds[1 - at], free, keys)
        if ends[at] is None or ends[at] in parts_of(found):  # a flag may name part of a composite key
            ends[at] = found
    return ends


def _likely_ends(table: Table, spec: EdgeSpec, beside_a_key: bool) -> list[Column]:
    """The first columns, and last those that number the rows or hold weights."""

    def unlikely(column: Column) -> bool:
        numbers_rows = table.header and len(table.columns) > 2 and column.key in ("", *words.ROW_NUMBER)
        if (numbers_rows and column is table.columns[0]) or column is named_weight(table):
            return True
        if not beside_a_key:
            return False
        is_own_key = same_noun(column.key.removesuffix("id"), spec.name) or (
            column is table.columns[0] and names_a_key(column.name) and is_distinct(column)
        )
        return is_own_key or words.names_a_time(column.name) or matches(sample(column), _NO_ID).mean() > 0.5

    return sorted(table.columns[:8], key=unlikely)


def _warn_of_a_rival(likely: list[Column], name: str, reading: Reading) -> None:
    """No table of nodes checks an end that is only the first likely column, and may be a mere category."""
    taken, *others = likely
    for other in () if names_a_key(taken.name) else others:
        cells = sample(other)
        names_things = names_a_key(other.name) or not (is_numeric(other) or matches(cells, _NO_ID).any())
        if names_things and len(sample(taken)) < len(cells) < len(other.text):
            reading.warnings.append(
                f"{taken.table.source}: {taken.name!r} was taken for an end of the edges, but {other.name!r} "
                f"names more things. If that is the end, give {name} {other.spelling}."
            )
            return


def find_edge_columns(
    table: Table,
    spec: EdgeSpec,
    flags: Mapping[str, str | None],
    reading: Reading,
    keys: Keys | None = None,
    no_weights: Collection[Column] = (),
) -> EdgeColumns:
    """Flags first, then usual names or those of the kinds and their ``keys``, then the first two columns.

    Args:
        flags: the column that each of EDGE_FLAGS names, if any.
        no_weights: columns that are not to be guessed to be the weights.
    """
    if len(table.columns) < 2:
        raise InputError(
            f"{table.source} has one column, but an edge needs a source and a target. See --separator."
        )
    specs = (flags[name] or "none" for name in EDGE_FLAGS)
    *_, weight, types = taken = [None if s.lower() == "none" else find_key(table, s) for s in specs]
    source, target = _known_ends(table, spec, taken, keys)
    if not (source or target or named_weight(table)) and _is_matrix(table):
        raise InputError(
            f"{table.source} looks like an adjacency matrix. Give one row for each edge, or, if it has "
            "that form, name its columns with --source-column and --target-column."
        )
    used, names = (
        parts_of(source, target, weight, types),
        [c.name for c in (source, target, weight, types) if c],
    )
    guessed = not (source and target)
    beside_a_key = guessed and bool(source or target) and not (taken[0] or taken[1])
    free = [column for column in _likely_ends(table, spec, beside_a_key) if column not in used]
    if (source is None) + (target is None) > len(free) or len(set(names)) < len(names):
        raise InputError(f"The source, target, weight and type must be different columns. {table.choices()}")
    if beside_a_key and not (keys and keys.tables.get(spec.target if source else spec.source)):
        _warn_of_a_rival(free, "--target-column" if source else "--source-column", reading)
    source, target = source or free.pop(0), target or free.pop(0)
    if flags["weight_column"] is None:
        used = [*parts_of(source, target, types), *no_weights]
        weight = guess_weight(table, [column for column in table.columns if column not in used], reading)
    nullable = bool(spec.has_kinds or taken[0] or taken[1] or (guessed and table.header))
    ends = EdgeColumns(spec, source, target, weight, types, guessed, nullable)
    for column, use in zip(ends.by_flag.values(), ("source", "target", "weight", "type"), strict=True):
        if column:
            reading.columns.append((column.title, f"edge {use}"))
    return ends


def advise_roles(ends: EdgeColumns, unweighted: bool, reading: Reading) -> None:
    """Note the columns that may be weights or types. ``unweighted``: the user said that none is."""
    source = ends.source.table.source
    if not (ends.weight or unweighted) and (weights := next(filter(could_be_weights, ends.rest), None)):
        reading.notes.append(
            f"{source}: the edges are unweighted. If {weights.name!r} says how strong a link is, "
            f"give --weight-column {weights.spelling}."
        )
    types = (column for column in ends.rest if column.key in words.EDGE_TYPE and len(sample(column)) > 1)
    if not ends.type and (column := next(types, None)):
        reading.notes.append(
            f"{source}: to keep types of edge apart, give --edge-type-column {column.spelling}."
        )


def warn_of_mistaken_keys(ends: EdgeColumns, starts: Nodes, stops: Nodes, reading: Reading) -> None:
    """Small numbers match any numbered table, so ends that are wrong may name no unknown node."""
    table = ends.source.table
    for end, other, nodes in ((ends.source, ends.target, starts), (ends.target, ends.source, stops)):
        if nodes.column is None:
            continue
        own = nodes.column.table
        if not is_stored(nodes.column) and end.named and own.named(end.name):
            reading.warnings.append(
                f"{table.source}: {end.name!r} is matched to {nodes.column.name} of {own.source}, and not to "
                "its column of that name. If that is part of the key, name all its columns, as in "
                f"--id-column 'A|{end.name}', and have them in both tables."
            )
        elif (
            ends.guessed
            and starts is not stops
            and _are_the_ids(other, nodes)
            and not _are_the_ids(end, nodes)
        ):
            reading.warnings.append(
                f"{table.source}: {end.name!r} was taken to hold ids of {own.source}, but {other.name!r} "
                "holds exactly those. If the two are the other way round, give --source-column "
                f"{ends.target.spelling} --target-column {ends.source.spelling}."
            )


def _are_the_ids(column: Column, nodes: Nodes) -> bool:
    cells = column.text.unique()
    return len(cells) == len(nodes) and bool((positions(cells, nodes.ids) >= 0).all())


def _position(key: Column) -> int:
    return key.table.columns.index(parts_of(key)[0])


def check_ends(ends: EdgeColumns, starts: Nodes, stops: Nodes) -> None:
    """Refuse guessed ends that miss the node tables, where other columns, or these exchanged, match them."""
    table = ends.source.table
    if not (ends.guessed and len(table) and (starts.column or stops.column)):
        return

    def names(column: Column, nodes: Nodes) -> float:
        cells = sample(column)
        return share_found(cells.filter(~is_missing(cells)), nodes.column) if nodes.column else 1.0

    if min(names(ends.source, starts), names(ends.target, stops)) >= 0.5:
        return
    # Months and counts match numbered nodes too, but name few of them.
    columns = [ends.source, ends.target, *ends.rest[:_MOST_OTHERS]]
    columns.sort(key=lambda column: -len(sample(column)))
    sources, targets = ([c for c in columns if names(c, nodes) > 0.99] for nodes in (starts, stops))
    for pair in ([source, target] for source in sources for target in targets if source is not target):
        first, second = sorted(pair, key=_position) if starts is stops else pair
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
            first, second = sorted((richer, column), key=_position)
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
