"""Validated, immutable graphs and splits, and the sparse operators on them."""

from pyro_gsnn.graph.graph import UNKNOWN, Features, Graph
from pyro_gsnn.graph.split import Split, draw_split, hold_out, stratified_folds

__all__ = ["UNKNOWN", "Features", "Graph", "Split", "draw_split", "hold_out", "stratified_folds"]
