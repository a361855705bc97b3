"""The nodes of a request, in the columns that the fit read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.assembly import build_kind
from pyro_gsnn.data.tables.cells import listed, name_key, texts
from pyro_gsnn.data.tables.edges.links import linked_values
from pyro_gsnn.data.tables.files.matrices import as_matrix
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.schema import Schema, saved_link_columns
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features, Kind
from pyro_gsnn.graph.growth import Edge
from pyro_gsnn.serving.records import Record, as_table, is_plain

FEATURES = "features"
"""The key of features that the fit got as an array."""
_NO_COLUMN = "the row number", "the index", "networkx node"  # what the readers call ids that no column holds


def _array_row(record: Record, width: int) -> sp.csr_array:
    given, row = record.get(FEATURES), np.zeros((1, width))
    try:
        if isinstance(given, Mapping) and all(int(column) >= 0 for column in given):
            row[0, [int(column) for column in given]] = list(given.values())
        else:
            row[0] = np.asarray(given, float).reshape(width)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{record.place} needs {FEATURES!r}: a list of {width:,} numbers, or an object from positions "
            f"(0 to {width - 1:,}) to the numbers that aren't 0."
        ) from error
    return sp.csr_array(row)


def _stacked(matrices: list[Any], order: np.ndarray) -> Features | None:
    """The rows of all ``matrices``, in this order. None for a kind without features."""
    if matrices[0] is None:
        return None
    if isinstance(matrices[0], np.ndarray):
        return np.vstack(matrices)[order]
    return sp.vstack(matrices, format="csr")[order]


def _example_fields(block: Mapping[str, Any]) -> dict[str, Any]:
    names = [entry["name"] for entry in block.get("columns", ())]
    if block["kind"] == "numbers":
        is_number = (entry["type"] == "number" for entry in block["columns"])
        return {name: 0.0 if number else "2020-01-31" for name, number in zip(names, is_number, strict=True)}
    if "values" in block:
        return {names[0]: str(block["values"][0]) if block["values"] else ""}
    return {names[0]: [0.0] * block["length"]} if names else {}


@dataclass(frozen=True, eq=False)
class NodeForm:
    """How the nodes of one kind are written.

    Attributes:
        blocks: how the fit made features of a table's columns; None if it got them as they are.
        links: the fit's link columns in this kind's table.
        array_width: of the features that go under ``FEATURES``; 0 if none do.
    """

    kind: Kind
    id_key: str
    blocks: list[dict[str, Any]] | None
    links: list[dict[str, Any]]
    array_width: int

    @classmethod
    def of(cls, kind: Kind, schema: Schema | None) -> Self:
        if schema is None:
            return cls(kind, "id", None, [], 0 if kind.features is None else kind.features.shape[1])
        saved = schema["kinds"][kind.name]
        id_key = (saved["columns"]["id_column"] or {}).get("name", "id")
        links = [link for link in schema["links"] if link["source"] == kind.name]
        width = sum(block["length"] for block in saved["blocks"] if block["kind"] == "matrix")
        return cls(kind, "id" if id_key in _NO_COLUMN else id_key, saved["blocks"], links, width)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._column_types))

    @cached_property
    def _column_types(self) -> list[tuple[str, str]]:
        entries = [entry for part in (*(self.blocks or ()), *self.links) for entry in part.get("columns", ())]
        return [
            (name, entry.get("type", "link"))
            for entry in entries
            for name in entry.get("parts", [entry["name"]])
        ]

    @cached_property
    def _feature_keys(self) -> set[str]:
        names = [*self.columns, FEATURES] if self.array_width else self.columns
        return {name_key(name) for name in names}

    def id_of(self, record: Record) -> str:
        return record.id(self.id_key, *(key for key in ("id", "node") if key not in self.columns))

    def describes(self, record: Record) -> bool:
        """Whether the record says more of its node than the id, even under a key in the wrong case."""
        given = record.fields.keys() - ({self.id_key, "id", "node"} - set(self.columns))
        return any(name_key(str(key)) in self._feature_keys for key in given)

    def read(self, records: Sequence[Record], ids: Sequence[str]) -> tuple[Kind, list[Edge]]:
        """The nodes ``ids`` with the fit's features, and an edge for each value of a link column.

        Each of ``records`` is read, or refused, as it would be alone. A table's readers take a column's type,
        decimal mark and order of dates from all its cells, so only plain records share a table.
        """
        plain: list[int] = []
        alone: list[int] = []
        for row, record in enumerate(records):
            if absent := [name for name in self.columns if name not in record.fields]:
                raise InputError(
                    f"{record.place} lacks {listed(absent)}, which the model was fitted on. Add them, null "
                    f"where unknown. To ask about a node of the graph, check the id {ids[row]!r}."
                )
            shares = all(is_plain(record.fields[name], kind) for name, kind in self._column_types)
            (plain if shares else alone).append(row)
        groups = [rows for rows in (plain, *([row] for row in alone)) if rows]
        matrices, edges = [], []
        for rows in groups:
            kind, linked = self._read_together([records[row] for row in rows], [ids[row] for row in rows])
            matrices.append(kind.features)
            edges += linked
        features = _stacked(matrices, np.argsort(plain + alone))
        return replace(kind, size=len(ids), features=features, node_ids=np.array(ids, object)), edges

    def _read_together(self, records: Sequence[Record], ids: Sequence[str]) -> tuple[Kind, list[Edge]]:
        table = self._table(records, ids)
        rows = [_array_row(record, self.array_width) for record in records if self.array_width]
        array = sp.vstack(rows, format="csr") if rows else None
        if self.blocks is None:
            return replace(self.kind, size=len(ids), features=array, node_ids=np.array(ids, object)), []
        matrix = None if array is None else as_matrix(array.toarray(), repr(FEATURES))
        reading, order = Reading(), dict.fromkeys(("nodes", "features"), np.arange(len(ids)))
        nodes, sources = Nodes(table.columns[-1], "add", reading), Sources(nodes=table, matrix=matrix)
        kind, _ = build_kind(self.kind.name, nodes, sources, Roles(), order, self.blocks, reading)
        return kind, list(self._linked(table, ids))

    def _table(self, records: Sequence[Record], ids: Sequence[str]) -> Table:
        """The fit's columns, and then the ids."""
        return as_table(records, "nodes", self.columns, {"(id)": texts(ids)})

    def _linked(self, table: Table, ids: Sequence[str]) -> Iterator[Edge]:
        for link in self.links:
            for column in saved_link_columns(link, [table]):
                rows, values = linked_values(column, Reading())
                for row, value in zip(rows, values.text.to_pylist(), strict=True):
                    yield Edge(link["name"], ids[row], value, 1.0)

    def example(self, node: str) -> dict[str, Any]:
        """A record of the right form, with made-up values."""
        fields: dict[str, Any] = {self.id_key: node}
        for block in self.blocks or ():
            fields |= _example_fields(block)
        fields |= {name: "" for name in self.columns if name not in fields}
        return fields | ({FEATURES: [0.0] * self.array_width} if self.array_width else {})
