"""GraphML and GEXF as Gephi, yEd and Neo4j write them, brought into the form that networkx reads."""

import copy
import warnings
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

import networkx as nx
from networkx.readwrite.gexf import GEXFReader
from networkx.readwrite.graphml import GraphMLReader

from pyro_gsnn.data.tables.cells import shown
from pyro_gsnn.errors import InputError


def _refuse_entity(name: str, *_: Any) -> None:
    raise InputError(
        f"It declares the XML entity {shown(name)}. Entities are never expanded, as they can grow "
        "without bound or read other files. Export the graph again without them."
    )


def _sole_graph(content: bytes, namespace: str) -> tuple[Element, Element]:
    """The document's root and its graph, moved from whichever namespace the root has into ``namespace``."""
    checker = expat.ParserCreate()
    checker.EntityDeclHandler = _refuse_entity
    checker.Parse(content.lstrip(), True)
    root = ElementTree.fromstring(content.lstrip())
    own_namespace = root.tag.rpartition("}")[0]
    for element in root.iter():
        prefix, _, name = element.tag.rpartition("}")
        if prefix == own_namespace:
            element.tag = f"{{{namespace}}}{name}"
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        held = "several graphs, or groups of nodes" if graphs else "no graph"
        raise InputError(f"It holds {held}. Export one graph, ungrouped.")
    return root, graphs[0]


def _unmix_directions(graph: Element, default: str, edges: Element, own: str) -> None:
    """Beside directed edges, an undirected one becomes an edge each way.

    ``default`` and ``own`` are the XML attributes that give the direction of the graph and of an edge.
    """
    directed = {
        edge: edge.attrib.pop(own, graph.get(default)) in ("directed", "true", "1")
        for edge in edges.findall("{*}edge")
    }
    is_directed = any(directed.values())
    graph.set(default, "directed" if is_directed else "undirected")
    for edge, one_way in directed.items():
        if is_directed and not one_way:
            back = copy.deepcopy(edge)
            back.attrib.update(source=edge.attrib["target"], target=edge.attrib["source"])
            back.attrib.pop("id", None)
            edges.append(back)


def parse_graphml(content: bytes) -> nx.Graph:
    """The network in a GraphML file. A key that is undeclared, a list or of an unknown type holds text."""
    reader = GraphMLReader(force_multigraph=True)
    root, graph = _sole_graph(content, reader.NS_GRAPHML)
    declared = {key.get("id") for key in root.findall("{*}key")}
    for name in {data.attrib["key"] for data in graph.findall(".//{*}data")} - declared:
        ElementTree.SubElement(root, f"{{{reader.NS_GRAPHML}}}key", id=name)
    for key in root.findall("{*}key"):
        key.attrib.setdefault("attr.name", key.attrib["id"])
        if key.get("attr.list") or key.get("attr.type") not in reader.python_type:
            key.set("attr.type", "string")
    _unmix_directions(graph, "edgedefault", graph, "directed")
    with warnings.catch_warnings(action="ignore"):  # of ports, which only say where an edge is drawn
        return reader.make_graph(graph, *reader.find_graphml_keys(root))


class _GexfReader(GEXFReader):
    """Adds GEXF 1.3's edge kinds, and its types (lists, times, big numbers) as text for the table reader."""

    def construct_types(self) -> None:
        super().construct_types()
        self.python_type: dict[str, type] = defaultdict(lambda: str, self.python_type)

    def decode_attr_elements(self, gexf_keys: dict[str, Any], obj_xml: Element) -> dict[str, Any]:
        kind = {"kind": obj_xml.get("kind")} if "kind" in obj_xml.attrib else {}
        return kind | super().decode_attr_elements(gexf_keys, obj_xml)


def parse_gexf(content: bytes) -> nx.Graph:
    """The network in a GEXF file, however its namespace is spelt."""
    version = next((old for old in ("1.1draft", "1.2draft") if old.encode() in content[:2000]), "1.3")
    reader = _GexfReader(version=version)
    _, graph = _sole_graph(content, reader.NS_GEXF)
    for edges in graph.findall("{*}edges"):
        _unmix_directions(graph, "defaultedgetype", edges, "type")
    return reader.make_graph(graph)
