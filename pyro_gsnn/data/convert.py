"""Graphs from objects in memory. No other library is imported unless its object is given."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Graph, Split


def _comes_from(source: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(source).__mro__)


def _as_array(values: Any) -> Any:
    """A torch tensor as numpy or scipy; anything else as it is."""
    if not _comes_from(values, "torch"):
        return values
    tensor = values.detach().cpu()
    tensor = tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.csr_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), shape=tuple(tensor.shape))


def _numbered(values: np.ndarray, classes: Any) -> dict[str, Any]:
    """Numbers are positions in the classes, unless most of those would be empty, as with years."""
    if classes is None and values.dtype.kind in "iuf" and values.ndim == 1:
        given = (values != UNKNOWN) & ~np.isnan(values)
        used = np.unique(values[given])
        if len(used) and used[0] >= 0 and 2 * len(used) < used[-1] < 2**53 and not (used % 1).any():
            return {
                "labels": np.where(given, np.searchsorted(used, values), UNKNOWN),
                "classes": used.astype(int),
            }
    return {"labels": values, "classes": classes}


def _labelling(labels: Any, classes: Any) -> dict[str, Any]:
    """Graph's labels and classes, from class numbers, one-hot rows or text. None, NaN and "" are unknown."""
    if labels is None:
        return {"labels": None, "classes": classes}
    labels = _as_array(labels)
    values = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all() or values.sum(axis=1).max() > 1:
            raise InputError(
                f"The labels have shape {values.shape} and aren't one-hot. Give a node one class."
            )
        values = np.where(values.sum(axis=1) == 1, values.argmax(axis=1), UNKNOWN)
    values = values[:, 0] if values.ndim == 2 else values
    if values.dtype.kind in "biuf" or values.ndim != 1:
        return _numbered(values, classes)

    from pyro_gsnn.data.tables.cells import natural_order
    from pyro_gsnn.data.tables.typed import is_absent

    cells = [None if is_absent(cell) else cell for cell in values.astype(object).tolist()]
    if all(cell is None or isinstance(cell, int | float | np.number) for cell in cells):
        return _numbered(np.array(cells, dtype=float), classes)
    names = [
        "" if cell is None else (cell.decode() if isinstance(cell, bytes) else str(cell)).strip()
        for cell in cells
    ]
    classes = sorted(set(names) - {""}, key=natural_order) if classes is None else list(classes)
    numbers = {"": UNKNOWN} | {str(name): at for at, name in enumerate(classes)}
    if strangers := set(names) - numbers.keys():
        raise InputError(f"The label {min(strangers)!r} is not among the classes {classes}. Add it to them.")
    return {"labels": np.array([numbers[name] for name in names]), "classes": classes}


def _fields(hints: dict[str, Any]) -> dict[str, Any]:
    """Graph's arguments, from hints that may be tensors or text."""
    if unknown := hints.keys() - {"features", "labels", "classes", "node_ids", "split", "name"}:
        raise InputError(
            f"as_graph takes no {min(unknown)!r} for this source. "
            "It takes features, labels, classes, node_ids, split and name."
        )
    fields = dict(hints)
    if "features" in hints:
        features = _as_array(hints["features"])
        fields["features"] = np.asarray(features)[:, None] if np.ndim(features) == 1 else features
    if "labels" in hints:
        fields |= _labelling(hints["labels"], hints.get("classes"))
    return fields


def _pyg_split(data: Any, labels: np.ndarray) -> Split | None:
    masks = [_as_array(getattr(data, f"{role}_mask", None)) for role in ("train", "val", "test")]
    if all(mask is None for mask in masks):
        return None
    parts = []
    for mask in masks:
        if mask is not None and mask.size != len(labels) and mask.ndim > 1:
            raise InputError(
                f"The masks have shape {mask.shape}, which is several splits. Choose one: "
                "data.train_mask = data.train_mask[:, 0], and likewise the others."
            )
        rows = np.empty(0, int) if mask is None else mask.ravel()
        rows = np.flatnonzero(rows) if len(rows) == len(labels) and rows.max() <= 1 else rows
        parts.append(rows)
    if masks[0] is None:
        parts[0] = np.setdiff1d(np.flatnonzero(labels != UNKNOWN), np.concatenate(parts))
    return Split(*parts)


def _from_pyg(data: Any, hints: dict[str, Any]) -> Graph:
    if hasattr(data, "node_types") or not hasattr(data, "edge_index"):
        raise InputError(
            f"A {type(data).__name__} is not one graph with one type of node. "
            "Give a Data object, such as dataset[0] or data.to_homogeneous()."
        )
    fields = _fields({"features": data.x, "labels": data.y} | hints)
    if data.edge_index is None:
        if (adjacency := getattr(data, "adj_t", None)) is None:
            raise InputError("The Data object has no edge_index. Add one, or use read_tables with knn.")
        graph = Graph(_as_array(adjacency), **fields)
    else:
        weights = _as_array(data.edge_weight)
        if weights is None and (attributes := _as_array(data.edge_attr)) is not None:
            # One number an edge is a weight; several are edge features, which no model here reads.
            weights = attributes if attributes.size == len(attributes) else None
        if (ends := _as_array(data.edge_index)).ndim != 2 or len(ends) != 2:
            raise InputError(f"edge_index has shape {ends.shape}; it must be (2, edges). Transpose it.")
        sources, targets = ends
        graph = Graph.from_edges(
            sources, targets, data.num_nodes, None if weights is None else weights.ravel(), **fields
        )
    if "split" in hints or fields["labels"] is None:
        return graph
    return graph.replace(split=_pyg_split(data, graph.labels))


def as_graph(source: Any, *, encoding: Mapping[str, Any] | None = None, **hints: Any) -> Graph:
    """A Graph from a PyG ``Data``, a networkx graph, an adjacency matrix or a DataFrame of edges.

    Args:
        source: the graph. A Graph is returned as it is, but for the hints.
        encoding: a fitted model's ``encoding_``, by which columns and attributes become its features.
        hints: ``features``, ``labels`` (numbers or text), ``classes``, ``node_ids``, ``split`` and ``name``;
            for a DataFrame or a networkx graph, the arguments of ``read_tables``.
    """
    if isinstance(source, Graph):
        return source.replace(**_fields(hints)) if hints else source
    if _comes_from(source, "torch_geometric"):
        return _from_pyg(source, hints)
    if _comes_from(source, "networkx"):
        from pyro_gsnn.data.tables.networks import read_network

        return read_network(source, encoding, **{name: _as_array(hint) for name, hint in hints.items()})
    if _comes_from(source, "pandas") and source.ndim == 2:
        if not (len(source) > 2 and source.index.equals(source.columns)):
            from pyro_gsnn.data.tables.load import load_tables

            return load_tables(TableOptions.resolve(edges=source, **hints), encoding, need_labels=False).graph
        return Graph(source.to_numpy(), **_fields({"node_ids": source.index} | hints))
    adjacency = _as_array(source)
    if sp.issparse(adjacency) or (isinstance(adjacency, np.ndarray) and adjacency.dtype.kind in "biuf"):
        return Graph(adjacency, **_fields(hints))
    cure = "Give a Graph, a PyG Data, a networkx graph, an adjacency matrix or a DataFrame of edges."
    if isinstance(source, str | os.PathLike):
        cure = "For files, use read_tables or read_npz; for a data set's name, load_dataset."
    raise InputError(f"A {type(source).__name__} is not a graph. {cure}")
