"""PyTorch Geometric's ``Data`` and ``HeteroData``, read through their own attributes."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.arrays import graph_fields, warn
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tensors import as_array
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Block, Events, Graph, Kind, Relation, Split
from pyro_gsnn.graph.events import number_features
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.parts import NODE

_MASKS = (("train_mask",), ("val_mask", "valid_mask"), ("test_mask",))
_LEAST_TIMESTAMP = 1e8  # 1973, in Unix seconds
_MOST_CODES = 16  # as many categories as a table's edges keep


def _split(store: Any, known: np.ndarray) -> Split | None:
    masks = [next((as_array(store[name]) for name in names if name in store), None) for names in _MASKS]
    if all(mask is None for mask in masks):
        return None
    parts = []
    for mask in masks:
        if mask is not None and mask.size != len(known) and mask.ndim > 1:
            raise InputError(
                f"The masks have shape {mask.shape}, which is several splits. Choose one: "
                "data.train_mask = data.train_mask[:, 0], and likewise the others."
            )
        rows = np.empty(0, int) if mask is None else mask.ravel()
        parts.append(np.flatnonzero(rows) if len(rows) == len(known) and rows.max() <= 1 else rows)
    if masks[0] is None:
        parts[0] = np.setdiff1d(np.flatnonzero(known), np.concatenate(parts))
    return Split(*parts)


def _named_weights(store: Any, count: int) -> np.ndarray | None:
    """``from_networkx`` keeps weights in ``weight``, which may also be an attribute of the nodes."""
    if "edge_weight" in store:
        return as_array(store["edge_weight"])
    named = as_array(store.get("weight"))
    fits = isinstance(named, np.ndarray) and named.shape in ((count,), (count, 1))
    return named if fits and store.is_edge_attr("weight") and (named >= 0).all() else None


def _attributes(store: Any, count: int) -> np.ndarray | None:
    """``edge_attr`` as (edges, columns)."""
    if (columns := as_array(store.get("edge_attr"))) is None:
        return None
    columns = columns.toarray() if sp.issparse(columns) else np.asarray(columns)
    if len(columns) != count or columns.dtype.kind not in "biuf":
        raise InputError(
            f"edge_attr has shape {columns.shape}. Give each of the {count:,} edges its numbers."
        )
    return columns.reshape(count, math.prod(columns.shape[1:]))


def _edge_values(store: Any, count: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The (edges,) weights and the (edges, columns) features.

    A sole column of ``edge_attr`` is the weights, unless it is signed or holds codes that include 0.
    """
    weights, columns = _named_weights(store, count), _attributes(store, count)
    if weights is None and columns is not None and columns.shape[1] == 1:
        could_be_weights = columns >= 0 if columns.dtype.kind == "f" else columns > 0
        if could_be_weights.all():
            weights, columns = columns, None
    if weights is not None and weights.size > len(weights):
        warn(["The edges are unweighted: edge_weight has several columns. Put those in edge_attr."])
        return None, columns
    if weights is not None and (len(weights) != count or (weights < 0).any()):
        raise InputError("Each edge needs one weight, not negative, in edge_weight. Put others in edge_attr.")
    return None if weights is None else weights.ravel().astype(np.float32), columns


def _features(columns: np.ndarray) -> tuple[sp.csr_array | None, tuple[Block, ...]]:
    """Unix times are left out. Whole numbers of a few values may be codes, so they are categories too."""
    parts, blocks, width = [], [], 0
    for at, column in enumerate(columns.T):
        name = f"edge_attr[{at}]"
        if (column > _LEAST_TIMESTAMP).all():
            warn([f"{name} holds Unix times, and is not used. For times, see docs/time.md."])
            continue
        parts.append(number_features(column[:, None]))
        blocks.append(Block(name, "numbers", width, width := width + 1, (name,)))
        if columns.dtype.kind in "iu" and len(codes := np.unique(column)) <= _MOST_CODES:
            parts.append(number_features(column[:, None] == codes))
            blocks.append(
                Block(name, "categories", width, width := width + len(codes), tuple(map(str, codes)))
            )
    return sp.hstack(parts, format="csr") if parts else None, tuple(blocks)


def _events(store: Any, shape: tuple[int, int]) -> Events:
    if (ends := as_array(store["edge_index"])).ndim != 2 or len(ends) != 2:
        raise InputError(f"edge_index has shape {ends.shape}; it must be (2, edges). Transpose it.")
    if ends.size and (ends.dtype.kind not in "iu" or ends.min() < 0 or (ends.max(axis=1) >= shape).any()):
        raise InputError(f"Edge ends must be whole row numbers from 0, below {shape[0]} and {shape[1]}.")
    weights, columns = _edge_values(store, ends.shape[1])
    if weights is not None and (weightless := int((weights == 0).sum())):
        warn(
            [
                f"Dropped {weightless:,} of {len(weights):,} edges of weight 0. To keep them, put their "
                "values in edge_attr, and ones in edge_weight."
            ]
        )
    events = Events(ends[0].astype(np.int32), ends[1].astype(np.int32), shape, weights)
    if columns is None or not columns.size:
        return events
    features, blocks = _features(columns)
    return replace(events, features=features, blocks=blocks)


def _relation(
    name: str, store: Any, shape: tuple[int, int], source: str = NODE, target: str = NODE
) -> Relation:
    check_size("nodes", max(shape))
    if store.get("edge_index") is not None:
        return Relation.from_events(name, _events(store, shape), source, target)
    if (transposed := store.get("adj_t")) is None:
        raise InputError("The Data object has no edge_index. Add one, or use read_tables with knn.")
    return Relation(name, sp.csr_array(as_array(transposed).T), source, target)


def _typed_relations(data: Any) -> list[Relation]:
    shape, types = (data.num_nodes, data.num_nodes), as_array(data.get("edge_type"))
    if not isinstance(types, np.ndarray) or data.edge_index is None or not len(types):
        return [_relation("edges", data, shape)]
    check_size("nodes", data.num_nodes)
    events = _events(data, shape)
    return [
        Relation.from_events(f"type {each}", events.take(np.flatnonzero(types == each)))
        for each in np.unique(types)
    ]


def _hetero_relations(data: Any, sizes: dict[str, int], names: dict[tuple[str, ...], str]) -> list[Relation]:
    """``names`` has a fit's edge types, and gets the others. Models follow edges both ways by themselves."""
    counts, relations = Counter(name for _, name, _ in {*names, *data.edge_types}), list[Relation]()
    for key in sorted(data.edge_types, key=lambda key: (key not in names, key[1].startswith("rev_"))):
        source, name, target = key
        name = names.get(key, name if counts[name] == 1 else "_".join(key))
        relation = _relation(name, data[key], (sizes[source], sizes[target]), source, target)
        opposite = (each.edges for each in relations if (each.target, each.source) == (source, target))
        may_repeat = key not in names and (source != target or key[1].startswith("rev_"))
        if not (may_repeat and any((relation.edges != edges.T).nnz == 0 for edges in opposite)):
            names[key] = name
            relations.append(relation)
    return relations


def _label_kind(data: Any, asked: str | None) -> str:
    labelled = [kind for kind, store in data.node_items() if "y" in store] or data.node_types
    if asked in data.node_types or (asked is None and len(labelled) == 1):
        return asked or labelled[0]
    raise InputError(
        f"It isn't clear which type of node to label. Give label_kind, one of {data.node_types}."
    )


def _other_kind(name: str, data: Any) -> Kind:
    if name not in data.node_types:
        raise InputError(
            f"The graph lacks nodes of the type {name!r}. Give data[{name!r}] an x or num_nodes."
        )
    if (size := data[name].num_nodes) is None:
        raise InputError(f"It isn't clear how many nodes {name!r} has. Set data[{name!r}].num_nodes.")
    return Kind(name, size, graph_fields({"features": data[name].get("x")}, size)["features"])


def _one_graph(source: Any) -> Any:
    if hasattr(source, "stores"):
        return source
    if not hasattr(source, "indices") or len(source) != 1:
        raise InputError(
            f"A {type(source).__name__} is not one graph. Give a Data object, such as dataset[0]."
        )
    return source[0]


def read_pyg(source: Any, encoding: Mapping[str, Any], hints: dict[str, Any]) -> Graph:
    """``encoding`` is empty, or has the kinds and relations of a fit; the graph's holds those it found."""
    data, hints, found = _one_graph(source), dict(hints), {}
    kind, store, others = NODE, data, []
    if hasattr(data, "node_types"):
        kind = _label_kind(data, hints.pop("label_kind", encoding.get("kind")))
        ends = [end for key in data.edge_types for end in key[::2]]
        order = dict.fromkeys([kind, *encoding.get("kinds", [*data.node_types, *ends])])
        sizes = {name: _other_kind(name, data) for name in dict.fromkeys([*order, *ends])}
        store, others = data[kind], [sizes[name] for name in list(order)[1:]]
        names = {tuple(key): name for *key, name in encoding.get("edge_types", ())}
        relations = _hetero_relations(data, {name: each.size for name, each in sizes.items()}, names)
        found = {
            "kind": kind,
            "kinds": list(order),
            "edge_types": [[*key, name] for key, name in names.items()],
        }
    else:
        relations = _typed_relations(data)
    if "relations" in encoding:
        from pyro_gsnn.data.tables.edges.relations import as_fitted

        counts, reading = {each.name: each.size for each in others} | {kind: store.num_nodes}, Reading()
        if any(end not in counts for _, *ends in encoding["relations"] for end in ends):
            raise InputError(
                "The model was fitted on several types of node. Give a HeteroData with the same."
            )
        relations = as_fitted(relations, encoding["relations"], counts, reading)
        warn(reading.warnings)
    elif found or relations[0].name != "edges":
        found["relations"] = [[each.name, each.source, each.target] for each in relations]
    fields = graph_fields({"features": store.get("x"), "labels": store.get("y")} | hints, store.num_nodes)
    fields |= {"kind": kind, "other_kinds": others, "encoding": encoding or found or None}
    graph = Graph(relations=relations, num_nodes=store.num_nodes, **fields)
    if "split" in hints or fields["labels"] is None:
        return graph
    return graph.replace(split=_split(store, graph.known))
