"""What a model remembers of its tables, so that later ones need no repeated flags.

The encoding is JSON data. Saved models hold it, so a change of meaning needs a new version. Its top level
describes the kind to label; version 2 added the task, other kinds, several edge tables and link columns.
From version 3, decimals lose the zeros that pad them, an edge table has ``blocks`` for its other columns,
a foreign key such as NULL is null, and a table takes the sheet of its name.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables.edges.ends import EDGE_FLAGS, EdgeColumns
from pyro_gsnn.data.tables.edges.links import Link
from pyro_gsnn.data.tables.features.blocks import SavedBlock
from pyro_gsnn.data.tables.features.items import ITEM_READERS
from pyro_gsnn.data.tables.features.parts import saved_columns
from pyro_gsnn.data.tables.files.formats import FORMAT_OPTIONS
from pyro_gsnn.data.tables.keys import CompositeKey, key_of
from pyro_gsnn.data.tables.roles import Declared, Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.specs import SOLE_RELATION
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.parts import NODE

Schema: TypeAlias = Mapping[str, Any]
"""An encoding of any version in today's form, with ``kinds`` from each kind's name to its part."""

VERSION = 3  # rises when an older release would misread what is remembered
_STANDING = ("knn", "blank_labels", "unknown_nodes", "feature_rows")
_BLOCK_KEYS = dict.fromkeys(ITEM_READERS, ("columns", "values")) | {
    "numbers": ("columns", "scaling"),
    "vector": ("columns", "scaling", "length"),
    "matrix": ("scaling", "length"),
}


def _place(column: Column | None) -> dict[str, Any] | None:
    if column is None:
        return None
    parts = {"parts": [part.name for part in column.parts]} if isinstance(column, CompositeKey) else {}
    return {"table": column.table.role, "name": column.name} | parts


def _layout(table: Table) -> dict[str, Any]:
    return {"header": table.header, "width": len(table.columns), "top": table.top}


def kind_encoding(name: str, sources: Sources, roles: Roles, blocks: list[SavedBlock]) -> dict[str, Any]:
    columns = {"id_column": _place(next(iter(roles.ids.values()), None)), "label_column": None}
    for flag, found in (("label_column", roles.labels), ("split_column", roles.split[:1])):
        if found:
            columns[flag] = {"table": found[0].table.role, "name": "|".join(column.name for column in found)}
    tables = {table.role: _layout(table) for table in sources.tables}
    return {"kind": name, "tables": tables, "columns": columns, "blocks": blocks}


def make_encoding(
    graph: Graph,
    options: TableOptions,
    kinds: Sequence[dict[str, Any]],
    edges: Sequence[EdgeColumns],
    edge_blocks: Mapping[str, list[SavedBlock]],
    declared: Declared,
) -> dict[str, Any]:
    settings = {name: getattr(options, name) for name in (*_STANDING, *FORMAT_OPTIONS)}
    return kinds[0] | {
        "version": VERSION,
        "task": graph.task,
        "classes": graph.class_names if graph.task == "multi-label" else [],
        "options": {name: list(v) if isinstance(v, tuple) else v for name, v in settings.items()},
        "ignores_split": (options.split_column or "").lower() == "none",
        "kept": list(map(_place, declared.kept)),
        "other_kinds": list(kinds[1:]),
        "edges": [
            {"name": ends.spec.name, "source": ends.spec.source, "target": ends.spec.target}
            | {"table": _layout(ends.source.table)}
            | {"columns": {name: column and column.name for name, column in ends.by_flag.items()}}
            | {"blocks": edge_blocks.get(ends.spec.name, []), "nullable": ends.nullable}
            for ends in edges
        ],
        "links": [vars(link) | {"columns": list(map(_place, link.columns))} for link in declared.links],
        "relations": [[relation.name, relation.source, relation.target] for relation in graph.relations],
    }


def _from_version_1(encoding: Mapping[str, Any]) -> dict[str, Any]:
    columns = {name: (encoding["columns"].get(name) or {}).get("name") for name in EDGE_FLAGS}
    edges = {"name": SOLE_RELATION, "source": NODE, "target": NODE, "columns": columns}
    used = {entry["name"] for block in encoding["blocks"] for entry in block.get("columns", ())}
    return {
        **encoding,
        "kind": NODE,
        "task": "class",
        "classes": [],
        "ignores_split": any(name.lower() == "split" for name in used),
        "columns": {name: place for name, place in encoding["columns"].items() if name not in EDGE_FLAGS},
        "other_kinds": [],
        "edges": [edges | {"table": encoding["tables"].get("edges", {})}],
        "links": [],
        "relations": [[SOLE_RELATION, NODE, NODE]],
    }


def as_schema(encoding: Mapping[str, Any]) -> Schema:
    try:
        if encoding["version"] > VERSION:
            raise InputError(
                f"The model's feature encoding has version {encoding['version']}, and this release reads up "
                f"to {VERSION}. Upgrade pyro-gsnn."
            )
        schema = _from_version_1(encoding) if encoding["version"] == 1 else dict(encoding)
        schema["kinds"] = {each["kind"]: each for each in (dict(schema), *schema["other_kinds"])}
        blocks = [block for kind in schema["kinds"].values() for block in kind["blocks"]]
        keys = {"options", "tables", "columns", "kept", "task", "classes", "edges", "links", "relations"}
        if keys <= schema.keys() and all(
            {"width", "weight", *_BLOCK_KEYS[block["kind"]]} <= block.keys() for block in blocks
        ):
            return schema
    except (KeyError, TypeError, AttributeError):
        pass
    raise InputError("The model's feature encoding is damaged. Restore the model, or fit it again.")


def with_saved_formats(
    options: TableOptions, schema: Schema, names: Sequence[str] = FORMAT_OPTIONS
) -> TableOptions:
    """The fit's separator, sheet and the like, where the options have none."""
    saved: dict[str, Any] = {name: getattr(options, name) or tuple(schema["options"][name]) for name in names}
    same = all(value == getattr(options, name) for name, value in saved.items())
    return options if same else dataclasses.replace(options, **saved)


def check_positions(sources: Sources, kind: Schema) -> None:
    """Columns without names are matched by position, so only a last column of labels may be absent."""
    label = kind["columns"]["label_column"]
    for table in (sources.nodes, sources.features):
        if table is None or table.header or not (before := kind["tables"].get(table.role)):
            continue
        last_was_label = label == {"table": table.role, "name": f"column {before['width'] - 1}"}
        widths = before["width"], before["width"] - last_was_label
        if not before["header"] and len(table.columns) not in widths:
            raise InputError(
                f"{table.source} has {len(table.columns):,} columns and no header, but the model was "
                f"fitted on {before['width']:,}. Give the same columns in the same order."
            )


def _has(table: Table, name: str) -> bool:
    """The column of this name, or all that it joins by "|"."""
    return bool(table.named(name)) or all(map(table.named, name.split("|")))


def _still_there(sources: Sources, place: Mapping[str, str] | None) -> Table | None:
    if place is None or (table := getattr(sources, place["table"])) is None:
        return None
    return table if _has(table, place["name"]) else None


def saved_id_column(sources: Sources, kind: Schema) -> str | None:
    place = kind["columns"]["id_column"]
    if place and sources.tables and _still_there(sources, place) is sources.tables[0]:
        return str(place["name"])
    return "none" if place and place["name"] == "the row number" else None


def with_saved_columns(options: TableOptions, sources: Sources, schema: Schema) -> TableOptions:
    """Options that weren't given take the fit's values, where the tables still have those columns."""
    if options.task not in (None, schema["task"]):
        raise InputError(
            f"--task is {options.task}, but the model was fitted for {schema['task']}. Leave it out."
        )
    saved = {name: schema["options"][name] for name in _STANDING} | {"task": schema["task"]}
    saved["keep_columns"] = [place["name"] for place in schema["kept"] if _still_there(sources, place)]
    label, split = schema["columns"]["label_column"], schema["columns"].get("split_column")
    if (table := _still_there(sources, label)) and table is (sources.labels or table):
        saved["label_column"] = label["name"]
    if schema["ignores_split"] or _still_there(sources, split):
        saved["split_column"] = split["name"] if split else "none"
    defaults = TableOptions()
    unset = {
        name: value for name, value in saved.items() if getattr(options, name) == getattr(defaults, name)
    }
    return dataclasses.replace(options, **unset)


def with_saved_edge_flags(
    flags: Mapping[str, str | None], table: Table, saved: Schema
) -> dict[str, str | None]:
    """``saved`` is what the fit's table of this name was like."""
    names = saved["columns"]
    if (types := names["edge_type_column"]) and not (flags["edge_type_column"] or table.named(types)):
        raise InputError(
            f"{table.source} lacks the column {types!r}, from which the model took the types of its edges. "
            f"Add it, or give --edge-type-column. {table.choices()}"
        )
    kept = {flag: name for flag, name in names.items() if name and _has(table, name)}
    kept |= {} if names["weight_column"] else {"weight_column": "none"}
    return {flag: spec or kept.get(flag) for flag, spec in flags.items()}


def saved_link_columns(link: Mapping[str, Any], tables: list[Table]) -> list[Column]:
    """The columns of one of the fit's links, in later tables."""
    first = link["columns"][0]
    if "parts" in first:
        return [key_of(saved_columns([first | {"name": name} for name in first["parts"]], tables))]
    return saved_columns(link["columns"], tables)


def saved_links(sources: Mapping[str, Sources], schema: Schema) -> list[Link]:
    """The fit's link columns, in later tables."""
    return [
        Link(**link | {"columns": saved_link_columns(link, sources[link["source"]].tables)})
        for link in schema["links"]
    ]
