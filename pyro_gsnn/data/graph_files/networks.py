"""Graph files as networkx graphs, and what their attributes are for."""

import json
import re
from collections.abc import Callable

import networkx as nx

from pyro_gsnn.data.graph_files.pajek import parse_pajek
from pyro_gsnn.data.graph_files.xml_formats import parse_gexf, parse_graphml
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.errors import InputError

_DRAWING = {"viz", "graphics", "LabelGraphics"}
# Gephi and yEd write these into GraphML as plain attributes, and a colour often shows the class.
_DRAWING_SETS = ({"r", "g", "b", "x", "y", "size"}, {"shape_type", "x", "y"})
_EDGE_BOOKKEEPING = {"id", "networkx_key"}


def _gml(text: str) -> nx.Graph:
    # networkx refuses a repeated edge unless the file says that it may have some.
    return nx.parse_gml(re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1), label=None)


def _node_link(text: str) -> nx.Graph:
    data = json.loads(text)
    if not (edges := next((key for key in ("edges", "links") if key in data and "nodes" in data), None)):
        raise InputError(
            f"It has the keys {listed(list(data))}, but a graph needs nodes, and edges or links."
        )
    network = nx.node_link_graph(data | {"multigraph": True}, edges=edges)
    if len(network) != len(data["nodes"]):
        raise InputError(
            f"It lists {len(data['nodes']):,} nodes, but names {len(network):,}. Give each node an id of "
            "its own, and let the source and target of each edge be such ids."
        )
    return network


XML_PARSERS = {"GraphML": parse_graphml, "GEXF": parse_gexf}
TEXT_PARSERS: dict[str, Callable[[str], nx.Graph]] = {
    "GML": _gml,
    "Pajek": parse_pajek,
    "node-link JSON": _node_link,
    "adjacency list": lambda text: nx.parse_adjlist(filter(str.strip, re.sub("[,;]", " ", text).split("\n"))),
}


def node_attributes(network: nx.Graph) -> set[str]:
    return {name for _, values in network.nodes(data=True) for name in values}


def edge_attributes(network: nx.Graph) -> set[str]:
    return {name for *_, values in network.edges(data=True) for name in values} - _EDGE_BOOKKEEPING


def with_plain_edges(network: nx.Graph) -> nx.Graph:
    """Keys that never repeat are the edges' ids, not their types. The file's default values are filled in."""
    edges = list(network.edges(keys=True, data=True) if network.is_multigraph() else network.edges(data=True))
    keys = [edge[2] for edge in edges if isinstance(edge[2], str)]
    typed = len(set(keys)) < len(keys) or any("relation" in edge[-1] for edge in edges)
    parallel = len({edge[:2] for edge in edges}) < len(edges)
    kinds = (nx.MultiGraph, nx.MultiDiGraph) if typed or parallel else (nx.Graph, nx.DiGraph)
    plain = kinds[network.is_directed()]()
    for node, values in network.nodes(data=True):
        given = network.graph.get("node_default", {}) | values
        plain.add_nodes_from([(node, {name: value for name, value in given.items() if value is not None})])
    ends, default = 3 if len(set(keys)) < len(keys) else 2, network.graph.get("edge_default", {})
    plain.add_edges_from((*edge[:ends], default | edge[-1]) for edge in edges)
    return plain


def with_ids(network: nx.Graph, attribute: str) -> nx.Graph:
    """The nodes under the values of an attribute, which is then an attribute no more."""
    ids = {node: str(values.pop(attribute, "")) for node, values in network.nodes(data=True)}
    if len(set(ids.values()) - {""}) < len(ids):
        raise InputError(f"--id-column is {attribute!r}, but not every node has a value of its own for it.")
    return nx.relabel_nodes(network, ids)


def distinct_labels(network: nx.Graph) -> int:
    """These formats call a node's name its ``label``; classes would repeat."""
    return len({label for _, label in network.nodes(data="label") if isinstance(label, str)})


def display_attributes(network: nx.Graph) -> set[str]:
    """Those that draw a node, and a ``label`` that names it."""
    names = node_attributes(network)
    display = _DRAWING.union(*(each for each in _DRAWING_SETS if each - {"size"} <= names))
    if distinct_labels(network) > len(network) / 2:
        display.add("label")
    return display & names


def changing_attributes(network: nx.Graph) -> set[str]:
    """Those of a dynamic GEXF file that hold a value, or a presence, for each span of time."""
    cells = ((name, value) for _, values in network.nodes(data=True) for name, value in values.items())
    return {
        name for name, value in cells if isinstance(value, list) and value and isinstance(value[0], tuple)
    }


def drop_attributes(network: nx.Graph, names: set[str]) -> None:
    """Remove the attributes of these ``names`` from every node."""
    for _, values in network.nodes(data=True):
        for name in names:
            values.pop(name, None)


def neo4j_kinds(network: nx.Graph) -> list[str]:
    """The kinds of node in Neo4j's export, such as ``:Person``."""
    kinds = {str(kind) for _, kind in network.nodes(data="labels") if kind}
    return sorted(kinds) if all(kind.startswith(":") for kind in kinds) else []
