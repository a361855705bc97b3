"""Validated, immutable graphs and splits, and the sparse operators on them."""

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.labels import TASKS, UNKNOWN, Task
from pyro_gsnn.graph.matrices import Features
from pyro_gsnn.graph.parts import Block, Kind, Relation
from pyro_gsnn.graph.split import Split, draw_split, hold_out, stratified_folds

__all__ = [
    "TASKS",
    "UNKNOWN",
    "Block",
    "Features",
    "Graph",
    "Kind",
    "Relation",
    "Split",
    "Task",
    "draw_split",
    "hold_out",
    "stratified_folds",
]
