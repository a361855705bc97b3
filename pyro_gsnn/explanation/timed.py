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
_PENALTY = 1.0  # in examples; the features have a spread near 1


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

    def _outputs(self, rows: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """(pairs, width) for each example with its entry of ``topics`` made typical; -1 changes nothing."""
        kept = np.vstack([~self.topics.masks, np.ones(self.table.shape[1], bool)])
        outputs = []
        for part in np.array_split(np.arange(len(rows)), 1 + len(rows) // _COPIES_A_PREDICTION):
            features = self.table[rows[part]] * kept[topics[part]]
            copies = unlabelled(self.timeline.take(rows[part]), features=features, blocks=self.history.blocks)
            outputs.append(outputs_of(self.classifier.predict_distribution(copies, np.arange(len(part)))))
        return np.concatenate(outputs)

    def _without_each_topic(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (examples, width) outputs as they are, and (examples, topics, width) without each topic."""
        topics = np.arange(-1, len(self.topics.features))
        outputs = self._outputs(rows.repeat(len(topics)), np.tile(topics, len(rows)))
        outputs = outputs.reshape(len(rows), len(topics), -1)
        return outputs[:, 0], outputs[:, 1:]

    def measured(self, rows: np.ndarray, questions: Questions) -> np.ndarray:
        """(examples, topics) effects. ``questions`` are those of these rows."""
        before, after = self._without_each_topic(rows)
        nodes = np.arange(len(rows)).repeat(after.shape[1])
        scores = questions.scores(after.reshape(len(nodes), -1), nodes)
        return questions.effects(nodes, scores - questions.scores(before)[nodes]).reshape(len(rows), -1)

    def estimated(self, rows: np.ndarray, questions: Questions, sample: np.ndarray) -> np.ndarray:
        """The same by a regression for each topic, of the changes that were measured at the ``sample``."""
        before, after = self._without_each_topic(sample)
        effects = np.empty((len(rows), len(self.topics.features)))
        for topic, features in enumerate(self.topics.features):
            known, wanted = (_with_bend(self.table[np.ix_(each, features)]) for each in (sample, rows))
            gram = known.T @ known + _PENALTY * np.eye(known.shape[1])
            weights = np.linalg.solve(gram, known.T @ (after[:, topic] - before))
            changes = (wanted @ weights * questions.slopes).sum(axis=1, keepdims=True)
            effects[:, topic] = questions.effects(np.arange(len(rows)), changes)
        return effects

    def reasons(self, rows: np.ndarray, effects: np.ndarray, most: int) -> ReasonTable:
        """The ``most`` strongest topics of each example in words, from (examples, topics) effects."""
        nodes, topics = np.indices(effects.shape).reshape(2, -1)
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
        return [values.round(9), before]


def _with_bend(features: np.ndarray) -> np.ndarray:
    """Values above and below the typical one get slopes of their own."""
    return np.hstack([features, abs(features)]).astype(np.float64)
