"""The reasons that the page shows for each node that it lists."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from pyro_gsnn.explanation.estimates.of_graph import GraphEstimator
from pyro_gsnn.explanation.estimates.of_history import HistoryEstimator
from pyro_gsnn.explanation.explainer import Explainer
from pyro_gsnn.explanation.question import Questions
from pyro_gsnn.explanation.timed import HistoryExplainer
from pyro_gsnn.reporting.names import shortened
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.charts import Json, rounded
from pyro_gsnn.reporting.page.nodes import View, in_turns

_MOST_REASONS = 6  # they fit in a card
_LONGEST_TEXT = 200  # characters; a reason is read at a glance
_MOST_OF_A_VIEW = 1000  # few read further


@dataclass(frozen=True, eq=False)
class PageReasons:
    """For one outcome. The heads of the ``views`` get the most care."""

    outcome: Outcome
    views: dict[str, View]

    @cached_property
    def _estimator(self) -> GraphEstimator | HistoryEstimator:
        outcome, graph = self.outcome, self.outcome.graph
        if not outcome.classifier.history_plan_:
            return GraphEstimator(Explainer(outcome.classifier, outcome.task, graph), outcome.prediction)
        labelled = np.isin(np.arange(graph.num_nodes), graph.known_split.visible)
        heads = in_turns([view.rows[:_MOST_OF_A_VIEW] for view in self.views.values()])
        first = in_turns([np.concatenate([heads[~labelled[heads]], np.flatnonzero(~labelled)[::-1]])])
        return HistoryEstimator(HistoryExplainer.of(outcome.classifier, graph), labelled, first)

    def as_json(self, rows: np.ndarray) -> Json:
        """``nodes`` has for each row pairs of a place in ``texts`` and an effect; it is None without reasons.

        ``about`` has its place in ``subjects`` and that subject's probability, unless it is a number.
        """
        outcome = self.outcome
        if outcome.interrupted or outcome.whole or not outcome.classifier.answers_locally or not len(rows):
            return {"nodes": None}
        questions = Questions.of(outcome.task, outcome.prediction.take(rows))
        table = self._estimator.reasons(rows, questions, _MOST_REASONS)
        pairs = [
            part
            for pair in zip(table.places.tolist(), rounded(table.effects, 3), strict=True)
            for part in pair
        ]
        ends = (2 * np.searchsorted(table.nodes, np.arange(len(rows) + 1))).tolist()
        subjects: dict[str, int] = {}
        about = [
            None if name is None else [subjects.setdefault(name, len(subjects)), round(chance or 0, 3)]
            for name, chance in questions.subjects()
        ]
        return {
            "command": outcome.origin.command("explain") if outcome.origin else None,
            "texts": [shortened(str(each), _LONGEST_TEXT) for each in table.distinct],
            "nodes": [pairs[start:end] for start, end in pairwise(ends)],
            "subjects": [shortened(name, _LONGEST_TEXT) for name in subjects],
            "about": about,
        }
