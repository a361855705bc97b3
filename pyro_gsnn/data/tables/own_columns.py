"""Which of a table's columns a report shows beside each node."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from pyro_gsnn.data.own_columns import OwnColumns
from pyro_gsnn.data.tables.roles import Declared, Roles
from pyro_gsnn.data.tables.table import Column

MOST_COLUMNS = 30  # more than a reader takes in; the rest of a wide table need not outlive the reading
_MOST_BYTES = 128_000_000  # of cells, which stay in memory throughout the fit


def _row_of_each_node(node_of_row: np.ndarray, num_nodes: int) -> np.ndarray:
    rows, placed = np.full(num_nodes, -1, np.int32), np.flatnonzero(node_of_row >= 0)
    rows[node_of_row[placed]] = placed
    return rows


def own_columns(
    roles: Roles, declared: Declared, rows: Mapping[str, np.ndarray], num_nodes: int
) -> OwnColumns:
    """The kept columns and the features, never an ignored one. ``rows`` has the node of each table row."""
    tables = {column.table for column in roles.ids.values()}
    kept = [column for column in declared.kept if column.table in tables and column not in roles.labels]
    flat: list[Column] = [
        each for each in (*kept, *roles.features) if not pa.types.is_nested(each.values.type)
    ]
    sizes = np.cumsum([column.values.nbytes for column in flat[:MOST_COLUMNS]])
    shown = flat[: np.searchsorted(sizes, _MOST_BYTES)]
    places = {role: _row_of_each_node(rows[role], num_nodes) for role in {each.table.role for each in shown}}
    return OwnColumns({each.name: (each.values, places[each.table.role]) for each in shown}, len(flat))
