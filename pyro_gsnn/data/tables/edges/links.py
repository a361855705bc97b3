"""Link columns: rows that share a value are linked through a node for it, at one edge a cell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import is_blank, is_missing, listed
from pyro_gsnn.data.tables.features.guesses import is_numeric
from pyro_gsnn.data.tables.features.items import joined_items
from pyro_gsnn.data.tables.specs import unused_name
from pyro_gsnn.data.tables.table import Column, Table


@dataclass(frozen=True)
class Link:
    """A relation from the rows of the kind ``source`` to the ``target`` nodes that ``columns`` name."""

    name: str
    source: str
    target: str
    columns: list[Column]


def find_links(
    matches: Mapping[str, list[Column]], kinds: Mapping[Table, str], taken: Sequence[str], reading: Reading
) -> list[Link]:
    """``matches`` has the columns that each item of --link-columns names; ``taken`` the other relations."""
    links: list[Link] = []
    for spec, columns in matches.items():
        amounts = [column for column in columns if "*" in spec and is_numeric(column)]
        if 0 < len(amounts) < len(columns):
            columns = [column for column in columns if column not in amounts]
            reading.notes.append(
                f"{spec!r} also matches {listed([column.name for column in amounts])}, which hold numbers "
                "where the others hold names, and stay features. To link by one, give its whole name."
            )
        plain = re.sub(r"[\W_]*[*?][\W_]*", " ", spec.rpartition(":")[2]).strip()
        target = (plain if re.search(r"[*?]", spec) else "") or columns[0].name
        for source in dict.fromkeys(kinds[column.table] for column in columns):
            own = [column for column in columns if kinds[column.table] == source]
            name = unused_name(target, [*taken, *(link.name for link in links)])
            links.append(Link(name, source, f"{target} value" if target == source else target, own))
    return links


def linked_values(column: Column, reading: Reading) -> tuple[np.ndarray, Column]:
    """The table's row of each value, and the values as a column of their own."""
    items = joined_items(column)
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
