"""What a model remembers of its tables, so that later ones need no repeated flags.

The encoding is JSON data. Saved models hold it, so a change of meaning needs a new version.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables.blocks import Block
from pyro_gsnn.data.tables.edges import EdgeColumns
from pyro_gsnn.data.tables.formats import FORMAT_OPTIONS
from pyro_gsnn.data.tables.items import ITEM_READERS
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError

VERSION = 1
_STANDING = ("knn", "blank_labels", "unknown_nodes", "feature_rows")
_BLOCK_KEYS = dict.fromkeys(ITEM_READERS, ("columns", "values")) | {
    "numbers": ("columns", "scaling"),
    "vector": ("columns", "scaling", "length"),
    "matrix": ("scaling", "length"),
}


def _place(column: Column | None) -> dict[str, str] | None:
    return None if column is None else {"table": column.table.role, "name": column.name}


def make_encoding(
    options: TableOptions, sources: Sources, roles: Roles, ends: EdgeColumns | None, blocks: list[Block]
) -> dict[str, Any]:
    columns = {"id_column": next(iter(roles.ids.values()), None), "label_column": roles.label}
    if ends:
        columns |= {"source_column": ends.source, "target_column": ends.target, "weight_column": ends.weight}
    settings = {name: getattr(options, name) for name in (*_STANDING, *FORMAT_OPTIONS)}
    return {
        "version": VERSION,
        "options": {
            name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()
        },
        "tables": {
            table.role: {"header": table.header, "width": len(table.columns), "top": table.top}
            for table in sources.tables
        },
        "columns": {name: _place(column) for name, column in columns.items()},
        "kept": list(map(_place, roles.kept)),
        "blocks": blocks,
    }


def check_encoding(encoding: Mapping[str, Any]) -> None:
    try:
        if encoding["version"] > VERSION:
            raise InputError(
                f"The model's feature encoding has version {encoding['version']}, and this release reads up "
                f"to {VERSION}. Upgrade pyro-gsnn."
            )
        whole = {"options", "tables", "columns", "kept"} <= encoding.keys() and all(
            {"width", "weight", *_BLOCK_KEYS[block["kind"]]} <= block.keys() for block in encoding["blocks"]
        )
    except (KeyError, TypeError, AttributeError):
        whole = False
    if not whole:
        raise InputError("The model's feature encoding is damaged. Restore the model, or fit it again.")


def with_saved_formats(
    options: TableOptions, encoding: Mapping[str, Any], names: Sequence[str] = FORMAT_OPTIONS
) -> TableOptions:
    """The fit's separator, sheet and the like, where the options have none."""
    saved: dict[str, Any] = {
        name: getattr(options, name) or tuple(encoding["options"][name]) for name in names
    }
    same = all(value == getattr(options, name) for name, value in saved.items())
    return options if same else dataclasses.replace(options, **saved)


def _check_positions(sources: Sources, encoding: Mapping[str, Any]) -> None:
    """Columns without names are matched by position, so only a last column of labels may be absent."""
    label = encoding["columns"]["label_column"]
    for table in (sources.nodes, sources.features):
        if table is None or table.header or not (before := encoding["tables"].get(table.role)):
            continue
        last_was_label = label == {"table": table.role, "name": f"column {before['width'] - 1}"}
        if not before["header"] and len(table.columns) not in (
            before["width"],
            before["width"] - last_was_label,
        ):
            raise InputError(
                f"{table.source} has {len(table.columns):,} columns and no header, but the model was "
                f"fitted on {before['width']:,}. Give the same columns in the same order."
            )


def with_saved_columns(options: TableOptions, sources: Sources, encoding: Mapping[str, Any]) -> TableOptions:
    """Options that weren't given take the fit's values, where the tables still have those columns."""
    _check_positions(sources, encoding)

    def still_there(place: Mapping[str, str] | None) -> Column | None:
        table = place and getattr(sources, place["table"])
        return table.named(place["name"]) if place and table else None

    defaults = TableOptions()
    saved = {name: encoding["options"][name] for name in _STANDING}
    saved["keep_columns"] = [column.name for column in map(still_there, encoding["kept"]) if column]
    main = next(iter(sources.of_nodes), None)
    for name, place in encoding["columns"].items():
        column = still_there(place)
        if name == "id_column" and column and column.table is not main:
            continue
        if column and not (name == "label_column" and sources.labels and column.table is not sources.labels):
            saved[name] = column.name
        elif (name == "weight_column" and not place) or (place and place["name"] == "the row number"):
            saved[name] = "none"
    unset = {
        name: value for name, value in saved.items() if getattr(options, name) == getattr(defaults, name)
    }
    return dataclasses.replace(options, **unset)
