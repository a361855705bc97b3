"""What the table of nodes shows of an outcome, in each task."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.tasks import PositiveTask, PositiveUnlabelledTask
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.nodes import Column, NodeTable, View, in_turns
from pyro_gsnn.uncertainty.review import SUSPECT_ABOVE

Parts = tuple[dict[str, Column], dict[str, View]]
_HEAD = 1000  # of a ranking; sorting the table shows the rest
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


def _of_classes(outcome: Outcome) -> Parts:
    probabilities = outcome.prediction.probabilities
    second = np.argpartition(-probabilities, 1, axis=1)[:, 1]
    columns = {
        "confidence": Column("Confidence", "share", outcome.confidence, "filter"),
        "second": Column("Runner-up", "class", second),
        "second_chance": Column("Runner-up's chance", "share", probabilities[np.arange(len(second)), second]),
    }
    return columns, _least_certain(outcome, -outcome.confidence, "second")


def _of_ranking(outcome: Outcome) -> Parts:
    task, prediction = outcome.task, outcome.prediction
    assert isinstance(task, PositiveTask)
    ranked = task.ranked(prediction, outcome.review.rankings[-1])
    ranks = task.ranks(prediction, *outcome.review.rankings)
    title = (
        "Score"
        if isinstance(task, PositiveUnlabelledTask) and not task.share_is_known
        else "Chance of a case"
    )
    columns = {
        "confidence": Column(title, "share", task.chance(prediction), "filter"),
        "rank": Column("Rank", "count", _spread(*ranks, outcome.graph.num_nodes), "table"),
    }
    views = {"likeliest": View("The likeliest cases", ranked[:_HEAD])}
    return columns, views | _least_certain(outcome, task.doubt(prediction))


def _of_sets(outcome: Outcome) -> Parts:
    probabilities = outcome.prediction.probabilities
    columns = {
        "confidence": Column("Likeliest's chance", "share", outcome.confidence, "filter"),
        "likeliest": Column("Likeliest class", "class", probabilities.argmax(axis=1)),
    }
    return columns, _least_certain(outcome, outcome.task.doubt(outcome.prediction))


def _of_numbers(outcome: Outcome) -> Parts:
    columns = {"confidence": Column("Standard deviation", "number", outcome.prediction.sd, "filter")}
    if intervals := outcome.review.intervals:
        columns["low"] = Column("Interval from", "number", intervals.low)
        columns["high"] = Column("Interval to", "number", intervals.high)
    return columns, _least_certain(outcome, outcome.prediction.widened_spread)


_ANSWERS: dict[str, Callable[[Outcome], Parts]] = {
    "class": _of_classes,
    "positive": _of_ranking,
    "positive-unlabelled": _of_ranking,
    "multi-label": _of_sets,
    "number": _of_numbers,
}


def _errors(outcome: Outcome, evidence: HeldOut, guesses: np.ndarray) -> View:
    """The worst first. Each pair of classes takes its turn, so that a part of the list shows them all."""
    nodes, labels, task = evidence.nodes, evidence.labels, outcome.task
    if isinstance(task, PositiveTask):
        cases = _top(np.flatnonzero(labels == task.position), -task.chance(evidence.prediction))
        return View("Held-out cases, the lowest ranked first", nodes[cases])
    if task.name == "number":
        worst = _top(np.arange(len(nodes)), evidence.prediction.scores(labels))
        return View("Furthest off when held out", nodes[worst], ("guess",))
    if task.name == "multi-label":
        differences = abs(labels - guesses).sum(axis=1)
        return View(
            "Most wrong when held out", nodes[_top(np.flatnonzero(differences), differences)], ("guess",)
        )
    wrong = np.flatnonzero(labels != guesses)
    wrong = wrong[np.lexsort((guesses[wrong], labels[wrong]))]
    changes = np.flatnonzero(np.diff(labels[wrong]) | np.diff(guesses[wrong])) + 1
    return View("Wrong when held out", in_turns(np.split(nodes[wrong], changes)), ("guess",))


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
    columns = {
        "predicted": Column("Predicted", kind, outcome.predicted, "filter"),
        **answers,
        "known": Column("Known label", kind, known, "table"),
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
        views = {"asked": View("Those to predict", np.concatenate(review.rankings[::-1]))} | views
    if review.sets:
        columns["set"] = Column("Prediction set", "classes", review.sets.members)
    if outcome.verdict:
        evidence = outcome.verdict.evidence
        guesses = outcome.task.decided(evidence.prediction)
        columns["guess"] = Column("Predicted when held out", kind, _spread(evidence.nodes, guesses, size))
        views["errors"] = _errors(outcome, evidence, guesses)
    return NodeTable(outcome.graph, columns, views)
