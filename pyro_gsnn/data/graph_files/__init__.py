"""Files that hold a whole graph. Each is parsed here, and then read as a network or as tables are."""

from pyro_gsnn.data.graph_files.load import load_graph_file, read_graph

__all__ = ["load_graph_file", "read_graph"]
