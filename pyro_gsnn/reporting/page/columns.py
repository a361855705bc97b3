"""What the table of nodes shows of an outcome, in each task."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.tasks import PositiveTask
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.reporting.answer import expected_cases, has_chances, predicted_name, ranked_rows, target_name
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.nodes import Column, NodeTable, View, in_turns
from pyro_gsnn.uncertainty.review import SUSPECT_ABOVE

Parts = tuple[dict[str, Column], dict[str, View]]
_HEAD = 1000  # of a ranking; sorting the table shows the rest
OWN_LEVEL = 0.9  # of the model's own intervals, where --coverage sized none
_LABEL_KINDS: dict[str, Any] = {"class": "class", "multi-label": "classes", "number": "number"}


def _spread(rows: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """These values at these rows, and -1 or NaN elsewhere."""
    spread = np.full((size, *values.shape[1:]), np.nan if values.dtype.kind == "f" else -1, values.dtype)
    spread[rows] = values
    return spread


def _ranks(ordered: np.ndarray, size: int) -> np.ndarray:
    return _spread(ordered, 1 + np.arange(len(ordered)), size)


def _top(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-scores[rows], kind="stable")[:_HEAD]]


def _least_certain(outcome: Outcome, doubt: np.ndarray, *columns: str) -> dict[str, View]:
    return {"uncertain": View("The least certain", _top(outcome.unlabelled, doubt), columns)}


def _predicted(outcome: Outcome) -> dict[str, Column]:
    kind = _LABEL_KINDS[outcome.task.graph_task]
    return {"predicted": Column(predicted_name(outcome), kind, outcome.predicted, "filter")}


def _of_classes(outcome: Outcome) -> Parts:
    second = np.argpartition(-outcome.prediction.probabilities, 1, axis=1)[:, 1]
    columns = {
        "confidence": Column("Confidence", "share", outcome.confidence, "filter"),
        "second": Column("Runner-up", "class", second, "nowhere"),
    }
    return _predicted(outcome) | columns, _least_certain(outcome, -outcome.confidence, "second")


def _of_ranking(outcome: Outcome) -> Parts:
    task, prediction, size = outcome.task, outcome.prediction, outcome.graph.num_nodes
    assert isinstance(task, PositiveTask)
    rows, ranks = task.ranks(prediction, *outcome.review.rankings)
    columns = {
        "rank": Column("Rank", "count", _spread(rows, ranks, size), "table"),
        "confidence": Column(predicted_name(outcome), "share", task.chance(prediction), "filter"),
        "predicted": Column("Likeliest class", "class", outcome.predicted, "nowhere"),
    }
    if has_chances(outcome):
        each_date = np.split(rows, np.flatnonzero(ranks == 1))
        expected = np.concatenate([expected_cases(outcome, ranked) for ranked in each_date])
        columns["expected"] = Column("Expected so far", "number", _spread(rows, expected.round(1), size))
    views = {"likeliest": View("The likeliest cases", ranked_rows(outcome), ("expected",))}
    return columns, views | _least_certain(outcome, task.doubt(prediction))


def _of_sets(outcome: Outcome) -> Parts:
    columns = {"confidence": Column("Likeliest's chance", "share", outcome.confidence, "filter")}
    return _predicted(outcome) | columns, _least_certain(outcome, outcome.task.doubt(outcome.prediction))


def _of_numbers(outcome: Outcome) -> Parts:
    prediction, sd = outcome.prediction, outcome.prediction.sd
    if sized := outcome.review.intervals:
        level, ends = sized.coverage, (sized.low, sized.high)
    else:
        level, ends = OWN_LEVEL, prediction.interval(ndtri((1 + OWN_LEVEL) / 2))
    columns = {
        "interval": Column(f"{100 * level:g}% interval", "interval", np.column_stack(ends), "table"),
        "confidence": Column("Standard deviation", "number", sd, "filter"),
    }
    return _predicted(outcome) | columns, _least_certain(outcome, sd)


_ANSWERS: dict[str, Callable[[Outcome], Parts]] = {
    "class": _of_classes,
    "positive": _of_ranking,
    "positive-unlabelled": _of_ranking,
    "multi-label": _of_sets,
    "number": _of_numbers,
}


def _of_held_out(outcome: Outcome, evidence: HeldOut) -> Parts:
    """The worst mistakes first, with the column that they are sorted by."""
    nodes, labels, task, size = evidence.nodes, evidence.labels, outcome.task, outcome.graph.num_nodes
    if isinstance(task, PositiveTask):
        chance = task.chance(evidence.prediction)
        cases = nodes[_top(np.flatnonzero(labels == task.position), -chance)]
        title = f"{'Chance' if has_chances(outcome) else 'Score'} when held out"
        columns = {"guess": Column(title, "share", _spread(nodes, chance, size))}
        return columns, {"errors": View("Held-out cases, the lowest ranked first", cases, ("guess",))}
    guesses, kind = task.decided(evidence.prediction), _LABEL_KINDS[task.graph_task]
    columns = {"guess": Column("Predicted when held out", kind, _spread(nodes, guesses, size))}
    if task.name == "class":
        # Each pair of classes takes its turn, so that a part of the list shows them all.
        wrong = np.flatnonzero(labels != guesses)
        wrong = wrong[np.lexsort((guesses[wrong], labels[wrong]))]
        changes = np.flatnonzero(np.diff(labels[wrong]) | np.diff(guesses[wrong])) + 1
        mistaken = in_turns(np.split(nodes[wrong], changes))
        return columns, {"errors": View("Wrong when held out", mistaken, ("guess",))}
    misses = abs(labels - guesses).reshape(len(nodes), -1).sum(axis=1)
    title = "Missed by" if task.name == "number" else "Classes wrong"
    columns["miss"] = Column(title, "number", _spread(nodes, misses, size))
    worst = nodes[_top(np.flatnonzero(misses), misses)]
    return columns, {"errors": View("Furthest off when held out", worst, ("guess", "miss"))}


def _known_labels(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """The given labels with the test labels, and each node's role."""
    scored, given = outcome.task.relabelled(outcome.graph), known_mask(outcome.given_labels)
    known, roles = scored.labels.copy(), np.full(scored.num_nodes, None)
    known[given] = outcome.given_labels[given]
    for role, rows in (
        {"test": scored.known_split.test} | {k: v for k, v in outcome.roles.parts().items() if len(v)}
    ).items():
        roles[rows] = role
    return known, roles


def node_table(outcome: Outcome) -> NodeTable:
    review, size, kind = outcome.review, outcome.graph.num_nodes, _LABEL_KINDS[outcome.task.graph_task]
    asked, suspects = review.queries.rows, review.suspects
    (answers, views), (known, roles) = _ANSWERS[outcome.task.name](outcome), _known_labels(outcome)
    named = None if outcome.graph.timeline else target_name(outcome.graph)
    columns = {
        **answers,
        "known": Column(f"Known {named or 'label'}", kind, known, "table"),
        "given": Column("Given label", kind, outcome.given_labels, "nowhere"),
        "role": Column("The label's role", "text", roles),
        "novelty": Column("Novelty", "number", review.novelty.scores.round(2), "filter"),
        "doubt": Column("Doubt in the label", "share", _spread(suspects.rows, suspects.doubt, size)),
        "suggested": Column(
            "The other labels suggest", kind, _spread(suspects.rows, suspects.suggested, size)
        ),
        "next": Column("Turn to be labelled", "count", _ranks(asked, size)),
    }
    views |= {
        "next": View("To label next", asked[:_HEAD], ("next",)),
        "doubtful": View(
            "Doubtful labels", suspects.rows[suspects.doubt > SUSPECT_ABOVE], ("doubt", "suggested")
        ),
        "novel": View(
            f"Least like the labelled {outcome.task.noun}", _top(outcome.unlabelled, review.novelty.scores)
        ),
    }
    if outcome.graph.timeline:
        views["asked"] = View("Those to predict", np.concatenate(review.rankings[::-1]))
    if review.sets:
        columns["set"] = Column("Prediction set", "classes", review.sets.members)
    if outcome.verdict:
        held_out, errors = _of_held_out(outcome, outcome.verdict.evidence)
        columns, views = columns | held_out, views | errors
    return NodeTable(outcome.graph, columns, views, (*answers, "set", "known"))
