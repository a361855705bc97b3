"""Link columns: foreign keys to a kind of node. Without a table of that kind, each value is a node."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import is_blank, is_missing, listed
from pyro_gsnn.data.tables.features.guesses import is_numeric
from pyro_gsnn.data.tables.features.items import Items, joined_items
from pyro_gsnn.data.tables.keys import CompositeKey
from pyro_gsnn.data.tables.references import Keys, share_of_ids
from pyro_gsnn.data.tables.specs import unused_name
from pyro_gsnn.data.tables.table import Column, Table


@dataclass(frozen=True)
class Link:
    """A relation from the rows of the kind ``source`` to the ``target`` nodes that ``columns`` name."""

    name: str
    source: str
    target: str
    columns: list[Column]


def stated_kind(spec: str, kinds: Collection[str]) -> tuple[str, str | None]:
    """An item of --link-columns is COLUMN or COLUMN=KIND."""
    name, mark, kind = spec.rpartition("=")
    return (name, kind) if mark and kind in kinds else (spec, None)


def _without_amounts(spec: str, columns: list[Column], reading: Reading) -> list[Column]:
    amounts = [column for column in columns if "*" in spec and is_numeric(column)]
    if not 0 < len(amounts) < len(columns):
        return columns
    reading.notes.append(
        f"{spec!r} also matches {listed([column.name for column in amounts])}, which hold numbers "
        "where the others hold names, and stay features. To link by one, give its whole name."
    )
    return [column for column in columns if column not in amounts]


def _target(name: str, source: str, columns: list[Column], keys: Keys, reading: Reading) -> str:
    """The kind that the columns refer to; else a new one, of their values."""
    if name in keys.tables and name != source:
        return name
    if kind := keys.referred_by(columns, name, source):
        reading.notes.append(
            f"{columns[0].table.source}: {name!r} holds ids of {kind!r}, and links to those."
        )
        return kind
    if (key := keys.likely(source)) not in columns and share_of_ids(columns, key) == 1:
        reading.notes.append(
            f"Every value of {name!r} is also an id of {columns[0].table.source}, but each is a node of its "
            f"own. To link the rows themselves, give --link-columns {shlex.quote(f'{name}={source}')}."
        )
    return f"{name} value" if name == source else name


def find_links(
    matches: Mapping[str, list[Column]],
    kinds: Mapping[Table, str],
    taken: Sequence[str],
    keys: Keys,
    reading: Reading,
) -> list[Link]:
    """A relation for each kind that has the columns of an item of --link-columns.

    Args:
        matches: the columns that each item names.
        kinds: the kind of each table.
        taken: the names of the other relations.
        keys: gets the key that a link shows a table to have.
    """
    links: list[Link] = []
    for item, columns in matches.items():
        spec, target = stated_kind(item, keys.tables)
        by_kind: dict[str, list[Column]] = {}
        for column in (columns := _without_amounts(spec, columns, reading)):
            by_kind.setdefault(kinds[column.table], []).append(column)
        plain = re.sub(r"[\W_]*[*?][\W_]*", " ", spec.rpartition(":")[2]).strip()
        stem = (plain if re.search(r"[*?]", spec) else "") or columns[0].name
        if parent := keys.parent_among(by_kind):
            del by_kind[parent]
        for source, own in by_kind.items():
            name = unused_name(stem, [*taken, *(link.name for link in links)])
            links.append(
                Link(name, source, target or parent or _target(stem, source, own, keys, reading), own)
            )
    return links


def linked_values(column: Column, reading: Reading) -> tuple[np.ndarray, Column]:
    """The table's row of each value, and the values as a column of their own."""
    is_composite = isinstance(column, CompositeKey)
    items = Items(np.arange(len(column.text)), column.text) if is_composite else joined_items(column)
    # Rows that have only "unknown" in common have nothing in common.
    missing = is_missing(items.values)
    if (worded := missing & ~is_blank(items.values)).any():
        reading.notes.append(
            f"Column {column.name!r}: {listed(pc.unique(items.values.filter(worded)).to_pylist())} "
            f"means missing, and links nothing ({worded.sum():,} cell(s))."
        )
    rows = items.rows[~missing]
    table = Table(
        column.table.role, column.table.source, lambda at: column.table.place(rows[at]), header=True
    )
    table.fill([items.values.filter(~missing)]).name_columns([column.name])
    return rows, table.columns[0]
