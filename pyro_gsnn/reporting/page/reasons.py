"""The reasons that the page shows, for the few nodes that matter most."""

import numpy as np

from pyro_gsnn.explanation.explainer import QUICK, Explainer
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.charts import Json
from pyro_gsnn.reporting.page.names import shortened
from pyro_gsnn.reporting.page.nodes import View, in_turns

# Each node costs as much as predicting about a thousand, which must stay a small part of any fit.
_MOST_NODES, _ONE_IN = 24, 25
_VIEWS = ("likeliest", "uncertain", "next", "doubtful")
_LONGEST_TEXT = 160


def rows_to_explain(outcome: Outcome, views: dict[str, View]) -> np.ndarray:
    if outcome.interrupted or outcome.whole or not outcome.classifier.answers_locally:
        return np.empty(0, np.int64)
    count = min(_MOST_NODES, -(-outcome.graph.num_nodes // _ONE_IN))
    return in_turns([views[name].rows[:count] for name in _VIEWS if name in views])[:count]


def reasons_at(outcome: Outcome, rows: np.ndarray) -> list[Json]:
    explainer = Explainer(outcome.classifier, outcome.task, outcome.graph, QUICK)
    return [
        {
            "caption": shortened(found.caption, _LONGEST_TEXT),
            "reasons": [
                {
                    "text": shortened(str(each), _LONGEST_TEXT),
                    "effect": each.effect,
                    "shown": found.shown(each.effect),
                }
                for each in found.reasons
            ],
        }
        for found in explainer.explain(rows, outcome.prediction.take(rows))
    ]
