"""The report's sections: for each, a title for the contents and the figures that its template needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.core.metrics import reliability
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page import picture
from pyro_gsnn.reporting.page.charts import dots, figure, guide, rounded, share_axis
from pyro_gsnn.reporting.page.confusion import confusion_of, largest
from pyro_gsnn.reporting.page.names import distinct_names
from pyro_gsnn.reporting.page.training import learning_curves, settings
from pyro_gsnn.uncertainty.novel import USUAL_SHARE
from pyro_gsnn.uncertainty.review import FIRST_QUERIES, SUSPECT_ABOVE

Figures = dict[str, Any]
NAME_WIDTH = 48
_MATRIX_NAME_WIDTH = 20
_MOST_CLASSES, _MOST_SUSPECTS, _LARGEST_SET = 200, 10, 5


@dataclass(frozen=True)
class Section:
    """``figures`` gives what templates/<name>.html needs beside the outcome, or None to leave it out."""

    name: str
    title: str
    figures: Callable[[Outcome], Figures | None]


def _ids(outcome: Outcome, rows: np.ndarray) -> list[str]:
    return (rows.astype(str) if outcome.graph.node_ids is None else outcome.graph.node_ids[rows]).tolist()


def _classes(outcome: Outcome) -> Figures:
    shares, given = np.array(list(outcome.class_shares.values())), outcome.given_labels
    confusion = None
    if outcome.verdict:
        evidence = outcome.verdict.evidence
        confusion = confusion_of(evidence.labels, evidence.probabilities.argmax(axis=1), len(shares))
    return {
        "shown": np.argsort(-shares, kind="stable")[:_MOST_CLASSES],
        "shares": shares,
        "given": np.bincount(given[given >= 0], minlength=len(shares)),
        "confusion": confusion,
    }


def _confusion(outcome: Outcome) -> Figures | None:
    if not (confusion := _classes(outcome)["confusion"]):
        return None
    headings = distinct_names([outcome.class_names[k] for k in confusion.shown], _MATRIX_NAME_WIDTH)
    return {"confusion": confusion, "headings": headings}


def _reliability(outcome: Outcome) -> Figures | None:
    if not outcome.verdict:
        return None
    bins = reliability(outcome.verdict.evidence.probabilities, outcome.verdict.evidence.labels)
    texts = map(
        "{:,} labels: {:.1%} sure, {:.1%} correct".format, bins.counts, bins.confidence, bins.accuracy
    )
    sizes = rounded(5 + 18 * np.sqrt(bins.counts / bins.counts.max()))
    chart = figure(
        [dots(bins.confidence, bins.accuracy, list(texts), size=sizes)],
        share_axis("confidence"),
        share_axis("share correct"),
        shapes=[guide([0, 1], [0, 1])],
    )
    return {"bins": bins, "chart": chart}


def _sets(outcome: Outcome) -> Figures | None:
    review = outcome.review
    if not review.sets:
        return None
    counts = np.bincount(review.set_sizes.clip(max=_LARGEST_SET))
    titles = ["none", *range(1, _LARGEST_SET), f"{_LARGEST_SET} or more"]
    return {
        "sizes": list(zip(titles, counts / counts.sum(), strict=False)),
        "classes": largest(review.check.labels, _MOST_CLASSES) if review.check else (),
    }


def _picture(outcome: Outcome) -> Figures:
    probabilities = outcome.prediction.probabilities
    drawn = picture.lay_out(outcome.graph, probabilities)
    ids, names = _ids(outcome, drawn.rows), distinct_names(outcome.class_names, NAME_WIDTH)
    chart = picture.draw(drawn, ids, probabilities[drawn.rows], names)
    return {"picture": drawn, "chart": chart, "predicted": len(np.unique(outcome.predicted))}


def _label_next(outcome: Outcome) -> Figures:
    return {"count": FIRST_QUERIES}


def _suspects(outcome: Outcome) -> Figures | None:
    return {"count": _MOST_SUSPECTS, "above": SUSPECT_ABOVE} if len(outcome.review.suspects.rows) else None


def _novelty(outcome: Outcome) -> Figures | None:
    return {"usual": USUAL_SHARE} if len(outcome.review.queries.rows) else None


def _training(outcome: Outcome) -> Figures:
    classifier = outcome.classifier
    return {"curves": learning_curves(classifier.history_), "settings": settings(classifier.options)}


SECTIONS = (
    Section("verdict", "Verdict", lambda outcome: {}),
    Section("classes", "Classes", _classes),
    Section("confusion", "Mistakes", _confusion),
    Section("nodes", "Nodes", lambda outcome: {}),
    Section("label_next", "Label more", _label_next),
    Section("suspects", "Doubtful labels", _suspects),
    Section("novelty", "Novel nodes", _novelty),
    Section("reliability", "Confidence", _reliability),
    Section("sets", "Prediction sets", _sets),
    Section("picture", "Picture", _picture),
    Section("reading", "Input", lambda outcome: {"reading": outcome.loaded.reading}),
    Section("training", "Training", _training),
)
