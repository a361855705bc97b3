"""A few wild numbers among the labels would ruin every prediction, so a fit leaves them out."""

from dataclasses import replace

import numpy as np

from pyro_gsnn.core.wild_values import are_wild
from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.evaluation.tasks.base import listed
from pyro_gsnn.graph import Graph

_MOST_NAMED = 10  # so that the usual few slips can all be looked up


def wild_rows(graph: Graph) -> np.ndarray:
    """The training and validation nodes whose number is wild. No other label is read."""
    rows = graph.known_split.visible
    return rows[are_wild(graph.labels[rows])] if graph.task == "number" else rows[:0]


def without_wild_labels(graph: Graph) -> Graph:
    """The graph in which the nodes with wild labels neither train nor validate."""
    wild, split = wild_rows(graph), graph.known_split
    if not len(wild):
        return graph
    train, val = (rows[~np.isin(rows, wild)] for rows in (split.train, split.val))
    return graph.replace(split=replace(split, train=train, val=val))


def wild_label_notes(graph: Graph) -> list[str]:
    """A warning that names the labels which ``without_wild_labels`` leaves out, if there are any."""
    wild = wild_rows(graph)
    if not len(wild):
        return []
    others = graph.labels[np.setdiff1d(graph.known_split.visible, wild)]
    named = [
        f"{in_units(value)} at node {str(node)!r}"
        for node, value in zip(graph.kinds[0].ids_at(wild), graph.labels[wild], strict=True)
    ]
    return [
        f"{len(wild):,} extreme label(s) lie far from all the others, which run from "
        f"{in_units(others.min())} to {in_units(others.max())}: {listed(named, _MOST_NAMED)}. They were "
        "left out of the fit and of its held-out scores. Correct or blank them; if they are real, label "
        "more such nodes."
    ]
