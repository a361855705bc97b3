"""networkx graphs, read as a table of edges and a table of node attributes."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables.cells import listed, texts
from pyro_gsnn.data.tables.load import load_tables
from pyro_gsnn.data.tables.typed import as_arrow
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Split

_ID = "networkx node"


def _labels_by_node(nodes: list[Any], labels: Any) -> dict[Any, Any]:
    """From a mapping by node, or a sequence in the nodes' order, where -1 is unknown as in any array."""
    if hasattr(labels, "items"):
        return dict(labels.items())
    values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    values = [None if isinstance(label, int | float) and label == -1 else label for label in values]
    if len(values) != len(nodes):
        raise InputError(
            f"There are {len(values):,} labels for {len(nodes):,} nodes. Give one each, or a dict."
        )
    return dict(zip(nodes, values, strict=True))


def read_network(
    network: Any,
    encoding: Mapping[str, Any] | None,
    *,
    features: Any = None,
    labels: Any = None,
    split: Split | None = None,
    name: str | None = None,
    **options: Any,
) -> Graph:
    """``labels`` and ``features`` name attributes or hold values. By default every attribute counts."""
    nodes, attributes = list(network), [values for _, values in network.nodes(data=True)]
    names = list(dict.fromkeys(key for values in attributes for key in values))
    if isinstance(labels, str):
        options["label_column"] = labels
    elif labels is not None:
        options["labels"] = _labels_by_node(nodes, labels)
    if hasattr(features, "shape"):
        options |= {"features": features, "feature_rows": "order"}
        features = []
    if features is not None:
        wanted = [features] if isinstance(features, str) else list(features)
        if absent := [str(key) for key in wanted if key not in names]:
            raise InputError(
                f"No node has the attribute {listed(absent)}. They have {listed(list(map(str, names)))}."
            )
        roles = (options.get("label_column", "label"), options.get("split_column"))
        names = [key for key in names if key in wanted or key in roles]
    columns = {str(key): as_arrow([values.get(key) for values in attributes]) for key in names}
    node_table = pa.table({_ID: texts(map(str, nodes)), **columns})

    weight = options.pop("weight_column", "weight")
    edges = list(network.edges(data=weight))
    edge_columns = {
        "source": texts(str(edge[0]) for edge in edges),
        "target": texts(str(edge[1]) for edge in edges),
    }
    if any(edge[2] is not None for edge in edges):
        edge_columns["weight"] = as_arrow([1 if edge[2] is None else edge[2] for edge in edges])
    tables = TableOptions.resolve(edges=pa.table(edge_columns), nodes=node_table, id_column=_ID, **options)
    graph = load_tables(tables, encoding, need_labels=False, directed=network.is_directed()).graph
    return graph.replace(name=name or str(network.name) or "graph", split=split or graph.split)
