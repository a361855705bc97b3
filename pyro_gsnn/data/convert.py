"""Graphs from objects in memory. No other library is imported unless its object is given."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.arrays import graph_fields
from pyro_gsnn.data.pyg import read_pyg
from pyro_gsnn.data.reading import LoadedGraph, passed_on
from pyro_gsnn.data.tensors import as_array, comes_from, is_arrow_stream
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph

_WAYS_IN = {"igraph": "Convert it with .to_networkx().", "polars": "Give a DataFrame, as .collect() does."}


def _is_adjacency(frame: Any) -> bool:
    """read_csv leaves an index of numbers under columns of text, so they are compared as text."""
    return len(frame) == frame.shape[1] > 2 and set(map(str, frame.index)) == set(map(str, frame.columns))


def _table_options(source: Any, hints: dict[str, Any]) -> dict[str, Any]:
    """A dict holds the arguments of ``read_tables``, or a table for each kind and each pair of kinds."""
    if not isinstance(source, Mapping):
        are_nodes = "nodes" not in hints and (hints.get("link_columns") or hints.get("knn"))
        return {"nodes" if are_nodes else "edges": source} | hints
    if source.keys() <= {spec.name for spec in fields(TableOptions)}:
        return {**source, **hints}
    edges = {key: table for key, table in source.items() if isinstance(key, tuple) or ":" in str(key)}
    nodes = {key: table for key, table in source.items() if key not in edges}
    return {"edges": edges or None, "nodes": nodes or None} | hints


def _load_tables(
    source: Any, encoding: Mapping[str, Any] | None, hints: dict[str, Any]
) -> LoadedGraph | None:
    """None for a source that is made of arrays."""
    if comes_from(source, "networkx"):
        from pyro_gsnn.data.tables.networks import load_network

        return load_network(source, encoding, **hints)
    source = as_array(source) if is_arrow_stream(source) else source
    is_frame = comes_from(source, "pandas") and source.ndim == 2 and not _is_adjacency(source)
    if is_frame or comes_from(source, "pyarrow") or isinstance(source, Mapping):
        from pyro_gsnn.data.tables.networks import load_objects

        return load_objects(encoding, **_table_options(source, hints))
    return None


def _from_arrays(source: Any, encoding: Mapping[str, Any], hints: dict[str, Any]) -> Graph:
    hints = {name: hint.to_pandas() if is_arrow_stream(hint) else hint for name, hint in hints.items()}
    if comes_from(source, "torch_geometric"):
        return read_pyg(source, {} if "version" in encoding else encoding, hints)
    if comes_from(source, "pandas") and source.ndim == 2:
        columns = {str(name): at for at, name in enumerate(source.columns)}
        hints = {"node_ids": source.index} | hints
        source = source.to_numpy(dtype=float)[:, [columns[str(name)] for name in source.index]]
    adjacency = as_array(source)
    if sp.issparse(adjacency) or (isinstance(adjacency, np.ndarray) and adjacency.dtype.kind in "biuf"):
        return Graph(adjacency, **graph_fields(hints, adjacency.shape[0] if adjacency.ndim else 0))
    cure = "Give a Graph, PyG data, a networkx graph, an adjacency matrix, or edges in DataFrames."
    if isinstance(source, str | os.PathLike):
        cure = "For files, use read_tables or read_graph; for a data set's name, load_dataset."
    library = type(source).__module__.partition(".")[0]
    origin = "" if library == "builtins" else f" of {library}"
    raise InputError(f"A {type(source).__name__}{origin} is not a graph. {_WAYS_IN.get(library, cure)}")


def as_graph(source: Any, *, encoding: Mapping[str, Any] | None = None, **hints: Any) -> Graph:
    """A Graph from PyG data, a networkx graph, an adjacency matrix, a DataFrame of edges or a dict of tables.

    A DataFrame is pandas', or any with Arrow's stream interface, such as polars' or a DuckDB result.
    What may spoil the result is issued as a ``ReadingWarning``.

    Args:
        source: the graph. A Graph is returned as it is, but for the hints.
        encoding: a fitted model's ``encoding_``, which gives the graph its task, relations and features.
        hints: ``features``, ``labels`` (numbers or text), ``classes``, ``node_ids``, ``split``, ``name``,
            ``task`` and ``blank_labels``, and ``label_kind`` for ``HeteroData``; for DataFrames and networkx
            graphs, the arguments of ``read_tables``.
    """
    if isinstance(source, Graph):
        if not hints:
            return source
        if hints.get("task", source.task) != source.task and "labels" not in hints:
            raise InputError(f"The graph's labels are for the task {source.task!r}. Give labels too.")
        changes = graph_fields({"task": source.task} | hints, source.num_nodes, source.node_ids)
        return source.replace(**changes)
    # A stream may be readable only once, and tables may be read twice.
    hints = {name: as_array(hint) if is_arrow_stream(hint) else hint for name, hint in hints.items()}
    if loaded := _load_tables(source, encoding, hints):
        return passed_on(loaded)
    task = hints.get("task") or (encoding or {}).get("task", "class")
    graph = _from_arrays(source, encoding or {}, hints | {"task": task})
    # Later arrays don't say what their labels are, so a model has to remember it.
    return (
        graph
        if task == "class"
        else graph.replace(encoding={**(encoding or graph.encoding or {}), "task": task})
    )
