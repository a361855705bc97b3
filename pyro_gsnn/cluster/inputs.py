"""The partitioned tables, and what their columns are for, as the usual readers find it from a few rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pyro_gsnn.cluster.partitions import keys_of
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import LoadedGraph, Reading
from pyro_gsnn.data.tables import load_tables
from pyro_gsnn.data.tables.columns import Columns, find_columns
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from pyro_gsnn.data.tables.ids import id_cells
from pyro_gsnn.data.tables.labels.splits import possible_split_columns
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

_PIECES_SEEN, _ROWS_SEEN = 8, 512  # to tell the columns apart
_BYTES_A_BATCH = 2**24  # a task holds about ten copies of that
# What a task needs at its peak, as measured.
_LIBRARIES_BYTES, _BYTES_A_NODE, _COPIES_OF_A_ROW, _BYTES_AN_EDGE = 600e6, 8000, 6, 300
_LEAST_TASK_BYTES = 100e6


def partitions_for(needed: float, memory_limits: list[int]) -> int:
    """So many that a task's share of the ``needed`` bytes fits the smallest worker, and each has a task."""
    room = max(0.8 * min(memory_limits) - _LIBRARIES_BYTES, _LEAST_TASK_BYTES)  # Dask pauses beyond that
    return max(math.ceil(needed / room), len(memory_limits))


@dataclass(frozen=True)
class Source:
    """One partitioned table. ``row_bytes`` is what a row takes in memory."""

    parts: ParquetParts
    role: str
    row_bytes: float

    @classmethod
    def open(cls, given: Any, role: str) -> Self:
        if given is None:
            raise InputError(f"--scheduler needs --{role}: a folder of Parquet files, or one such file.")
        if not (path := Path(given).expanduser()).exists():
            kinds = " --scheduler can't serve KIND=FILE." if "=" in str(given) else ""
            raise InputError(f"{given} does not exist. Check the path.{kinds}")
        parts = ParquetParts.open(path)
        first = next((rows for piece in parts.pieces() for _, rows in parts.batches(piece, _ROWS_SEEN)), None)
        if first is None:
            raise InputError(f"{given} has no {role}. Export it again.")
        return cls(parts, role, first.nbytes / len(first))

    @property
    def rows_a_batch(self) -> int:
        # An edge of two small numbers grows to this on its way through a task.
        return max(1, int(_BYTES_A_BATCH / max(self.row_bytes, 32)))

    @property
    def pieces(self) -> int:
        """How many tasks read it."""
        return len(self.parts.pieces(self.rows_a_batch))

    def batches(self, piece: int) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """That piece's rows, after their numbers in the whole table."""
        return self.parts.batches(self.parts.pieces(self.rows_a_batch)[piece], self.rows_a_batch)

    def head(self) -> Table:
        """The first rows of a few pieces, spread over the table."""
        pieces = self.parts.pieces(self.rows_a_batch)
        seen = pieces[:: max(1, math.ceil(len(pieces) / _PIECES_SEEN))]
        return self.parts.joined(self.role, [next(self.parts.batches(each, _ROWS_SEEN)) for each in seen])


def _own_name(ids: Column) -> str:
    if ids not in ids.table.columns:
        raise InputError(
            f"{ids.table.source} has no column of ids, and --scheduler can't number the rows of partitions. "
            "Add one, or name it with --id-column. If the ids are a frame's index, give it a name before "
            f"writing, as in frame.index = frame.index.rename('id'). {ids.table.choices()}"
        )
    return ids.name


def _labels_apart(columns: Columns) -> np.ndarray:
    if (ids := columns.roles[columns.kind].ids.get("labels")) is None:
        return np.empty(0, np.int64)
    _own_name(ids)
    return keys_of(id_cells(ids))


@dataclass(frozen=True, eq=False)
class Inputs:
    """Attributes:
    options: the user's, with the columns that were guessed now named, so that any rows are read alike.
    ends, weight: columns of the edges.
    labels, split: columns of the nodes; none if the labels are a table of their own.
    labels_apart: the keys of the nodes that such a table names.
    """

    nodes: Source
    edges: Source
    options: TableOptions
    encoding: Mapping[str, Any] | None
    ends: tuple[str, str]
    weight: str | None
    labels: list[str]
    split: list[str]
    labels_apart: np.ndarray

    @classmethod
    def open(cls, options: TableOptions, encoding: Mapping[str, Any] | None = None) -> Self:
        """``encoding`` is a fitted model's."""
        nodes, edges = Source.open(options.nodes, "nodes"), Source.open(options.edges, "edges")
        head, schema = nodes.head(), encoding and as_schema(encoding)
        columns = find_columns(
            replace(options, nodes=head, edges=edges.head()), schema, not schema, Reading()
        )
        roles, [ends] = columns.roles[columns.kind], columns.edges
        labels = [column.name for column in roles.labels if column.table is head]
        # Training nodes may be too rare to be among the rows seen.
        split = roles.split or (
            [] if columns.options.split_column or schema else possible_split_columns(head)
        )
        names = [column.name for column in split if labels]
        options = replace(
            options,
            id_column=(_own_name(roles.ids["nodes"]),),
            label_column=options.label_column or "|".join(labels) or None,
            split_column=options.split_column or next(iter(names), None),
            blank_labels=columns.options.blank_labels,
            unknown_nodes=columns.options.unknown_nodes,
        )
        weight = ends.weight.name if ends.weight else None
        between = ends.source.name, ends.target.name
        return cls(nodes, edges, options, encoding, between, weight, labels, names, _labels_apart(columns))

    def ids_in(self, nodes: Table) -> Column:
        return nodes.require(self.options.id_column[0], "--id-column")

    def partitions_for(self, memory_limits: list[int]) -> int:
        a_node = _BYTES_A_NODE + _COPIES_OF_A_ROW * self.nodes.row_bytes
        needed = max(len(self.nodes.parts) * a_node, len(self.edges.parts) * _BYTES_AN_EDGE)
        return partitions_for(needed, memory_limits)

    def load(self, nodes: Table) -> LoadedGraph:
        """Some rows of the node table, as a graph without edges."""
        options = replace(self.options, nodes=nodes, edges=self.edges.head())
        return load_tables(options, self.encoding, with_edges=False)
