"""The edges of a request, in the columns that the fit read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.edges.ends import EDGE_FLAGS
from pyro_gsnn.data.tables.edges.relations import NO_TYPE
from pyro_gsnn.data.tables.schema import Schema
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Relation
from pyro_gsnn.graph.growth import Edge
from pyro_gsnn.serving.records import Record, as_text

_HEAVIEST = 1e30  # leaves room for sums in float32


@dataclass(frozen=True)
class EdgeForm:
    """The keys of one table of edges. With a ``type_key``, each type after ``prefix`` names a relation."""

    name: str
    source_key: str = "source"
    target_key: str = "target"
    weight_key: str | None = "weight"
    type_key: str | None = None
    prefix: str = ""

    def read(self, record: Record, usual_weights: Mapping[str, float]) -> Edge:
        """``usual_weights`` has, for each relation, that of an edge which states none."""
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
        ends = record.id(self.source_key, "source"), record.id(self.target_key, "target")
        return Edge(name, *ends, float(weight))

    def example(self, relation: Relation, source: str, target: str) -> dict[str, Any]:
        fields: dict[str, Any] = {self.source_key: source, self.target_key: target}
        fields |= {self.weight_key: float(relation.edges.data[0])} if self.weight_key else {}
        return fields | ({self.type_key: relation.name.removeprefix(self.prefix)} if self.type_key else {})

    def holds(self, relation: Relation) -> bool:
        return relation.name.startswith(self.prefix) if self.type_key else relation.name == self.name


def edge_forms(graph: Graph, schema: Schema | None) -> list[EdgeForm]:
    """One for each of the fit's tables of edges; without tables, one for each relation."""
    if not (schema and schema["edges"]):
        return [EdgeForm(relation.name) for relation in graph.relations]
    several = len(schema["edges"]) + len(schema["links"]) > 1
    forms = []
    for table in schema["edges"]:
        source, target, weight, types = (table["columns"][flag] for flag in EDGE_FLAGS)
        forms.append(EdgeForm(table["name"], source, target, weight, types, f"{table['name']}/" * several))
    return forms


def form_of(record: Record, forms: Sequence[EdgeForm]) -> EdgeForm:
    """The form that the record's list is named after, or the only one, or the only one with its keys."""
    if record.group is not None:
        fitting = [form for form in forms if form.name == record.group]
    else:
        keyed = [form for form in forms if {form.source_key, form.target_key} <= record.fields.keys()]
        fitting = keyed or list(forms)
    if len(fitting) != 1:
        raise InputError(
            f"It isn't clear which of the model's edges {record.place} belongs to. Give edges as an object "
            f"with a list under any of {listed([form.name for form in forms])}."
        )
    return fitting[0]
