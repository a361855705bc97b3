"""MATLAB and Matrix Market files, as a table of edges, a table of nodes and a matrix of features."""

import io
import math
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse as sp

from pyro_gsnn.data.graph_files.sizes import BYTES_A_MATRIX_NODE, check_memory, check_nodes
from pyro_gsnn.data.tables.cells import listed, name_key
from pyro_gsnn.data.tables.sources import as_column, label_cells
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size

# The names of variables in published collections, as ``name_key`` spells them.
_FEATURES = {"x", "features", "feature", "fea", "feats", "attributes", "attrb", "attr"}
_LABELS = {"label", "labels", "group", "groups", "class", "y", "gnd"}
_ID = "row"
_MOST_COMPRESSION = 1000  # zlib's, with which MATLAB packs each variable


def parse_matrix_market(content: bytes) -> dict[str, Any]:
    rows, columns, entries, layout, *_ = scipy.io.mminfo(io.BytesIO(content))
    if rows != columns:
        raise InputError(
            f"Its matrix is {rows:,} by {columns:,}, but an adjacency is square. If rows and columns are "
            "two kinds of node, give the file as --edges KIND:KIND=FILE."
        )
    check_nodes(rows, BYTES_A_MATRIX_NODE, len(content))
    check_size("edges", entries := entries if layout == "coordinate" else rows * (rows - 1) // 2, "It")
    if entries > len(content):
        raise ValueError(f"it claims {entries:,} entries in {len(content):,} bytes")
    return {"adjacency": scipy.io.mmread(io.BytesIO(content + b"\n"))}


def parse_matlab(content: bytes) -> dict[str, Any]:
    """The variables by name. A structure's fields count as variables, as SuiteSparse's ``Problem.A`` does."""
    if content.startswith(b"MATLAB 7.3"):
        raise InputError("It is in MATLAB's HDF5 format, version 7.3. Save it with save(..., '-v7').")
    for name, shape, kind in scipy.io.whosmat(io.BytesIO(content)):
        check_nodes(max(shape), BYTES_A_MATRIX_NODE, _MOST_COMPRESSION * len(content))
        check_memory(0 if kind in ("sparse", "logical") else 8 * math.prod(shape), f"variable {name!r}")
    variables: dict[str, Any] = {}
    for name, value in scipy.io.loadmat(io.BytesIO(content), simplify_cells=True).items():
        if not name.startswith("__"):
            variables |= value if isinstance(value, dict) else {name: value}
    for value in filter(sp.issparse, variables.values()):
        value.check_format(full_check=True)
    return variables


def _edges(adjacencies: dict[str, Any], first_id: int) -> dict[str, Any]:
    """Several matrices are a relation each."""
    parts = []
    for name, matrix in adjacencies.items():
        links = sp.coo_array(matrix)
        columns = {"source": links.row + first_id, "target": links.col + first_id}
        parts.append(pa.table(columns | {"weight": links.data.astype(np.float64)}))
        if len(adjacencies) > 1:
            parts[-1] = parts[-1].append_column("relation", pa.repeat(name, links.nnz))
    return {"edges": pa.concat_tables(parts)} | ({"edge_type_column": "relation"} if parts[1:] else {})


def _is_numbers(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 2 and value.dtype.kind in "biuf"


def as_tables(
    variables: dict[str, Any], first_id: int, options: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The options that give these variables as tables, and the names of the variables that have no use."""
    asked = options.get("label_column")
    labels = [name for name in variables if name == asked or name_key(name) in _LABELS]
    features = [name for name in variables if name_key(name) in _FEATURES and _is_numbers(variables[name])]
    adjacencies = {
        name: value
        for name, value in variables.items()
        if _is_numbers(value) and value.shape[0] == value.shape[1] > 1 and name not in labels + features
    }
    if len(sizes := {matrix.shape[0] for matrix in adjacencies.values()}) != 1:
        raise InputError(
            f"Among {listed(list(variables))} it isn't clear which is the adjacency. "
            "Keep one square matrix of real numbers, or several of one size."
        )
    [size] = sizes
    columns = {_ID: pa.array(np.arange(size) + first_id)}
    for name, value in variables.items():
        shape = getattr(value, "shape", ())
        if name in labels and shape[:1] == (size,):
            matrix = value.toarray().squeeze() if sp.issparse(value) else value
            if matrix.ndim == 2 and options.get("task") != "multi-label" and (matrix.sum(axis=1) > 1).any():
                raise InputError(f"{name!r} gives some nodes several classes. Give --task multi-label.")
            columns[name] = as_column(label_cells(matrix, options.get("task")))
        elif shape == (size,):
            columns[name] = as_column(value.tolist())
    tables = _edges(adjacencies, first_id) | {"nodes": pa.table(columns), "id_column": _ID}
    if labels := [name for name in labels if name in columns]:
        tables |= {"label_column": asked or labels[0]} if options.get("labels") is None else {}
        tables["ignore_columns"] = [*(n for n in labels if n != tables.get("label_column"))]
    if features := [name for name in features if options.get("features") is None][:1]:
        tables |= {"features": variables[features[0]], "feature_rows": "order"}
    return tables, [name for name in variables if name not in {*adjacencies, *columns, *features}]
