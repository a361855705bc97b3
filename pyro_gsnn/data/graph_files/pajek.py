"""Pajek's .net files.

networkx's reader merges nodes of one name, takes ``*Arcslist`` neighbours for weights, and gives every
section the direction of the first. All of these are common in published files.
"""

import shlex

import networkx as nx

from pyro_gsnn.data.graph_files.sizes import BYTES_A_NETWORK_NODE, check_nodes
from pyro_gsnn.data.tables.cells import shown
from pyro_gsnn.errors import InputError

_SHAPES = {"ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman"}
_DRAWING = {"x_fact", "y_fact", "s_size", "phi", "r", "q", "ic", "bc", "bw", "lc", "la", "lr", "lphi", "fos"}
_SECTIONS = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")


def _is_number(word: str) -> bool:
    return word.lstrip("+-.")[:1].isdigit()


def _words(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    return list(lexer)


def _attributes(words: list[str]) -> dict[str, str]:
    """Pairs of a name and a value follow the coordinates and the shape."""
    while words and (_is_number(words[0]) or words[0].lower() in _SHAPES):
        words = words[1:]
    return {name: value for name, value in zip(words[::2], words[1::2], strict=False) if name not in _DRAWING}


def _links(
    section: str, words: list[str], row: int, columns: range
) -> list[tuple[int, int, dict[str, float]]]:
    """The edges on a line. A line of a matrix links the vertex ``row`` to the vertices ``columns``."""
    if section == "*matrix":
        if len(words) != len(columns):
            raise ValueError(f"a row of this matrix has {len(columns):,} cells")
        return [
            (row, at, {"weight": float(cell)}) for at, cell in zip(columns, words, strict=True) if float(cell)
        ]
    if section.endswith("list"):
        return [(int(words[0]), int(word), {}) for word in words[1:]]
    source, target, *rest = words
    return [(int(source), int(target), {"weight": float(rest[0])} if rest and _is_number(rest[0]) else {})]


def parse_pajek(text: str) -> nx.MultiDiGraph:
    """Nodes go by number, with their name as ``label``. An undirected edge is an arc each way.

    After ``*Vertices 7 4`` there are two modes, and a matrix links 1 to 4 with 5 to 7, both ways.
    """
    first_mode = 0
    network, section, relation, row = nx.MultiDiGraph(), "", {}, 0
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if not line or line.startswith("%"):
                continue
            words, row = _words(line), row + 1
            if line.startswith("*"):
                section, row = words[0].lower(), 0
                relation = {"relation": words[-1]} if words[1:] and words[1].startswith(":") else {}
                if section not in _SECTIONS or (network and section in _SECTIONS[:2]):
                    raise ValueError("save one network alone, as a .net file")
                if section == "*vertices":
                    check_nodes(int(words[1]), BYTES_A_NETWORK_NODE, len(text))
                    first_mode = int(words[2]) if words[2:] and words[2].isdecimal() else 0
                    network.add_nodes_from(range(1, int(words[1]) + 1))
            elif section == "*vertices":
                name = {"label": words[1]} if words[1:] else {}
                network.nodes[int(words[0])].update(_attributes(words[2:]), **name)
            else:
                two_modes = section == "*matrix" and first_mode > 0 and len(words) < len(network)
                columns = range(first_mode + 1 if two_modes else 1, len(network) + 1)
                for source, target, weight in _links(section, words, row, columns):
                    if source not in network or target not in network:
                        raise KeyError(source, target)
                    network.add_edge(source, target, **weight, **relation)
                    if (two_modes or section.startswith("*edges")) and source != target:
                        network.add_edge(target, source, **weight, **relation)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            cause = f"the vertices are 1 to {len(network):,}" if isinstance(error, KeyError) else error
            raise InputError(f"Line {number}, {shown(line)}, cannot be read as Pajek: {cause}.") from error
    return network
