"""report.html: one file, with no script or outside resource. Each section is a template and its figures."""

from functools import cache
from typing import Any

import jinja2
import numpy as np

from pyro_gsnn import __version__
from pyro_gsnn.core.metrics import confusion_matrix, reliability
from pyro_gsnn.reporting.charts import Axis, class_colour, learning_curves
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.picture import draw
from pyro_gsnn.uncertainty.novel import USUAL_SHARE
from pyro_gsnn.uncertainty.review import FIRST_QUERIES

_MOST_CLASSES, _MOST_IN_MATRIX, _LEAST_CERTAIN = 100, 20, 20
_MOST_NOVEL, _MOST_SUSPECTS, _LARGEST_SET = 10, 20, 5


def _ids(outcome: Outcome, rows: np.ndarray) -> np.ndarray:
    return rows if outcome.graph.node_ids is None else outcome.graph.node_ids[rows]


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The positions of the ``count`` largest, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _classes(outcome: Outcome) -> dict[str, Any]:
    shares, given = np.array(list(outcome.class_shares.values())), outcome.given_labels
    figures = {
        "shown": _largest(shares, _MOST_CLASSES),
        "shares": shares,
        "given": np.bincount(given[given >= 0], minlength=len(shares)),
    }
    if outcome.verdict:
        evidence = outcome.verdict.evidence
        confusion = confusion_matrix(evidence.probabilities.argmax(axis=1), evidence.labels, len(shares))
        actual, guessed = confusion.sum(axis=1), confusion.sum(axis=0)
        figures |= {"confusion": confusion, "actual": actual, "guessed": guessed}
        figures["in_matrix"] = _largest(actual, _MOST_IN_MATRIX)
    return figures


def _reliability(outcome: Outcome) -> dict[str, Any] | None:
    if not outcome.verdict:
        return None
    evidence = outcome.verdict.evidence
    return {"bins": reliability(evidence.probabilities, evidence.labels), "unit": Axis(0, 1)}


def _picture(outcome: Outcome) -> dict[str, Any]:
    picture = draw(outcome.graph, outcome.prediction.probabilities)
    rows = picture.rows
    places = np.rint(picture.places * (860, 500) + 20).astype(int)
    columns = _ids(outcome, rows), *places.T, outcome.predicted[rows], outcome.confidence[rows]
    nodes = sorted(zip(*(column.tolist() for column in columns), strict=True), key=lambda node: -node[-1])
    return {"nodes": nodes, "edges": places[picture.edges].reshape(-1, 4).tolist()}


def _least_certain(outcome: Outcome) -> dict[str, Any] | None:
    unlabelled = np.flatnonzero(outcome.given_labels < 0)
    rows = unlabelled[np.argsort(outcome.confidence[unlabelled], kind="stable")[:_LEAST_CERTAIN]]
    probabilities = outcome.prediction.probabilities[rows]
    best_two = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    columns = _ids(outcome, rows), best_two, probabilities, np.diff(outcome.graph.adjacency.indptr)[rows]
    return {"nodes": list(zip(*columns, strict=True))} if len(rows) else None


def _sets(outcome: Outcome) -> dict[str, Any] | None:
    review = outcome.review
    if not review.sets:
        return None
    counts = np.bincount(review.set_sizes.clip(max=_LARGEST_SET))
    titles = ["none", *range(1, _LARGEST_SET), f"{_LARGEST_SET} or more"]
    return {
        "sizes": list(zip(titles, counts / counts.sum(), strict=False)),
        "classes": _largest(review.check.labels, _MOST_CLASSES) if review.check else (),
    }


def _listed(outcome: Outcome, rows: np.ndarray, values: Any) -> dict[str, Any] | None:
    """For the node_table macro."""
    degrees = np.diff(outcome.graph.adjacency.indptr)[rows]
    columns = values, _ids(outcome, rows), outcome.predicted[rows], outcome.confidence[rows], degrees
    return {"nodes": list(zip(*columns, strict=True))} if len(rows) else None


def _label_next(outcome: Outcome) -> dict[str, Any] | None:
    rows = outcome.review.queries.rows[:FIRST_QUERIES]
    return _listed(outcome, rows, range(1, len(rows) + 1))


def _novelty(outcome: Outcome) -> dict[str, Any] | None:
    scores, unlabelled = outcome.review.novelty.scores, outcome.review.queries.rows
    rows = unlabelled[np.argsort(-scores[unlabelled], kind="stable")[:_MOST_NOVEL]]
    listed = _listed(outcome, rows, [f"{score:.2f}" for score in scores[rows]])
    return listed and listed | {"usual": USUAL_SHARE}


def _suspects(outcome: Outcome) -> dict[str, Any] | None:
    suspects = outcome.review.suspects
    top = np.flatnonzero(suspects.given != suspects.suggested)[:_MOST_SUSPECTS]
    columns = (
        _ids(outcome, suspects.rows[top]),
        suspects.given[top],
        suspects.suggested[top],
        suspects.doubt[top],
    )
    return {"labels": list(zip(*columns, strict=True))} if len(suspects.rows) else None


def _training(outcome: Outcome) -> dict[str, Any]:
    history = outcome.classifier.history_
    return {"curves": learning_curves(history.records, history.kept_epoch)}


# In page order: templates/<name>.html, and what it needs beside the outcome. None leaves the section out.
SECTIONS = {
    "verdict": lambda outcome: {},
    "classes": _classes,
    "reliability": _reliability,
    "sets": _sets,
    "picture": _picture,
    "least_certain": _least_certain,
    "label_next": _label_next,
    "novelty": _novelty,
    "suspects": _suspects,
    "reading": lambda outcome: {"reading": outcome.loaded.reading},
    "training": _training,
}


@cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyro_gsnn.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "commas": "{:,}".format}
    environment.globals |= {"colour": class_colour, "zip": zip, "version": __version__}
    return environment.get_template("report.html")


def render_report(outcome: Outcome) -> str:
    """The page. Every value is escaped, so users' text stays text."""
    shared = {"outcome": outcome, "names": outcome.class_names, "verdict": outcome.verdict}
    sections = [(name, figures) for name, make in SECTIONS.items() if (figures := make(outcome)) is not None]
    return _page().render(shared, sections=sections)
