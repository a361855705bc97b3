"""The nodes' columns as the user wrote them, for a report to show."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True, eq=False)
class OwnColumns:
    """The first columns of one kind of node.

    Attributes:
        columns: by name, the cells of a table and the (nodes,) row of each node in it, or -1.
        total: how many columns the kind has.
    """

    columns: dict[str, tuple[pa.Array, np.ndarray]]
    total: int

    def at(self, nodes: np.ndarray) -> dict[str, pa.Array]:
        """Each column's cells for these nodes; null for a node that has no row."""
        return {
            name: cells.take(pa.array(rows[nodes], mask=rows[nodes] < 0))
            for name, (cells, rows) in self.columns.items()
        }
