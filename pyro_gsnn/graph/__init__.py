"""Validated, immutable graphs and splits, and the sparse operators on them."""

from pyro_gsnn.graph.blocks import Block
from pyro_gsnn.graph.database import Database, DatabaseTable, Link
from pyro_gsnn.graph.events import Events
from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.labels import TASKS, UNKNOWN, Task
from pyro_gsnn.graph.matrices import Features
from pyro_gsnn.graph.parts import Kind, Relation
from pyro_gsnn.graph.split import Split, draw_split, hold_out, stratified_folds
from pyro_gsnn.graph.timeline import Examples, Timeline

__all__ = [
    "TASKS",
    "UNKNOWN",
    "Block",
    "Database",
    "DatabaseTable",
    "Events",
    "Examples",
    "Features",
    "Graph",
    "Kind",
    "Link",
    "Relation",
    "Split",
    "Task",
    "Timeline",
    "draw_split",
    "hold_out",
    "stratified_folds",
]
