"""How good the held-out predictions are, in each task's own terms: the figures of those sections."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import precision_recall_curve

from pyro_gsnn.core.metrics import average_precision, binary_reliability, hits_in_top, reliability
from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.evaluation.tasks import PositiveTask, PositiveUnlabelledTask
from pyro_gsnn.evaluation.verdict import Verdict
from pyro_gsnn.reporting.answer import case_name, target_name
from pyro_gsnn.reporting.names import TIGHT_NAME_WIDTH, distinct_names, shortened
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.charts import (
    GREY,
    Json,
    axis,
    dots,
    figure,
    guide,
    line,
    plain,
    rounded,
    share_axis,
)
from pyro_gsnn.reporting.page.confusion import Confusion, confusion_of

Figures = dict[str, Any]
MOST_CLASSES = 200  # rows of a table
_MOST_DOTS = 2000  # the browser draws each as an element of its own
_TOPS = (10, 20, 50, 100, 200, 500, 1000)  # lengths of list that people work through


def _confusion(verdict: Verdict) -> Confusion:
    evidence = verdict.evidence
    return confusion_of(evidence.labels, evidence.probabilities.argmax(axis=1), len(verdict.task.classes))


def _largest_first(outcome: Outcome) -> Figures:
    shares = np.array(list(outcome.class_shares.values()))
    return {"shown": np.argsort(-shares, kind="stable")[:MOST_CLASSES], "shares": shares}


def classes(outcome: Outcome) -> Figures:
    given = outcome.given_labels
    return _largest_first(outcome) | {
        "given": np.bincount(given[given >= 0], minlength=len(outcome.class_names)),
        "confusion": outcome.verdict and _confusion(outcome.verdict),
    }


def mistakes(outcome: Outcome, verdict: Verdict) -> Figures:
    confusion = _confusion(verdict)
    headings = distinct_names([outcome.class_names[k] for k in confusion.shown], TIGHT_NAME_WIDTH)
    return {"confusion": confusion, "headings": headings}


def _ranking_curves(chance: np.ndarray, hits: np.ndarray, alone: bool) -> list[tuple[str, Json]]:
    size, cases = len(hits), int(hits.sum())
    tops = np.unique(np.geomspace(1, size, 60).round().astype(int))
    found = np.array([hits_in_top(chance, hits, k) for k in tops])
    if alone:
        curve = line(np.append(0, tops / size), np.append(0, found / cases))
        axes = share_axis("share of the nodes, from the top"), share_axis("share of the cases found")
        return [
            ("Cases found, going down the ranking", figure([curve], *axes, shapes=[guide([0, 1], [0, 1])]))
        ]
    precision, recall, _ = precision_recall_curve(hits, chance)
    by_chance = [guide([0, 1], [cases / size] * 2, xref="paper")]
    steps = line(recall[-2::-1], precision[-2::-1])
    steps["line"]["shape"] = "vh"
    both = figure([steps], share_axis("recall: cases found"), share_axis("precision"), shapes=by_chance)
    k = axis("k: nodes from the top", type="log", dtick=1)
    top = figure([line(tops, found / tops)], k, share_axis("precision"), shapes=by_chance)
    return [("Precision against recall", both), ("Precision in the top k", top)]


def ranking(outcome: Outcome) -> Figures | None:
    """With no label of another class, precision is unknown, and cases are ranked among the unlabelled."""
    task = outcome.verdict.task if outcome.verdict else outcome.task
    assert isinstance(task, PositiveTask)
    alone = isinstance(task, PositiveUnlabelledTask)
    if not outcome.verdict or not (hits := outcome.verdict.evidence.labels == task.position).any():
        return None
    chance = task.chance(outcome.verdict.evidence.prediction)
    tops = [(k, hits_in_top(chance, hits, k)) for k in _TOPS if k < len(hits)]
    counts = {
        "alone": alone,
        "case": case_name(outcome),
        "size": len(hits),
        "cases": int(hits.sum()),
        "tops": tops,
    }
    return counts | {"curves": _ranking_curves(chance, hits, alone)}


def each_label(outcome: Outcome) -> Figures:
    figures = _largest_first(outcome) | {"given": np.nansum(outcome.given_labels, axis=0).astype(int)}
    if not outcome.verdict:
        return figures
    evidence = outcome.verdict.evidence
    hits = evidence.labels > 0
    scored = [k for k in figures["shown"].tolist() if hits[:, k].any()]
    scores = {k: average_precision(evidence.probabilities[:, k], hits[:, k]) for k in scored}
    usual = hits.mean(axis=0)
    texts = [f"{shortened(outcome.class_names[k], 60)}: {score:.2f}" for k, score in scores.items()]
    chances = np.geomspace(usual[scored].min(initial=0.5) / 1.2, usual.max(initial=0.1), 30)
    by_chance = line(chances, chances, hoverinfo="skip") | {
        "line": {"color": GREY, "dash": "dash", "width": 1}
    }
    chart = figure(
        [by_chance, dots(usual[scored], list(scores.values()), texts, size=9, opacity=0.75)],
        axis("share of the nodes that have the class", type="log", tickformat=".2~%"),
        axis("average precision", range=[-0.03, 1.03]),
    )
    return figures | {"held_out": hits.sum(axis=0), "usual": usual, "scores": scores, "chart": chart}


def values(outcome: Outcome, verdict: Verdict) -> Figures:
    evidence = verdict.evidence
    shown = np.random.default_rng(0).permutation(len(evidence.labels))[:_MOST_DOTS]
    true, predicted = evidence.labels[shown], evidence.prediction.value[shown]
    texts = [
        f"{shortened(node, 60)}: {in_units(value)}, predicted {in_units(guess)}"
        for node, value, guess in zip(
            outcome.graph.kinds[0].ids_at(evidence.nodes[shown]), true, predicted, strict=True
        )
    ]
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    scale = {"type": "log", "dtick": 1} if evidence.prediction.warp.knee and ends[0] > 0 else {}
    exact = line(ends, ends, hoverinfo="skip") | {"line": {"color": GREY, "dash": "dash", "width": 1}}
    points = dots(predicted, true, texts, size=5 if len(shown) > 300 else 8, opacity=0.45)
    points["customdata"] = evidence.nodes[shown].tolist()
    name = plain(target_name(outcome.graph) or "value")
    chart = figure([points, exact], axis(f"predicted {name}", **scale), axis(f"true {name}", **scale))
    return {
        "chart": chart,
        "drawn": len(shown),
        "typical": np.median(abs(evidence.prediction.value - evidence.labels)),
    }


def spreads(outcome: Outcome, verdict: Verdict) -> Figures:
    """How often the model's own intervals hold the true value, at each level."""
    evidence, levels = verdict.evidence, np.array([*np.arange(1, 10) / 10, 0.95, 0.99])
    scores = evidence.prediction.scores(evidence.labels)
    held = np.array([np.mean(scores <= ndtri((1 + level) / 2)) for level in levels])
    texts = list(map("{:.0%} intervals hold {:.1%}".format, levels, held))
    axes = share_axis("level of the interval"), share_axis("true values inside")
    chart = figure([dots(levels, held, texts, size=9)], *axes, shapes=[guide([0, 1], [0, 1])])
    return {"chart": chart, "at_90": held[levels == 0.9].item()}


def calibration(outcome: Outcome, verdict: Verdict) -> Figures | None:
    evidence, task = verdict.evidence, verdict.task
    if isinstance(task, PositiveUnlabelledTask):
        return None
    if isinstance(task, PositiveTask):
        bins = binary_reliability(task.chance(evidence.prediction), evidence.labels == task.position)
    elif task.name == "multi-label":
        bins = binary_reliability(evidence.probabilities.ravel(), evidence.labels.ravel() > 0)
    else:
        bins = reliability(evidence.probabilities, evidence.labels)
    said, found = (
        ("confidence", "share correct")
        if task.name == "class"
        else ("probability", "share that has the class")
    )
    texts = [
        f"{count:,} with {said} {chance:.1%}; {found} {share:.1%}"
        for count, chance, share in zip(bins.counts, bins.confidence, bins.accuracy, strict=True)
    ]
    sizes = rounded(5 + 18 * np.sqrt(bins.counts / bins.counts.max()))
    points = dots(bins.confidence, bins.accuracy, texts, size=sizes)
    chart = figure([points], share_axis(said), share_axis(found), shapes=[guide([0, 1], [0, 1])])
    means = [np.average(each, weights=bins.counts) for each in (bins.confidence, bins.accuracy)]
    return {"bins": bins, "chart": chart, "said": said, "found": found, "means": means}
