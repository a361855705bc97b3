"""What the table of nodes shows of an outcome."""

import numpy as np

from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.nodes import Column, NodeTable, View, in_turns
from pyro_gsnn.uncertainty.review import SUSPECT_ABOVE

_HEAD = 1000  # of a ranking; sorting the table shows the rest


def _spread(rows: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """These values at these rows, and -1 or NaN elsewhere."""
    spread = np.full(size, np.nan if values.dtype.kind == "f" else -1)
    spread[rows] = values
    return spread


def _top(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-scores[rows], kind="stable")[:_HEAD]]


def _errors(nodes: np.ndarray, labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Each pair of classes takes its turn, so that a part of the list has examples of them all."""
    wrong = np.flatnonzero(labels != guesses)
    wrong = wrong[np.lexsort((guesses[wrong], labels[wrong]))]
    changes = np.flatnonzero(np.diff(labels[wrong]) | np.diff(guesses[wrong])) + 1
    return in_turns(np.split(nodes[wrong], changes))


def node_table(outcome: Outcome) -> NodeTable:
    graph, review, size = outcome.graph, outcome.review, outcome.graph.num_nodes
    known, unlabelled, suspects = (
        labels_among(outcome.classifier.classes_, graph),
        review.queries.rows,
        review.suspects,
    )
    roles = np.full(size, None)
    for role, rows in graph.known_split.parts().items():
        roles[rows] = role
    probabilities = outcome.prediction.probabilities
    second = np.argpartition(-probabilities, 1, axis=1)[:, 1]
    columns = {
        "predicted": Column("Predicted", "class", outcome.predicted, "filter"),
        "confidence": Column("Confidence", "share", outcome.confidence, "filter"),
        "second": Column("Runner-up", "class", second),
        "second_chance": Column("Runner-up's chance", "share", probabilities[np.arange(size), second]),
        "known": Column("Known label", "class", known, "table"),
        "given": Column("Given label", "class", only_at(known, graph.known_split.visible), "nowhere"),
        "role": Column("The label's role", "text", roles),
        "novelty": Column("Novelty", "number", review.novelty.scores.round(2), "filter"),
        "doubt": Column("Doubt in the label", "share", _spread(suspects.rows, suspects.doubt, size)),
        "suggested": Column(
            "The other labels suggest", "class", _spread(suspects.rows, suspects.suggested, size)
        ),
        "next": Column(
            "Turn to be labelled", "count", _spread(unlabelled, 1 + np.arange(len(unlabelled)), size)
        ),
    }
    views = {
        "uncertain": View("The least certain", _top(unlabelled, -outcome.confidence), ("second",)),
        "next": View("To label next", unlabelled[:_HEAD], ("next",)),
        "doubtful": View(
            "Doubtful labels", suspects.rows[suspects.doubt > SUSPECT_ABOVE], ("doubt", "suggested")
        ),
        "novel": View("Least like the labelled nodes", _top(unlabelled, review.novelty.scores)),
    }
    if review.sets:
        columns["set"] = Column("Prediction set", "classes", review.sets.members)
    if outcome.verdict:
        evidence = outcome.verdict.evidence
        guesses = evidence.probabilities.argmax(axis=1)
        columns["guess"] = Column("Predicted when held out", "class", _spread(evidence.nodes, guesses, size))
        views["errors"] = View(
            "Wrong when held out", _errors(evidence.nodes, evidence.labels, guesses), ("guess",)
        )
    return NodeTable(graph, columns, views)
