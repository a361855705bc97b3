"""Graphs from objects in memory."""

from typing import Any

from pyro_gsnn.graph import Graph


def as_graph(source: Any) -> Graph:
    return source
