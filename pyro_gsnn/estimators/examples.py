"""Predicting for a few nodes at a time of the caller's choice, without the features of any other example."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.features.history.plan import History
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.timeline import Timeline, iso_time


def is_at_own_times(timeline: Timeline) -> bool:
    """Whether each node is asked about once, at the time of its own row."""
    examples, times = timeline.examples, timeline.nodes.time
    return times is not None and bool((times[examples.node] == examples.time).all())


def _usual_times(graph: Graph, timeline: Timeline, nodes: np.ndarray) -> np.ndarray:
    """That of each node's latest example without a training label, or else the latest of all."""
    examples = timeline.examples
    asked = np.setdiff1d(np.arange(len(examples)), graph.known_split.visible)
    latest = pd.Series(examples.time[asked]).groupby(examples.node[asked]).max()
    return latest.reindex(nodes, fill_value=examples.time.max()).to_numpy()


def examples_of(graph: Graph, ids: Sequence[str], at: np.datetime64 | None = None) -> Timeline:
    """An example for each of these nodes, whether or not the graph has it.

    Args:
        at: their time. A node that is judged once, at the time of its own row, keeps that time.
    """
    timeline = graph.timeline
    assert timeline is not None
    table = timeline.nodes
    known = np.arange(table.size).astype(str) if table.ids is None else table.ids
    nodes = pd.Index(known).get_indexer(ids)
    if (nodes < 0).any():
        raise InputError(
            f"The table {table.name!r} has no row {ids[nodes.argmin()]!r}. Give an id as in the column node "
            f"of predictions.csv, such as {str(known[0])!r}."
        )
    times = _usual_times(graph, timeline, nodes) if at is None else np.full(len(nodes), at)
    if table.time is not None:
        own = table.time[nodes]
        if is_at_own_times(timeline):
            times = own if at is None else np.minimum(own, times)
        if (unknown := np.flatnonzero(~(own <= times))).size:
            first = unknown[0]
            since = "it has no time" if np.isnat(own[first]) else f"its time is {iso_time(own[first])}"
            raise InputError(
                f"The row {ids[first]!r} of {table.name!r} isn't known at the time that is asked about: "
                f"{since}. Ask at a later time, or correct the row."
            )
    return replace(timeline, examples=replace(timeline.examples, node=nodes, time=times))


def plan_for(classifier: Classifier[Any], graph: Graph) -> History:
    """The classifier's plan, which reads the graph's visible labels also for examples outside the graph."""
    if (history := classifier.history_plan_) is None:
        raise InputError("The model made no features from times, and this graph has them. Fit it with times.")
    return replace(history, labels=history.labels_for(graph))


def predict_examples(classifier: Classifier[Any], graph: Graph, timeline: Timeline) -> Any:
    """The prediction for the examples of ``timeline``, which may repeat, as if the graph had them."""
    _, firsts, places = np.unique(timeline.example_ids, return_index=True, return_inverse=True)
    asked = plan_for(classifier, graph).added_to(Graph.from_timeline(timeline.take(firsts)))
    return classifier.predict_distribution(asked, np.arange(len(firsts))).take(places)
