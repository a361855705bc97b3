"""Answers for new nodes or rows, from a fitted model and the graph or the tables that they join."""
