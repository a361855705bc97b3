"""What was asked and answered, in the user's own names. The summary and the report lead with it."""

import re

import numpy as np

from pyro_gsnn.data.database.remembered import has_times, is_forecast, remembered_in
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import name_key
from pyro_gsnn.evaluation.tasks import PositiveTask, PositiveUnlabelledTask
from pyro_gsnn.graph import Graph
from pyro_gsnn.reporting.names import NAME_WIDTH, shortened
from pyro_gsnn.reporting.outcome import Outcome

FIRST_CHECKED = 20  # a morning's work; the report takes any other number
_NAMED = 5  # nodes from the top of a ranking
_CONFIDENT = 0.9  # a round figure that a reader can act on
_BARE_CLASS = re.compile(r"[\d.+-]+|y|n|yes|no|true|false", re.IGNORECASE)  # says nothing without its column


def target_name(graph: Graph) -> str | None:
    """What the labels are of, such as "income"; None if their column's name doesn't say."""
    encoding = graph.encoding or {}
    if has_times(encoding):
        options = remembered_in(encoding).options
        name = options["forecast"] or options["label_column"]
    else:
        name = (encoding.get("columns", {}).get("label_column") or {}).get("name")
    if not name or name_key(name) in words.LABEL or re.fullmatch(r"column \d+", name):
        return None
    return shortened(name.replace("|", ", "), NAME_WIDTH)


def has_chances(outcome: Outcome) -> bool:
    """Whether a ranking's scores are probabilities, which add up to an expected number of cases."""
    task = outcome.task
    return not isinstance(task, PositiveUnlabelledTask) or task.share_is_known


def case_name(outcome: Outcome) -> str:
    """What a ranking looks for: "fraud", "churned = 1" or "count(orders) == 0"."""
    assert isinstance(outcome.task, PositiveTask)
    case, target = shortened(outcome.task.positive, NAME_WIDTH), target_name(outcome.graph)
    if (
        target
        and is_forecast(outcome.graph.encoding)
        and case == (outcome.graph.encoding or {}).get("positive")
    ):
        return target
    return f"{target or 'label'} = {case}" if _BARE_CLASS.fullmatch(case) else case


def predicted_name(outcome: Outcome) -> str:
    """Such as "Predicted income" or "Chance of fraud"."""
    if isinstance(outcome.task, PositiveTask):
        return f"{'Chance of' if has_chances(outcome) else 'Score for'} {case_name(outcome)}"
    usual = {"class": "class", "multi-label": "classes", "number": "value"}[outcome.task.name]
    return f"Predicted {target_name(outcome.graph) or usual}"


def ranked_rows(outcome: Outcome) -> np.ndarray:
    """The unlabelled rows, the likeliest case first; with times, those of the latest date."""
    assert isinstance(outcome.task, PositiveTask)
    return outcome.task.ranked(outcome.prediction, outcome.review.rankings[-1])


def expected_cases(outcome: Outcome, ranked: np.ndarray) -> np.ndarray:
    """For each of the ``ranked`` rows, how many cases the model expects down to it."""
    assert isinstance(outcome.task, PositiveTask)
    return np.cumsum(outcome.task.chance(outcome.prediction)[ranked], dtype=np.float64)


def _top_of_ranking(outcome: Outcome) -> str:
    if not len(top := ranked_rows(outcome)[:FIRST_CHECKED]):
        return ""
    graph, named = outcome.graph, top[:_NAMED]
    ids = graph.timeline.take(named).node_ids.tolist() if graph.timeline else graph.kinds[0].ids_at(named)
    line = f"The likeliest: {', '.join(shortened(node, NAME_WIDTH) for node in ids)}."
    if has_chances(outcome):
        line += f" Of the first {len(top)}, expect about {expected_cases(outcome, top)[-1]:.0f} to be real."
    return line


def _confident_share(outcome: Outcome) -> str:
    if not len(rows := outcome.review.rankings[-1]):
        return ""
    return (
        f"Of {len(rows):,} {outcome.task.noun} without a given label, "
        f"{(outcome.confidence[rows] >= _CONFIDENT).sum():,} have a confidence of {_CONFIDENT:.0%} or more."
    )


def answer(outcome: Outcome) -> list[str]:
    """A few lines: a forecast's question, and the predictions as a whole."""
    question, overview = dict(outcome.loaded.reading.facts).get("Question", ""), outcome.overview
    if outcome.whole:  # the rows at hand are only a sample
        lines = [overview]
    elif isinstance(outcome.task, PositiveTask):
        lines = [_top_of_ranking(outcome), overview]
    else:
        lines = [overview, _confident_share(outcome) if outcome.task.name == "class" else ""]
    return [line for line in (question, *lines) if line]
