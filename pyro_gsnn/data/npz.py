"""Graphs as npz files: CSR parts, labels and a split, as in the attack literature."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.data.archive import Archive, open_archive, write_archive
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Features, Graph, Split
from pyro_gsnn.graph.limits import check_size

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_DENSE_FEATURES = "attr_matrix"
_ROLES = ("train", "val", "test", "calibration")
# Up to this size, a class for each node may be a toy example rather than a column of ids.
_TOY_NODES = 20


def _csr_keys(archive: Archive, matrix: str) -> dict[str, str] | None:
    """The keys of a matrix's parts, in either published spelling; None if the file has no such matrix."""
    for prefix in (f"{matrix}_", f"{matrix}_matrix."):
        keys = {part: prefix + part for part in _CSR_PARTS}
        absent = [key for key in keys.values() if key not in archive]
        if not absent:
            return keys
        if len(absent) < len(keys):
            raise InputError(f"{', '.join(absent)} is missing. Save all of {', '.join(keys.values())}.")
    return None


def _check_numbers(archive: Archive, key: str, shape: tuple[int, ...], kinds: str = "biuf") -> None:
    found = archive.header(key)
    if found.dtype.kind not in kinds or found.shape != shape:
        raise InputError(
            f"{key} holds {found.dtype} of shape {found.shape}; the other arrays call for "
            f"{'numbers' if 'f' in kinds else 'whole numbers'} of shape {shape}. Save it in that form."
        )


def _read_csr(archive: Archive, keys: dict[str, str], columns_are: str) -> sp.csr_array:
    _check_numbers(archive, keys["shape"], (2,), "iu")
    rows, columns = archive.read(keys["shape"]).tolist()
    check_size("nodes", rows, keys["shape"])
    check_size(columns_are, columns, keys["shape"])
    _check_numbers(archive, keys["indptr"], (rows + 1,), "iu")
    indptr = archive.read(keys["indptr"])
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise InputError(f"{keys['indptr']} must start at 0 and never fall. Save a CSR matrix's indptr.")
    entries = int(indptr[-1])
    if columns_are == "nodes":
        check_size("edges", entries // 2, keys["indptr"])
    _check_numbers(archive, keys["indices"], (entries,), "iu")
    _check_numbers(archive, keys["data"], (entries,))
    indices = archive.read(keys["indices"])
    if (outside := indices[(indices < 0) | (indices >= columns)]).size:
        raise InputError(
            f"{keys['indices']} holds {outside[0]}, but {keys['shape']} gives {columns:,} {columns_are}. "
            "Number them from 0."
        )
    with np.errstate(over="ignore"):  # the graph refuses the infinities
        values = archive.read(keys["data"]).astype(np.float32, copy=False)
    return sp.csr_array((values, indices, indptr), shape=(rows, columns))


def _read_features(archive: Archive, num_nodes: int) -> Features | None:
    if keys := _csr_keys(archive, "attr"):
        return _read_csr(archive, keys, "features")
    if _DENSE_FEATURES not in archive:
        return None
    width = (archive.header(_DENSE_FEATURES).shape or (1,))[-1]
    check_size("features", width, _DENSE_FEATURES)
    _check_numbers(archive, _DENSE_FEATURES, (num_nodes, width))
    return archive.read(_DENSE_FEATURES, may_map=True)


def _read_labels(archive: Archive, num_nodes: int) -> np.ndarray | None:
    if "labels" not in archive:
        return None
    _check_numbers(archive, "labels", (num_nodes,))
    labels = archive.read("labels")
    if num_nodes > _TOY_NODES and len(np.unique(labels)) == num_nodes:
        raise InputError(f"labels gives each of {num_nodes:,} nodes its own class. Save classes, not ids.")
    return labels


def _read_split(archive: Archive, labels: np.ndarray) -> Split | None:
    roles = {role: archive.read(f"idx_{role}") for role in _ROLES if f"idx_{role}" in archive}
    if not roles or "train" in roles:
        return Split(**roles) if roles else None
    held = Split(np.empty(0, np.int64), **roles).parts()
    return Split(np.setdiff1d(np.flatnonzero(labels != UNKNOWN), np.hstack([*held.values()])), **roles)


def _read_names(archive: Archive, key: str, axes: int) -> Any:
    """Optional text as Python values. Published files keep pickles under such keys, which are passed over."""
    if key not in archive or archive.header(key).dtype.hasobject:
        return None
    names = archive.read(key)
    if names.ndim != axes or names.dtype.kind not in "iuSU":
        raise InputError(f"{key} must be {'a flat list of names' if axes else 'one text'}. Fix or remove it.")
    return (np.char.decode(names, "utf-8") if names.dtype.kind == "S" else names).tolist()


def read_npz(path: PathLike) -> Graph:
    """The graph in an npz file; docs/datasets.md lists the keys. Nothing is unpickled.

    Sizes are checked before an array is allocated. Large uncompressed float32 features stay on disk.
    """
    with open_archive(path) as archive:
        if not (keys := _csr_keys(archive, "adj")):
            raise InputError(
                f"There is no adjacency among its keys ({', '.join(list(archive)[:12])}). "
                "Save the CSR parts as adj_data, adj_indices, adj_indptr and adj_shape."
            )
        adjacency = _read_csr(archive, keys, "nodes")
        encoding = json.loads(str(_read_names(archive, "encoding", axes=0) or "null"))
        if not isinstance(encoding, dict | None):
            raise InputError("encoding must be a JSON object. Remove it.")
        graph = Graph(
            adjacency,
            _read_features(archive, adjacency.shape[0]),
            _read_labels(archive, adjacency.shape[0]),
            classes=_read_names(archive, "class_names", axes=1),
            node_ids=_read_names(archive, "node_ids", axes=1),
            name=str(_read_names(archive, "name", axes=0) or Path(path).stem),
            encoding=encoding,
        )
        return graph.replace(split=_read_split(archive, graph.labels))


def _csr_arrays(matrix: sp.csr_array, prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}_{part}": np.asarray(getattr(matrix, part)) for part in _CSR_PARTS}


def write_npz(graph: Any, path: PathLike) -> None:
    """Save a Graph, or anything that ``as_graph`` takes, atomically, in the form that ``read_npz`` takes."""
    graph = as_graph(graph)
    arrays = _csr_arrays(graph.adjacency, "adj") | {"labels": graph.labels, "name": np.array(graph.name)}
    if isinstance(graph.features, sp.csr_array):
        arrays |= _csr_arrays(graph.features, "attr")
    elif graph.features is not None:
        arrays[_DENSE_FEATURES] = graph.features
    if graph.classes != tuple(range(graph.labels.max() + 1)):
        numbered = all(type(name) is int and abs(name) < 2**63 for name in graph.classes)
        arrays["class_names"] = np.array(graph.classes if numbered else graph.class_names)
    if graph.node_ids is not None:
        arrays["node_ids"] = graph.node_ids.astype(str)
    if graph.encoding is not None:
        arrays["encoding"] = np.array(json.dumps(dict(graph.encoding)))
    for role, rows in graph.split.parts().items() if graph.split else ():
        if rows.size or role != "calibration":
            arrays[f"idx_{role}"] = rows
    try:
        write_archive(Path(path).expanduser(), arrays, mappable=_DENSE_FEATURES)
    except OSError as error:
        raise InputError(f"Could not write {path} ({error.strerror}). Choose another place.") from error
