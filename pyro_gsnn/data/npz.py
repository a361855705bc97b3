"""Graphs as npz files: CSR parts, labels and a split, as in the attack literature."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.data.archive import Archive, open_archive, write_archive
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features, Graph, Split
from pyro_gsnn.graph.blocks import Block, blocks_of
from pyro_gsnn.graph.events import Events
from pyro_gsnn.graph.labels import Task
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.parts import NODE, Kind, Relation

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_DENSE_FEATURES = "attr_matrix"
_PLAIN: dict[str, Any] = {"kind": NODE, "blocks": [], "other_kinds": [], "relations": [["edges", NODE, NODE]]}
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


def _read_features(archive: Archive, num_nodes: int, prefix: str = "") -> Features | None:
    if keys := _csr_keys(archive, f"{prefix}attr"):
        return _read_csr(archive, keys, "features")
    if (key := prefix + _DENSE_FEATURES) not in archive:
        return None
    width = (archive.header(key).shape or (1,))[-1]
    check_size("features", width, key)
    _check_numbers(archive, key, (num_nodes, width))
    return archive.read(key, may_map=True)


def _read_labels(archive: Archive, num_nodes: int, task: Task) -> np.ndarray | None:
    if "labels" not in archive:
        return None
    _check_numbers(archive, "labels", (num_nodes, *archive.header("labels").shape[1:2]))
    labels = archive.read("labels")
    if task == "class" and num_nodes > _TOY_NODES and len(np.unique(labels)) == num_nodes:
        raise InputError(
            f"labels gives each of {num_nodes:,} nodes its own class. Save classes, not ids; "
            "for quantities, give --task number."
        )
    return labels


def _read_split(archive: Archive, known: np.ndarray) -> Split | None:
    roles = {role: archive.read(f"idx_{role}") for role in (*_ROLES, "chosen") if f"idx_{role}" in archive}
    if not roles or "train" in roles:
        return Split(**roles) if roles else None
    held = Split(np.empty(0, np.int64), **roles).parts()
    return Split(np.setdiff1d(np.flatnonzero(known), np.hstack([*held.values()])), **roles)


def _read_names(archive: Archive, key: str, axes: int) -> Any:
    """Optional text as Python values. Published files keep pickles under such keys, which are passed over."""
    if key not in archive or archive.header(key).dtype.hasobject:
        return None
    names = archive.read(key)
    if names.ndim != axes or names.dtype.kind not in "iuSU":
        raise InputError(f"{key} must be {'a flat list of names' if axes else 'one text'}. Fix or remove it.")
    return (np.char.decode(names, "utf-8") if names.dtype.kind == "S" else names).tolist()


def _read_object(archive: Archive, key: str) -> dict[str, Any] | None:
    found = json.loads(str(_read_names(archive, key, axes=0) or "null"))
    if not isinstance(found, dict | None):
        raise InputError(f"{key} must be a JSON object. Remove it.")
    return found


def _blocks(saved: list[Any], features: Features | None) -> tuple[Block, ...]:
    blocks = tuple(Block(**each | {"names": each["names"] and tuple(each["names"])}) for each in saved)
    if blocks and (features is None or blocks[-1].stop != features.shape[1]):
        raise InputError("The blocks in structure don't fit the features. Write the graph again.")
    return blocks


def _read_kind(archive: Archive, prefix: str, saved: dict[str, Any]) -> Kind:
    check_size("nodes", saved["size"], "structure")
    features = _read_features(archive, saved["size"], prefix)
    ids = _read_names(archive, f"{prefix}node_ids", axes=1)
    ids = None if ids is None else np.array(ids, dtype=object)
    return Kind(saved["name"], saved["size"], features, _blocks(saved["blocks"], features), ids)


def _read_events(archive: Archive, prefix: str, shape: tuple[int, int], saved: list[Any]) -> Events | None:
    """``saved`` has the blocks of their features."""
    if not (keys := _csr_keys(archive, f"{prefix}attr")):
        return None
    features = _read_csr(archive, keys, "features")
    _check_numbers(archive, f"{prefix}ends", (2, features.shape[0]), "i")
    source, target = archive.read(f"{prefix}ends")
    weight = archive.read(f"{prefix}weight") if f"{prefix}weight" in archive else None
    return Events(source, target, shape, weight, features, _blocks(saved, features))


def _read_structure(archive: Archive, adjacency: sp.csr_array, features: Features | None) -> dict[str, Any]:
    """Graph's relations, kinds and blocks. A sole relation within the kind is the adjacency itself."""
    saved = _PLAIN | (_read_object(archive, "structure") or {})
    relations = []
    for at, (name, source, target) in enumerate(saved["relations"]):
        keys = _csr_keys(archive, f"relation{at}")
        if not keys and len(saved["relations"]) > 1:
            raise InputError(f"The edges of the relation {name!r} are missing. Write the graph again.")
        edges = _read_csr(archive, keys, "nodes") if keys else adjacency
        events = _read_events(archive, f"events{at}_", edges.shape, saved.get("events", {}).get(name, []))
        relations.append(Relation(name, edges, source, target, events))
    kinds = [_read_kind(archive, f"kind{at}_", each) for at, each in enumerate(saved["other_kinds"])]
    blocks = _blocks(saved["blocks"], features)
    return {"relations": relations, "kind": saved["kind"], "other_kinds": kinds, "blocks": blocks}


def read_npz(path: PathLike, *, task: Task | None = None) -> Graph:
    """The graph in an npz file; docs/datasets.md lists the keys. Nothing is unpickled.

    Sizes are checked before an array is allocated. Large uncompressed float32 features stay on disk.
    ``task`` says what the labels are, for a file that doesn't say so itself.
    """
    with open_archive(path) as archive:
        if not (keys := _csr_keys(archive, "adj")):
            raise InputError(
                f"There is no adjacency among its keys ({', '.join(list(archive)[:12])}). "
                "Save the CSR parts as adj_data, adj_indices, adj_indptr and adj_shape."
            )
        stated = _read_names(archive, "task", axes=0)
        if stated and task and stated != task:
            raise InputError(
                f"Its labels are not for the task {task!r}. Give --task {stated}, or a model of that task."
            )
        task = stated or task or "class"
        adjacency = _read_csr(archive, keys, "nodes")
        features = _read_features(archive, adjacency.shape[0])
        try:
            structure = _read_structure(archive, adjacency, features)
        except (TypeError, KeyError) as error:
            raise InputError(f"structure is not as write_npz saves it ({error}). Remove it.") from error
        graph = Graph(
            features=features,
            labels=_read_labels(archive, adjacency.shape[0], task),
            task=task,
            num_nodes=adjacency.shape[0],
            classes=_read_names(archive, "class_names", axes=1),
            node_ids=_read_names(archive, "node_ids", axes=1),
            name=str(_read_names(archive, "name", axes=0) or Path(path).stem),
            encoding=_read_object(archive, "encoding"),
            **structure,
        )
        if graph.is_linked and (graph.adjacency != adjacency).nnz:
            raise InputError("The adjacency differs from the relations. Remove structure to use it alone.")
        return graph.replace(split=_read_split(archive, graph.known))


def _csr_arrays(matrix: sp.csr_array, prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}_{part}": np.asarray(getattr(matrix, part)) for part in _CSR_PARTS}


def _kind_arrays(kind: Kind, prefix: str) -> dict[str, np.ndarray]:
    arrays = {} if kind.node_ids is None else {f"{prefix}node_ids": np.asarray(kind.node_ids).astype(str)}
    if isinstance(kind.features, sp.csr_array):
        return arrays | _csr_arrays(kind.features, f"{prefix}attr")
    return arrays if kind.features is None else arrays | {prefix + _DENSE_FEATURES: kind.features}


def _events_arrays(events: Events, prefix: str) -> dict[str, np.ndarray]:
    arrays = {f"{prefix}ends": np.stack([events.source, events.target])}
    arrays |= {} if events.weight is None else {f"{prefix}weight": events.weight}
    return arrays if events.features is None else arrays | _csr_arrays(events.features, f"{prefix}attr")


def _saved_blocks(kind: Kind) -> list[dict[str, Any]]:
    return [] if kind.blocks == blocks_of(kind.features, ()) else list(map(asdict, kind.blocks))


def _structure_arrays(graph: Graph) -> dict[str, np.ndarray]:
    """The edges and every kind's nodes. A plain graph has only the keys of the attack literature."""
    sole = graph.relations[0] if graph.relations and not graph.is_linked else None
    arrays = _csr_arrays(sole.edges if sole else graph.adjacency, "adj") | _kind_arrays(graph.kinds[0], "")
    for at, relation in enumerate(() if sole else graph.relations):
        arrays |= _csr_arrays(relation.edges, f"relation{at}")
    for at, kind in enumerate(graph.other_kinds):
        arrays |= _kind_arrays(kind, f"kind{at}_")
    structure: dict[str, Any] = {
        "kind": graph.kind,
        "blocks": _saved_blocks(graph.kinds[0]),
        "other_kinds": [
            {"name": kind.name, "size": kind.size, "blocks": _saved_blocks(kind)}
            for kind in graph.other_kinds
        ],
        "relations": [[relation.name, relation.source, relation.target] for relation in graph.relations],
    }
    for at, relation in enumerate(graph.relations):
        if relation.events is not None:
            arrays |= _events_arrays(relation.events, f"events{at}_")
            structure.setdefault("events", {})[relation.name] = list(map(asdict, relation.events.blocks))
    return (
        arrays
        if structure == _PLAIN
        else arrays | {"structure": np.array(json.dumps(structure, default=int))}
    )


def write_npz(graph: Any, path: PathLike) -> None:
    """Save a Graph, or anything that ``as_graph`` takes, atomically, in the form that ``read_npz`` takes."""
    graph = as_graph(graph)
    arrays = _structure_arrays(graph) | {"labels": graph.labels, "name": np.array(graph.name)}
    if graph.task != "class":
        arrays["task"] = np.array(graph.task)
    if graph.classes and (graph.task != "class" or graph.classes != tuple(range(graph.labels.max() + 1))):
        numbered = all(type(name) is int and abs(name) < 2**63 for name in graph.classes)
        arrays["class_names"] = np.array(graph.classes if numbered else graph.class_names)
    if graph.encoding is not None:
        arrays["encoding"] = np.array(json.dumps(dict(graph.encoding)))
    for role, rows in graph.split.parts().items() if graph.split else ():
        if rows.size or role != "calibration":
            arrays[f"idx_{role}"] = rows
    if graph.split and graph.split.chosen.size:
        arrays["idx_chosen"] = graph.split.chosen
    try:
        write_archive(Path(path).expanduser(), arrays, mappable=_DENSE_FEATURES)
    except OSError as error:
        raise InputError(f"Could not write {path} ({error.strerror}). Choose another place.") from error
