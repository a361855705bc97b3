"""DataFrames and networkx graphs for ``as_graph``. A network is a table of edges and one of nodes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import listed, name_key, texts
from pyro_gsnn.data.tables.load import load_tables
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.data.tables.sources import as_column, label_cells
from pyro_gsnn.data.tables.typed import as_arrow
from pyro_gsnn.data.tensors import as_array, as_cell
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Split

_ID = "networkx node"
_KEY = "key"
_DRAWING = ("viz", "graphics", "networkxkey")  # what graph files keep beside an edge's own attributes
_MOST_USUAL_TYPES = 100  # more are likelier to be names or remarks than relations


def with_warning(loaded: LoadedGraph, text: str) -> LoadedGraph:
    loaded.reading.warnings.append(text)
    return replace(loaded, reader_warnings=(*loaded.reader_warnings, text))


def load_objects(
    encoding: Mapping[str, Any] | None,
    *,
    split: Split | None = None,
    name: str | None = None,
    need_labels: bool = False,
    directed: bool = True,
    **options: Any,
) -> LoadedGraph:
    """As in arrays, -1 is unknown, unless it is one of two classes or ``blank_labels`` is given."""
    tables = TableOptions.resolve(**options)
    loaded = load_tables(tables, encoding, need_labels=need_labels, directed=directed)
    classes = loaded.graph.class_names
    negative = [name for name in classes if name.startswith("-")]
    if negative == ["-1"] and len(classes) > 2 and encoding is None and "blank_labels" not in options:
        loaded = load_tables(
            replace(tables, blank_labels=("-1",)), need_labels=need_labels, directed=directed
        )
        loaded = with_warning(
            loaded, "Labels of -1 were read as unknown. If -1 is a class, give blank_labels=[]."
        )
    return replace(
        loaded, graph=loaded.graph.replace(name=name or loaded.graph.name, split=split or loaded.graph.split)
    )


def _ids(nodes: Any) -> pa.Array:
    return texts(str(as_cell(node)) for node in nodes)


def _label_options(nodes: list[Any], labels: Any, task: str | None) -> dict[str, Any]:
    """An attribute's name, a table, or a sequence in the nodes' order."""
    if isinstance(labels, str):
        return {"label_column": labels}
    labels = as_array(labels)
    has_ids = hasattr(labels, "items") or getattr(getattr(labels, "dtype", None), "names", None)
    if labels is None or has_ids or isinstance(labels, os.PathLike | pa.Table):
        return {"labels": labels}
    if len(cells := label_cells(labels, task)) != len(nodes):
        raise InputError(
            f"There are {len(cells):,} labels for {len(nodes):,} nodes. Give one each, or a dict."
        )
    return {"labels": dict(zip(nodes, cells, strict=True))}


def _node_table(network: Any, wanted: Any, roles: tuple[str | None, ...]) -> pa.Table:
    """``wanted`` names the attributes that are features, or is None for all."""
    attributes = [values for _, values in network.nodes(data=True)]
    names = list(dict.fromkeys(key for values in attributes for key in values))
    if wanted is not None:
        wanted = [wanted] if isinstance(wanted, str) else list(wanted)
        if absent := [str(key) for key in wanted if key not in names]:
            raise InputError(
                f"No node has the attribute {listed(absent)}. They have {listed(list(map(str, names)))}."
            )
        names = [key for key in names if key in wanted or key in roles or str(key).endswith("_mask")]
    columns = {str(key): as_column(values.get(key) for values in attributes) for key in names}
    return pa.table({_ID: _ids(network), **columns})


def _usual_types(edges: list[Any], names: list[str]) -> str | None:
    """What tells a multigraph's relations apart. GraphML's keys name single edges, and don't."""
    named = (name for name in names if name_key(name) in words.EDGE_TYPE)
    candidates = {name: {str(edge[3].get(name)) for edge in edges} for name in named}
    if len(keys := {edge[2] for edge in edges if isinstance(edge[2], str)}) < len(edges):
        candidates.setdefault(_KEY, keys)
    return next((name for name, values in candidates.items() if 0 < len(values) <= _MOST_USUAL_TYPES), None)


def _edge_table(network: Any, flags: Mapping[str, Any]) -> tuple[pa.Table, dict[str, Any], list[str]]:
    """The table, the flags that name its columns, and other attributes that may be weights."""
    several = network.is_multigraph()
    edges = list(network.edges(keys=True, data=True) if several else network.edges(data=True))
    names = list(dict.fromkeys(key for edge in edges for key in edge[-1] if isinstance(key, str)))
    columns = {"source": _ids(edge[0] for edge in edges), "target": _ids(edge[1] for edge in edges)}
    usual_weight = next((name for name in names if name.lower() == "weight"), None)
    weight = flags.get("weight_column") or usual_weight
    if weight in names:
        cells = (as_cell(edge[-1].get(weight)) for edge in edges)
        columns[weight] = as_arrow([1 if cell is None else cell for cell in cells])
    types = flags.get("edge_type_column", _usual_types(edges, names) if several else None)
    if types in names or (several and types == _KEY) or (types and not edges):
        columns[types] = as_column(edge[-1].get(types) if types in names else edge[2] for edge in edges)
    elif types:
        raise InputError(f"No edge has the attribute {types!r}. They have {listed(names) or 'none'}.")
    others = [name for name in names if name not in columns and name_key(name) not in _DRAWING]
    columns |= {name: as_column(edge[-1].get(name) for edge in edges) for name in others}
    unused = [] if weight else [name for name in names if name_key(name) in words.WEIGHT]
    named = {"source_column": "source", "target_column": "target", "edge_type_column": types}
    return pa.table(columns), named | {"weight_column": weight if weight in names else "none"}, unused


def load_network(
    network: Any,
    encoding: Mapping[str, Any] | None = None,
    *,
    features: Any = None,
    labels: Any = None,
    name: str | None = None,
    **options: Any,
) -> LoadedGraph:
    """``labels`` and ``features`` name attributes or hold values. By default every attribute counts.

    A multigraph's relations are the values of an attribute such as ``type``, or its keys if they are text.
    """
    flags = {key: options.pop(key) for key in ("weight_column", "edge_type_column") if options.get(key)}
    asked = flags.get("weight_column", "none")
    if encoding and "version" in encoding and (before := as_schema(encoding)["edges"]):
        saved = before[0]["columns"]
        flags = saved | {"weight_column": saved["weight_column"] or "none"} | flags
    edges, flags, unused = _edge_table(network, flags)
    options |= _label_options(list(network), labels, options.get("task") or (encoding or {}).get("task"))
    if hasattr(features, "shape") or isinstance(features, os.PathLike | Mapping):
        order = (
            {"feature_rows": "order"} if hasattr(features, "shape") and not hasattr(features, "items") else {}
        )
        options = order | options | {"features": features}
        features = None if isinstance(features, os.PathLike) else []  # as --features, a file adds columns
    roles = (
        options.get("label_column", "label"),
        options.get("split_column"),
        *options.get("link_columns", ()),
    )
    tables = {"edges": edges, "nodes": _node_table(network, features, roles), "id_column": _ID}
    name = name or str(network.name) or "graph"
    loaded = load_objects(encoding, name=name, directed=network.is_directed(), **tables | options | flags)
    if asked != "none" and flags["weight_column"] == "none":
        return with_warning(loaded, f"No edge has the attribute {asked!r}, so the edges are unweighted.")
    if unused:
        return with_warning(
            loaded,
            f"The edges are unweighted. If {unused[0]!r} holds weights, give --weight-column {unused[0]}.",
        )
    return loaded
