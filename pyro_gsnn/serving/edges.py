"""The edges of a request, in the columns that the fit read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.edges.ends import EDGE_FLAGS
from pyro_gsnn.data.tables.edges.features import read_features
from pyro_gsnn.data.tables.edges.relations import NO_TYPE
from pyro_gsnn.data.tables.features.blocks import SavedBlock
from pyro_gsnn.data.tables.schema import Schema
from pyro_gsnn.data.tensors import as_cell
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Relation
from pyro_gsnn.graph.growth import Edge
from pyro_gsnn.serving.records import Record, as_table, as_text, is_plain

_HEAVIEST = 1e30  # leaves room for sums in float32


@dataclass(frozen=True, eq=False)
class EdgeForm:
    """The keys of one table of edges. With a ``type_key``, each type after ``prefix`` names a relation.

    Attributes:
        blocks: how the fit read the table's other columns.
        nullable: whether an end may be null.
    """

    name: str
    source_key: str = "source"
    target_key: str = "target"
    weight_key: str | None = "weight"
    type_key: str | None = None
    prefix: str = ""
    blocks: Sequence[SavedBlock] = ()
    nullable: bool = False

    def read(self, records: Sequence[Record], usual_weights: Mapping[str, float]) -> list[Edge]:
        """An edge for each record. ``usual_weights`` has, by relation, that of an edge that states none."""
        edges = [self._edge(record, usual_weights) for record in records]
        for rows, features in self._features(records) if self.blocks else ():
            for at, row in enumerate(rows):
                edges[row] = replace(edges[row], features=features[[at]])
        return edges

    def _features(self, records: Sequence[Record]) -> Iterator[tuple[list[int], Any]]:
        """Groups of records with their features, read as the fit's table was, and as each would be alone."""
        records = [_with_attributes_apart(record) for record in records]
        groups: dict[tuple[tuple[str, ...], int | None], list[int]] = defaultdict(list)
        for row, record in enumerate(records):
            given = {block["name"]: block["type"] for block in self.blocks if block["name"] in record.fields}
            shares = all(is_plain(record.fields[name], kind) for name, kind in given.items())
            groups[tuple(given), None if shares else row].append(row)
        for (names, _), rows in groups.items():
            if names:
                table = as_table([records[row] for row in rows], "edges", names)
                yield rows, read_features(table, self.blocks, Reading())[0]

    def _end(self, record: Record, key: str, usual_key: str) -> str | None:
        is_null = any(record.get(part) in (None, "") for part in record.fields_of(key))
        return None if self.nullable and is_null else record.id(key, usual_key)

    def _edge(self, record: Record, usual_weights: Mapping[str, float]) -> Edge:
        name = self.name
        if self.type_key:
            given = record.get(self.type_key)
            name = self.prefix + (NO_TYPE if given in (None, "") else as_text(given))
            if name not in usual_weights:
                types = [
                    each.removeprefix(self.prefix) for each in usual_weights if each.startswith(self.prefix)
                ]
                raise InputError(
                    f"{record.place} has the {self.type_key!r} {given!r}; the fit had {listed(types)}."
                )
        weight = usual_weights[name] if record.get(self.weight_key) is None else record.get(self.weight_key)
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < _HEAVIEST:
            raise InputError(
                f"{record.place} has the {self.weight_key!r} {weight!r}; give a number from 0 up."
            )
        ends = self._end(record, self.source_key, "source"), self._end(record, self.target_key, "target")
        return Edge(name, *ends, float(weight))

    def example(self, relation: Relation, source: str, target: str) -> dict[str, Any]:
        fields: dict[str, Any] = {self.source_key: source, self.target_key: target}
        fields |= {self.weight_key: float(relation.edges.data[0])} if self.weight_key else {}
        return fields | ({self.type_key: relation.name.removeprefix(self.prefix)} if self.type_key else {})

    def holds(self, relation: Relation) -> bool:
        return relation.name.startswith(self.prefix) if self.type_key else relation.name == self.name


def _with_attributes_apart(record: Record) -> Record:
    """PyG's ``edge_attr`` comes as a list, and each of its numbers is a column."""
    if (values := record.fields.get("edge_attr")) is None:
        return record
    values = values if isinstance(values := as_cell(values), list | tuple) else [values]
    return replace(record, fields={**record.fields, **{f"edge_attr[{at}]": v for at, v in enumerate(values)}})


def _blocks_of(relation: Relation) -> list[SavedBlock]:
    """For edges that no table gave."""
    return [
        {"name": block.name, "type": "number"}
        if block.kind == "numbers"
        else {"name": block.name, "type": "category", "values": list(block.names or ())}
        for block in (relation.events.blocks if relation.events is not None else ())
    ]


def edge_forms(graph: Graph, schema: Schema | None) -> list[EdgeForm]:
    """One for each of the fit's tables of edges; without tables, one for each relation."""
    if not (schema and schema["edges"]):
        return [EdgeForm(relation.name, blocks=_blocks_of(relation)) for relation in graph.relations]
    several = len(schema["edges"]) + len(schema["links"]) > 1
    forms = []
    for table in schema["edges"]:
        source, target, weight, types = (table["columns"][flag] for flag in EDGE_FLAGS)
        prefix, blocks = f"{table['name']}/" * several, table.get("blocks", ())
        forms.append(
            EdgeForm(
                table["name"], source, target, weight, types, prefix, blocks, table.get("nullable", False)
            )
        )
    return forms


def form_of(record: Record, forms: Sequence[EdgeForm]) -> EdgeForm:
    """The form that the record's list is named after, or the only one, or the only one with its keys."""
    if record.group is not None:
        fitting = [form for form in forms if form.name == record.group]
    else:
        keyed = [
            form for form in forms if record.fields_of(form.source_key) and record.fields_of(form.target_key)
        ]
        fitting = keyed or list(forms)
    if len(fitting) != 1:
        raise InputError(
            f"It isn't clear which of the model's edges {record.place} belongs to. Give edges as an object "
            f"with a list under any of {listed([form.name for form in forms])}."
        )
    return fitting[0]
