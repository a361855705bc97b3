"""The partitioned tables, and what their columns are for, as the usual readers find it from a few rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pyro_gsnn.cluster.partitions import keys_of
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import LoadedGraph, Reading
from pyro_gsnn.data.tables import load_tables
from pyro_gsnn.data.tables.cells import TEXT
from pyro_gsnn.data.tables.columns import Columns, find_columns
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from pyro_gsnn.data.tables.ids import id_cells
from pyro_gsnn.data.tables.keys import is_stored, require_key
from pyro_gsnn.data.tables.labels.splits import possible_split_columns
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.data.tables.specs import Specs, read_specs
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


def _without_views(field: pa.Field) -> pa.Field:
    """Arrow can't take rows of the string views that polars and DuckDB hand over."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listing = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(listing(_without_views(kind.value_field)))
    return field.with_type({pa.string_view(): TEXT, pa.binary_view(): pa.large_binary()}.get(kind, kind))


@dataclass(frozen=True)
class Source:
    """One partitioned table. ``row_bytes`` is what a row takes in memory."""

    parts: ParquetParts
    role: str
    row_bytes: float

    @classmethod
    def open(cls, given: Any, role: str) -> Self:
        if not (path := Path(given).expanduser()).exists():
            raise InputError(f"{given} does not exist. Check the path.")
        parts = ParquetParts.open(path)
        parts = replace(parts, schema=pa.schema(map(_without_views, parts.schema)))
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

    def head(self) -> list[tuple[np.ndarray, pa.Table]]:
        """The first rows of a few pieces, spread over the table."""
        pieces = self.parts.pieces(self.rows_a_batch)
        seen = pieces[:: max(1, math.ceil(len(pieces) / _PIECES_SEEN))]
        return [next(self.parts.batches(each, _ROWS_SEEN)) for each in seen]


Rows = Sequence[tuple[np.ndarray, pa.Table]]
"""Batches of a table, each after its rows' numbers."""


def _own_name(ids: Column) -> str:
    if not is_stored(ids):
        raise InputError(
            f"{ids.table.source} has no column of ids, and --scheduler can't number the rows of partitions. "
            "Add one, or name it with --id-column. If the ids are a frame's index, give it a name before "
            f"writing, as in frame.index = frame.index.rename('id'). {ids.table.choices()}"
        )
    return ids.name


def _labels_apart(roles: Roles) -> np.ndarray:
    if (ids := roles.ids.get("labels")) is None:
        return np.empty(0, np.int64)
    _own_name(ids)
    return keys_of(id_cells(ids))


@dataclass(frozen=True, eq=False)
class NodeTable:
    """How the workers read the table of one kind.

    Attributes:
        ids, labels, split: the names of those columns. Only the kind to label has the last two, and not if
            its labels are a table of their own.
        types: those that ``--column-types`` gives its columns, by their names.
        labels_apart: the keys of the nodes that a table of labels names.
    """

    source: Source
    ids: str
    labels: list[str]
    split: list[str]
    blank_labels: tuple[str, ...]
    types: dict[str, str]
    labels_apart: np.ndarray

    @classmethod
    def of(cls, source: Source, kind: str, columns: Columns, is_fit: bool) -> Self:
        roles, head, options = columns.roles[kind], columns.sources[kind].nodes, columns.options
        assert head is not None
        labels = [column.name for column in roles.labels if column.table is head]
        # Training nodes may be too rare to be among the rows seen.
        split = roles.split or (possible_split_columns(head) if is_fit and not options.split_column else [])
        types = {each.name: name for each, name in columns.declared.types.items() if each.table is head}
        names = [column.name for column in split if labels]
        return cls(
            source,
            _own_name(roles.ids["nodes"]),
            labels,
            names,
            options.blank_labels,
            types,
            _labels_apart(roles),
        )

    def ids_in(self, nodes: Table) -> Column:
        return require_key(nodes, self.ids, "--id-column")


def _with_rows(
    options: TableOptions,
    specs: Specs,
    nodes: Mapping[str, tuple[Source, Rows]],
    edges: Mapping[str, Source],
) -> TableOptions:
    """With these rows of the node tables, and the first of the edge tables, in place of their paths."""
    tables = {kind: source.parts.joined("nodes", rows) for kind, (source, rows) in nodes.items()}
    heads = {}
    for spec in specs.edges:
        key = (spec.source, spec.name, spec.target) if spec.has_kinds else (spec.name,)
        heads[key] = edges[spec.name].parts.joined("edges", edges[spec.name].head())
    return replace(options, nodes=tables, edges=heads or None)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Attributes:
    nodes: by kind, the one to label first. A kind without a table is not among them.
    edges: by the name of the relation.
    options: the user's, with the columns that were guessed now named, so that any rows are read alike.
    """

    specs: Specs
    nodes: dict[str, NodeTable]
    edges: dict[str, Source]
    options: TableOptions
    encoding: Mapping[str, Any] | None

    @classmethod
    def open(cls, options: TableOptions, encoding: Mapping[str, Any] | None = None) -> Self:
        """``encoding`` is a fitted model's."""
        schema = encoding and as_schema(encoding)
        specs = read_specs(options, schema, Reading())
        if specs.nodes[specs.kind] is None:
            raise InputError(
                "--scheduler needs --nodes for the kind to label: a folder of Parquet files, or one."
            )
        sources = {
            kind: Source.open(given, "nodes") for kind, given in specs.nodes.items() if given is not None
        }
        edges = {spec.name: Source.open(spec.given, "edges") for spec in specs.edges}
        if len(edges) < len(specs.edges):
            raise InputError(
                "--scheduler can't serve two tables of one relation. Put their files in one folder."
            )
        heads = {kind: (source, source.head()) for kind, source in sources.items()}
        columns = find_columns(_with_rows(options, specs, heads, edges), schema, not schema, Reading())
        nodes = {kind: NodeTable.of(source, kind, columns, not schema) for kind, source in sources.items()}
        own = nodes[specs.kind]
        options = replace(
            options,
            id_column=tuple(f"{kind}={table.ids}" for kind, table in nodes.items()),
            label_column=options.label_column or "|".join(own.labels) or None,
            split_column=options.split_column or next(iter(own.split), None),
            blank_labels=columns.options.blank_labels,
            unknown_nodes=columns.options.unknown_nodes,
        )
        return cls(specs, nodes, edges, options, encoding)

    def partitions_for(self, memory_limits: list[int]) -> int:
        sources = [table.source for table in self.nodes.values()]
        of_nodes = (len(each.parts) * (_BYTES_A_NODE + _COPIES_OF_A_ROW * each.row_bytes) for each in sources)
        of_edges = (len(each.parts) * _BYTES_AN_EDGE for each in self.edges.values())
        return partitions_for(max(*of_nodes, *of_edges, 0), memory_limits)

    def _with_gathered(self, gathered: Mapping[str, Rows]) -> TableOptions:
        nodes = {kind: (self.nodes[kind].source, rows) for kind, rows in gathered.items()}
        return _with_rows(self.options, self.specs, nodes, self.edges)

    def columns(self, gathered: Mapping[str, Rows]) -> Columns:
        """What ``load`` takes the columns for, given these rows of each node table."""
        schema = self.encoding and as_schema(self.encoding)
        return find_columns(self._with_gathered(gathered), schema, not schema, Reading())

    def load(self, gathered: Mapping[str, Rows], relations: Sequence[Sequence[str]]) -> LoadedGraph:
        """These rows of each node table, as a graph whose ``relations`` have no edges."""
        return load_tables(self._with_gathered(gathered), self.encoding, empty_relations=relations)
