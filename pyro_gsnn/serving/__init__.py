"""Answers for new nodes, from a fitted model and the graph that they join."""
