"""Reasons with times: each topic of an example's history is made typical, and the model is asked again.

A feature reads only rows that were known at the example's time, and its typical value is the fit's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.examples import plan_for
from pyro_gsnn.explanation.question import Questions, outputs_of
from pyro_gsnn.explanation.ranking import ReasonTable, strongest
from pyro_gsnn.explanation.topics import Topics, earlier_window
from pyro_gsnn.features.history import History
from pyro_gsnn.features.history.selection import unscaled
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.keys import copy_ids
from pyro_gsnn.graph.timeline import Timeline

_COPIES_A_PREDICTION = 20_000  # bounds the memory


def unlabelled(timeline: Timeline, **fields: Any) -> Graph:
    """A graph of these examples, which may repeat."""
    size = len(timeline.examples)
    ids = copy_ids([""], range(size))  # an answer that is stored by id would hide what a change does
    kind = timeline.examples.kind
    return Graph(relations=[], num_nodes=size, node_ids=ids, kind=kind, timeline=timeline, **fields)


@dataclass(frozen=True, eq=False)
class HistoryExplainer:
    """For one classifier that was fitted with times, and some examples.

    Attributes:
        table: (examples, features), scaled so that 0 is typical.
    """

    classifier: Classifier[Any]
    history: History
    timeline: Timeline
    table: np.ndarray

    @classmethod
    def of(cls, classifier: Classifier[Any], graph: Graph, timeline: Timeline | None = None) -> Self:
        """For the examples of ``timeline``, by default the graph's. They read the graph's earlier labels."""
        history = plan_for(classifier, graph)
        graph = (
            classifier.with_features(graph) if timeline is None else history.added_to(unlabelled(timeline))
        )
        assert graph.timeline is not None
        return cls(classifier, history, graph.timeline, np.asarray(graph.features))

    @cached_property
    def topics(self) -> Topics:
        return Topics(self.history)

    def outputs(self, rows: np.ndarray, topics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (examples, width) outputs, and (examples, some, width) with each of some topics made typical.

        Args:
            topics: (examples, some), or (some,) for all examples.
        """
        topics = np.broadcast_to(topics, (len(rows), topics.shape[-1]))
        changed = np.column_stack([np.full(len(rows), -1), topics])  # -1 changes nothing
        kept = np.vstack([~self.topics.masks, np.ones(self.table.shape[1], bool)])
        pairs = np.stack([rows.repeat(changed.shape[1]), changed.ravel()])
        parts = []
        for own, topic in np.array_split(pairs, 1 + pairs.shape[1] // _COPIES_A_PREDICTION, axis=1):
            features = self.table[own] * kept[topic]
            copies = unlabelled(self.timeline.take(own), features=features, blocks=self.history.blocks)
            parts.append(outputs_of(self.classifier.predict_distribution(copies, np.arange(len(own)))))
        outputs = np.concatenate(parts).reshape(*changed.shape, -1)
        return outputs[:, 0], outputs[:, 1:]

    def measured(self, rows: np.ndarray, topics: np.ndarray, questions: Questions) -> np.ndarray:
        """(examples, some) the effects of those topics. ``questions`` are those of these rows."""
        before, after = self.outputs(rows, topics)
        nodes = np.arange(len(rows)).repeat(after.shape[1])
        scores = questions.scores(after.reshape(len(nodes), -1), nodes)
        return questions.effects(nodes, scores - questions.scores(before)[nodes]).reshape(len(rows), -1)

    def reasons(self, rows: np.ndarray, topics: np.ndarray, effects: np.ndarray, most: int) -> ReasonTable:
        """The ``most`` strongest of each example's topics in words, from their (examples, some) effects."""
        nodes, topics = np.indices(effects.shape)[0].ravel(), np.broadcast_to(topics, effects.shape).ravel()
        kept = strongest(nodes, abs(effects).ravel(), most)
        nodes, topics = nodes[kept], topics[kept]
        features = np.empty_like(topics)
        for topic in np.unique(topics):
            features[topics == topic] = self.topics.most_unusual(
                topic, self.table[rows[nodes[topics == topic]]]
            )
        told = np.column_stack([features, *self._values(rows, nodes, features)])
        # As bytes, NaN equals NaN.
        _, firsts, places = np.unique(told.view("V24")[:, 0], return_index=True, return_inverse=True)
        distinct = [self.topics.reason(int(at), value, before) for at, value, before in told[firsts].tolist()]
        return ReasonTable(distinct, nodes, places, effects.ravel()[kept])

    def _values(self, rows: np.ndarray, nodes: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
        """Each pair's feature in the user's units, and its value over the span before, or NaN."""
        selection = self.history.selection
        centres, spreads = np.array(selection.centres)[features], np.array(selection.spreads)[features]
        # The table has 7 digits, and a missing value looks typical in it, but is never the most unusual.
        steps = 10.0 ** np.floor(np.log10(spreads) - 3)
        values = np.round(unscaled(self.table[rows[nodes], features], centres, spreads) / steps) * steps
        earlier = {at: spec for at in np.unique(features) if (spec := earlier_window(selection.specs[at]))}
        before = np.full(len(nodes), np.nan)
        if earlier:
            counts = self.history.values(unlabelled(self.timeline.take(rows)), list(earlier.values()))
            for at, column in zip(earlier, counts.T, strict=True):
                before[features == at] = column[nodes[features == at]]
        # Values that are shown alike share one reason.
        steps = 10.0 ** np.floor(np.log10(abs(values) + 1e-30) - 2).clip(max=0)
        return [np.round(values / steps) * steps, before]
