"""With times: a regression for each topic picks every example's strongest, and some are then measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyro_gsnn.explanation.question import Questions
from pyro_gsnn.explanation.ranking import ReasonTable
from pyro_gsnn.explanation.timed import HistoryExplainer

_TRIED = 24  # examples at which every topic is removed
_LEADING, _TRIED_FOR_LEADING = 16, 240  # the strongest topics are removed at more
_MEASURED, _SPARE = 800, 3  # examples whose best topics are measured, and topics beyond those to be shown
_PENALTY = 1.0  # in examples; the features have a spread near 1


@dataclass(frozen=True, eq=False)
class HistoryEstimator:
    """Estimates for many examples what the ``explainer`` measures for a few.

    Attributes:
        labelled: (examples,) a mask of those whose labels the model may have learnt.
        first: the examples that matter most, in that order.
    """

    explainer: HistoryExplainer
    labelled: np.ndarray
    first: np.ndarray

    def _terms(self, rows: np.ndarray, topic: int) -> np.ndarray:
        """Values above and below the typical one get slopes of their own."""
        features = self.explainer.table[rows[:, None], self.explainer.topics.features[topic]]
        return np.hstack([features, abs(features)])

    def _fitted(self, rows: np.ndarray, topics: np.ndarray) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """Each topic's (terms, width) weights, and the (topics,) mean size of its changes."""
        before, after = self.explainer.outputs(rows, topics)
        changes, weights = after - before[:, None], {}
        for at, topic in enumerate(topics.tolist()):
            terms = self._terms(rows, topic).astype(np.float64)
            gram = terms.T @ terms + _PENALTY * np.eye(terms.shape[1])
            weights[topic] = np.linalg.solve(gram, terms.T @ changes[:, at]).astype(np.float32)
        return weights, abs(changes).mean(axis=(0, 2))

    def _sample(self) -> np.ndarray:
        """Examples to learn from: the unlabelled first, as a model may recall the others' labels.

        Any after the last label's horizon would bring later rows into earlier examples' reasons.
        """
        examples = self.explainer.timeline.examples
        order = np.random.default_rng(0).permutation(len(examples))
        if not self.labelled.any():
            return order[np.argsort(examples.time[order], kind="stable")]
        order = order[examples.time[order] <= examples.known_from[self.labelled].max()]
        return order[np.argsort(self.labelled[order], kind="stable")]

    @cached_property
    def _weights(self) -> dict[int, np.ndarray]:
        sample = self._sample()
        weights, sizes = self._fitted(sample[:_TRIED], np.arange(len(self.explainer.topics.features)))
        return weights | self._fitted(sample[:_TRIED_FOR_LEADING], np.argsort(-sizes)[:_LEADING])[0]

    def reasons(self, rows: np.ndarray, questions: Questions, most: int) -> ReasonTable:
        """The ``most`` strongest for each of these rows, whose ``questions`` are given."""
        changes = np.column_stack(
            [
                (self._terms(rows, at) @ each * questions.slopes).sum(axis=1)
                for at, each in self._weights.items()
            ]
        )
        topics = np.argsort(-abs(changes), axis=1)[:, : most + _SPARE]
        nodes = np.arange(len(rows)).repeat(topics.shape[1])
        best = np.take_along_axis(changes, topics, axis=1).reshape(-1, 1)
        effects = questions.effects(nodes, best).reshape(topics.shape)
        if len(first := np.flatnonzero(np.isin(rows, self.first[:_MEASURED]))):
            effects[first] = self.explainer.measured(rows[first], topics[first], questions.take(first))
        return self.explainer.reasons(rows, topics, effects, most)
