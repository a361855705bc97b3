"""The report's sections: for each, a title for the contents and the figures that its template needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyro_gsnn.evaluation.verdict import Verdict
from pyro_gsnn.reporting.answer import FIRST_CHECKED, answer, expected_cases, has_chances, ranked_rows
from pyro_gsnn.reporting.names import class_colour
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page import picture, quality
from pyro_gsnn.reporting.page.charts import axis, figure, line, plain, rounded
from pyro_gsnn.reporting.page.confusion import largest
from pyro_gsnn.reporting.page.label_file import takes_labels
from pyro_gsnn.reporting.page.quality import MOST_CLASSES, Figures
from pyro_gsnn.reporting.page.training import defining_settings, learning_curves, settings
from pyro_gsnn.uncertainty.novel import USUAL_SHARE
from pyro_gsnn.uncertainty.review import FIRST_QUERIES, SUSPECT_ABOVE

_MOST_SUSPECTS, _LARGEST_SET = 10, 5  # rows that fit a short table
_EXACT_PLACES, _LATER_PLACES = 2000, 500  # of a ranking; between the later ones, the page interpolates
_CLASS, _POSITIVE = ("class",), ("positive", "positive-unlabelled")


@dataclass(frozen=True)
class Section:
    """A part of the page.

    Attributes:
        figures: what templates/<name>.html needs beside the outcome, or None to leave the section out.
        tasks: those that have the section; by default all.
    """

    name: str
    title: str
    figures: Callable[[Outcome], Figures | None] = lambda outcome: {}
    tasks: tuple[str, ...] = ()


def _if_judged(figures: Callable[[Outcome, Verdict], Figures | None]) -> Callable[[Outcome], Figures | None]:
    return lambda outcome: figures(outcome, outcome.verdict) if outcome.verdict else None


def _expectation(outcome: Outcome) -> Figures | None:
    """The number of cases that the model expects in a list of any length from the top."""
    if outcome.task.name not in _POSITIVE or not has_chances(outcome):
        return None
    if not len(expected := expected_cases(outcome, ranked_rows(outcome))):
        return None
    later = np.geomspace(1, len(expected), _LATER_PLACES).round().astype(int)
    places = np.union1d(1 + np.arange(min(len(expected), _EXACT_PLACES)), later)
    drawn = np.unique(later)
    axes = (
        axis("how many you check, from the top", type="log", dtick=1),
        axis("cases expected", rangemode="tozero"),
    )
    return {
        "first": min(FIRST_CHECKED, len(expected)),
        "curve": {"places": places.tolist(), "cases": rounded(expected[places - 1], 7)},
        "chart": figure(
            [line(drawn, expected[drawn - 1], hovertemplate="%{y:,.1f} in %{x:,}", name="")], *axes
        ),
    }


def _answer(outcome: Outcome) -> Figures:
    return {"lines": answer(outcome), "expectation": _expectation(outcome)}


def _sets(outcome: Outcome) -> Figures | None:
    review = outcome.review
    if not review.sets:
        return None
    counts = np.bincount(review.set_sizes.clip(max=_LARGEST_SET))
    titles = ["none", *range(1, _LARGEST_SET), f"{_LARGEST_SET} or more"]
    return {
        "sizes": list(zip(titles, counts / counts.sum(), strict=False)),
        "classes": largest(review.check.labels, MOST_CLASSES) if review.check else (),
    }


def _picture(outcome: Outcome) -> Figures | None:
    if outcome.whole or outcome.graph.timeline:  # gathered nodes and examples have no edges to draw
        return None
    probabilities = outcome.prediction.probabilities
    drawn = picture.lay_out(outcome.graph, probabilities)
    ids = outcome.graph.kinds[0].ids_at(drawn.rows)
    chart = picture.draw(drawn, ids, probabilities[drawn.rows], outcome.class_names)
    return {"picture": drawn, "chart": chart, "predicted": len(np.unique(outcome.predicted))}


def _periods(outcome: Outcome, verdict: Verdict) -> Figures | None:
    if len(verdict.periods) < 2:
        return None
    lead, titles = verdict.task.lead, [period.last for period in verdict.periods]
    traces = [
        {
            "x": titles,
            "y": rounded([period.scores[each.key][lead.key] for period in verdict.periods]),
            "name": plain(each.title),
            "mode": "lines+markers",
            "line": {"color": class_colour(at), "width": 1 if at else 3},
        }
        for at, each in enumerate([verdict.model, *verdict.rivals])
    ]
    layout = {"showlegend": True, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}
    return {
        "chart": figure(traces, axis("The period's last date", type="category"), axis(lead.title), **layout)
    }


def _label_next(outcome: Outcome) -> Figures | None:
    if not takes_labels(outcome.graph):
        return None
    origin = outcome.origin
    return {"count": FIRST_QUERIES, "refit": origin.command("fit") if origin and origin.is_fit else None}


def _suspects(outcome: Outcome) -> Figures | None:
    return {"count": _MOST_SUSPECTS, "above": SUSPECT_ABOVE} if len(outcome.review.suspects.rows) else None


def _novelty(outcome: Outcome) -> Figures | None:
    return {"usual": USUAL_SHARE} if len(outcome.unlabelled) else None


def _training(outcome: Outcome) -> Figures:
    classifier = outcome.classifier
    return {
        "defining": defining_settings(classifier.options),
        "curves": learning_curves(classifier.history_),
        "settings": settings(classifier.options),
    }


_SECTIONS = (
    Section("answer", "Answer", _answer),
    Section("verdict", "Verdict"),
    Section("periods", "Over time", _if_judged(_periods)),
    Section("classes", "Classes", quality.classes, _CLASS),
    Section("confusion", "Mistakes", _if_judged(quality.mistakes), _CLASS),
    Section("ranking", "Past test", quality.ranking, _POSITIVE),
    Section("each_label", "Classes", quality.each_label, ("multi-label",)),
    Section("values", "Values", _if_judged(quality.values), ("number",)),
    Section("nodes", "Nodes"),
    Section("label_next", "Label more", _label_next),
    Section("suspects", "Doubtful labels", _suspects),
    Section("novelty", "Novel nodes", _novelty),
    Section(
        "reliability", "Confidence", _if_judged(quality.calibration), (*_CLASS, "positive", "multi-label")
    ),
    Section("spreads", "Confidence", _if_judged(quality.spreads), ("number",)),
    Section("sets", "Prediction sets", _sets),
    Section("intervals", "Intervals", lambda outcome: {} if outcome.review.intervals else None),
    Section("picture", "Picture", _picture, _CLASS),
    Section("reading", "Input", lambda outcome: {"reading": outcome.loaded.reading}),
    Section("training", "For researchers", _training),
)


def sections_of(outcome: Outcome) -> list[tuple[Section, Figures]]:
    """In the order of the page."""
    suited = (each for each in _SECTIONS if not each.tasks or outcome.task.name in each.tasks)
    return [(each, figures) for each in suited if (figures := each.figures(outcome)) is not None]
