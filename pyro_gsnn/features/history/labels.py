"""Earlier labels, as one more table: a row for each label, which is known from its horizon's end."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pyro_gsnn.features.history.specs import LABELS
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.database import TIME, DatabaseTable, Link
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.graph.keys import id_keys, rows_of
from pyro_gsnn.graph.timeline import Timeline

_MOST_CLASSES = 16  # each takes a column in every window of every path to the labels


def label_classes(graph: Graph) -> list[str]:
    """The classes that get a column: the commonest among the visible labels. Of two, one says it all."""
    if graph.task == "number":
        return []
    labels = graph.labels[graph.known_split.visible]
    counts = np.bincount(labels) if graph.task == "class" else labels.sum(axis=0)
    commonest = [graph.class_names[at] for at in np.argsort(-counts, kind="stable") if counts[at]]
    return commonest[1:] if graph.task == "class" and len(commonest) == 2 else commonest[:_MOST_CLASSES]


@dataclass(frozen=True, eq=False)
class EarlierLabels:
    """Labels by node and time, in that order.

    Attributes:
        keys: (labels,) a hash of the node's id.
        known_from: (labels,) in microseconds.
        values: (labels, columns) the number, or whether the label is each of some classes.
    """

    keys: np.ndarray
    known_from: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, graph: Graph, classes: list[str]) -> Self:
        """The graph's training and validation labels, with a column for each of ``classes``."""
        assert graph.timeline is not None
        rows = graph.known_split.visible
        timeline = graph.timeline.take(rows)
        labels = labels_among(classes, graph)[rows]
        if graph.task == "class":
            labels = labels[:, None] == np.arange(len(classes))
        values = labels[:, None] if labels.ndim == 1 else labels
        keys, known_from = id_keys(timeline.node_ids, len(rows)), timeline.examples.known_from.view(np.int64)
        order = np.lexsort((known_from, keys))
        return cls(keys[order], known_from[order], values[order].astype(np.float64))

    def updated(self, later: Self, horizon: int) -> Self:
        """With those of ``later``, which take the place of any for the same node and time.

        One at a new time also takes the place of the node's next, if that is less than ``horizon``
        microseconds on. Else a forecast from another date would count each period twice.
        """
        if not len(later.keys) or later.values.shape[1] != self.values.shape[1]:
            return self
        keys, known_from = np.append(later.keys, self.keys), np.append(later.known_from, self.known_from)
        order = np.lexsort((known_from, keys))
        is_later, gaps = order < len(later.keys), np.diff(known_from[order])
        replaced = is_later[:-1] & ~is_later[1:] & (np.diff(keys[order]) == 0) & (gaps < max(horizon, 1))
        order = order[np.append(True, ~replaced)]
        return type(self)(keys[order], known_from[order], np.vstack([later.values, self.values])[order])

    def added_to(self, timeline: Timeline, classes: list[str]) -> Timeline:
        """The timeline with these labels as the table ``LABELS``."""
        nodes = timeline.nodes
        link = Link(nodes.name, rows_of(id_keys(nodes.ids, nodes.size), self.keys))
        columns = pd.DataFrame(self.values, columns=[f"label = {name}" for name in classes] or ["label"])
        table = DatabaseTable(LABELS, columns, {"node": link}, time=self.known_from.view(TIME))
        database = timeline.database
        return replace(timeline, database=replace(database, tables={**database.tables, LABELS: table}))

    def to_bytes(self) -> bytes:
        return self.keys.tobytes() + self.known_from.tobytes() + self.values.tobytes()
