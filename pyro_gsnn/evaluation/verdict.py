"""Whether to trust a result: its scores on labels that it didn't train on, beside those of its rivals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from pyro_gsnn.evaluation.by_period import Period, by_period, decline, period_table
from pyro_gsnn.evaluation.groupings import groupings_of
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.measures import Score
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.evaluation.rivals import features_only
from pyro_gsnn.evaluation.tasks.base import BaseTask, Contender
from pyro_gsnn.graph import Graph

TREES = "trees", "trees on the graph"
LAST_LABEL = "last_label", "repeating the node's last label"
OWN_ROW = "own_row", "the same model on the node's own row"
_FEW_LABELS = 30  # with fewer, an accuracy's interval spans over 30 points
_MOST_NODES_FOR_TREES = 100_000  # beyond this, their passes over the graph would double the user's wait


class Rival(NamedTuple):
    """Its key in metrics.json, its name in a sentence, and its prediction for the evidence."""

    key: str
    title: str
    prediction: AnyPrediction


@dataclass(frozen=True, eq=False)
class Verdict:
    """The scores of a model and its rivals on the same labels, and what follows from them.

    Attributes:
        task: whose measures they are.
        doubts: where the model fails to beat a simple rival, or clearly loses to the trees.
        caveats: what limits the estimate itself.
        representative: False if the scored labels are plainly unlike the other nodes.
        periods: with times, the scores period by period.
    """

    task: BaseTask[Any]
    evidence: HeldOut
    model: Contender
    rivals: list[Contender]
    doubts: list[str]
    caveats: list[str]
    representative: bool
    periods: Sequence[Period] = ()

    @property
    def headline(self) -> str:
        claim = self.task.claim(self.model.scores)
        buts = ["those labels don't represent the graph"] * (not self.representative)
        buts += ["the model does not clearly beat every simpler method"] * bool(self.doubts)
        if buts:
            return f"Be careful: {claim}, but {', and '.join(buts)}."
        *others, last = [rival.title for rival in self.rivals if rival.key != TREES[0]]
        beaten = f"{', by '.join(others)} or by {last}" if others else last
        return f"{claim[0].upper()}{claim[1:]}, clearly better than by {beaten}."

    def table(self) -> list[list[str]]:
        """A header and a row for each contender."""
        rows = [[entry.title, *map(str, entry.by_key.values())] for entry in (self.model, *self.rivals)]
        return [["", *(score.measure.title for score in self.model.by_key.values())], *rows]

    def period_table(self) -> list[list[str]]:
        """A header and a row for each period; empty unless there are several."""
        simple = [rival for rival in self.rivals if rival.key != TREES[0]]
        return period_table(self.periods, self.model, simple) if len(self.periods) > 1 else []


def too_large_for_trees(graph: Graph) -> bool:
    """Whether that rival is left out where it would take a fit of its own."""
    return sum(kind.size for kind in graph.kinds) > _MOST_NODES_FOR_TREES


def _simple_rivals(
    task: BaseTask[Any], graph: Graph, evidence: HeldOut
) -> Iterator[tuple[str, str, AnyPrediction]]:
    """The regression learns from the same labels as the model did, fold by fold."""
    plan = evidence.plan
    yield *task.constant_rival, task.constant(graph.labels[plan.base_nodes], len(evidence.nodes))
    if graph.features is not None:
        parts: list[Any] = [features_only(task, graph, plan.training_nodes(f), f) for f in plan.folds]
        yield *task.linear_rival, parts[0].concatenate(parts)


def _against(task: BaseTask[Any], one: Contender, other: Contender) -> str:
    return " against ".join(task.tested.show(each.scores[task.tested.key]) for each in (one, other))


def _doubts(task: BaseTask[Any], model: Contender, rival: Contender, evidence: HeldOut) -> Iterator[str]:
    labels = evidence.labels
    if rival.key == TREES[0]:  # They are a strong model, so a tie with them is no reason for alarm.
        if task.clearly_better(rival, model, labels):
            boosting = "" if evidence.plan.examples is None else "--members boosting, or "
            yield (
                f"Trees on the graph are clearly better in {task.tested.title}: "
                f"{_against(task, rival, model)}. Try {boosting}--model trees."
            )
        return
    behind = [
        score.measure.title
        for key, score in model.by_key.items()
        if score.measure.decides and score.measure.lead(score.value, rival.scores[key]) <= 0
    ]
    if behind:
        yield f"The model does not beat {rival.title} in {' or '.join(behind)}."
    elif not task.clearly_better(model, rival, labels):
        yield (
            f"The model's lead in {task.tested.title} over {rival.title} may be chance: "
            f"{_against(task, model, rival)}."
        )


def _caveats(task: BaseTask[Any], graph: Graph, evidence: HeldOut, unlike: Sequence[str]) -> Iterator[str]:
    if unlike:
        yield (
            f"The labels don't represent the graph: beside the other nodes, the scored ones "
            f"{', and '.join(unlike)}. The scores hold for such nodes, and may be far too high for the "
            "rest. Label a random sample of nodes to find out."
        )
    if evidence.count < _FEW_LABELS:
        yield f"Only {evidence.count} labels were held out, so the estimate is rough. Label more {task.noun}."
    yield from task.caveats(evidence, graph)


def judge(
    task: BaseTask[Any],
    name: str,
    graph: Graph,
    evidence: HeldOut,
    others: Sequence[Rival] = (),
    unlike: Sequence[str] = (),
) -> Verdict | None:
    """The verdict on the model called ``name``; None if the labels are too alike to give a score.

    Args:
        graph: with the labels that the fit saw, in the task's terms.
        others: the rivals beside the simple ones, such as the trees.
        unlike: how the evidence differs from the other nodes, from ``selection_signs``.
    """
    scoring, labels = task.judging(evidence.labels), evidence.labels
    prediction = evidence.prediction
    measures = [each for each in scoring.measures(len(labels)) if not math.isnan(each.of(prediction, labels))]
    if scoring.lead.key not in (measure.key for measure in measures):
        return None
    entries = [("model", name, prediction), *_simple_rivals(task, graph, evidence), *others]
    examples = evidence.plan.examples
    alike = [] if examples is None else groupings_of(examples.take(evidence.nodes))
    scored = partial(Score.of, labels=labels, groupings=alike, variance_factor=evidence.plan.variance_factor)
    model, *rivals = (
        Contender(key, title, guess, {each.key: scored(each, guess) for each in measures})
        for key, title, guess in entries
    )
    periods = by_period(evidence, [model, *rivals])
    doubts = [doubt for rival in rivals for doubt in _doubts(scoring, model, rival, evidence)]
    caveats = [*_caveats(scoring, graph, evidence, unlike), *decline(evidence, periods, scoring.lead)]
    if TREES[0] not in (name, *(rival.key for rival in rivals)) and too_large_for_trees(graph):
        caveats.append(
            f"Trees were left out of the verdict, as the graph has over {_MOST_NODES_FOR_TREES:,} nodes. "
            "To compare them, fit again with --model trees."
        )
    return Verdict(scoring, evidence, model, rivals, doubts, caveats, not unlike, periods)
