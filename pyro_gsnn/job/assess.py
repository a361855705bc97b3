"""From a fitted classifier to its Outcome: predictions, scores, the verdict and warnings."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.wild_labels import wild_rows
from pyro_gsnn.evaluation.held_out import HeldOut, Plan, labelled_test_nodes, out_of_fold, plan_within_fit
from pyro_gsnn.evaluation.representative import crowds_the_top, selection_signs
from pyro_gsnn.evaluation.tasks import BaseTask, PositiveTask, PositiveUnlabelledTask
from pyro_gsnn.evaluation.verdict import judge
from pyro_gsnn.graph import Graph, Kind, Split
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.graph.row_sets import distinct, without
from pyro_gsnn.graph.split import picked_evenly
from pyro_gsnn.job.chosen import chosen_labels_note, fitted_without_chosen
from pyro_gsnn.job.rivals import rivals_of
from pyro_gsnn.job.time_checks import drift
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.review import Review

_LEAST_REST = 0.05  # of the nodes; labels on nearly all of a graph represent it, however odd the leftovers


def held_out_of(analysis: Analysis, plan: Plan, graph: Graph) -> HeldOut | None:
    """The main fit's prediction for a plan's nodes, with their labels in ``graph``; None if it has none."""
    if not len(plan.nodes):
        return None
    labels = only_at(graph.labels, plan.nodes)
    plan = analysis.task.completed(plan, graph)
    return HeldOut(plan, labels[plan.nodes], analysis.prediction.take(plan.nodes))


def metrics_of(prefix: str, task: BaseTask[Any], held_out: HeldOut | None) -> dict[str, float]:
    return (
        task.judging(held_out.labels).metrics(prefix, held_out.prediction, held_out.labels)
        if held_out
        else {}
    )


def uncertainty_metrics(classifier: Classifier[Any], analysis: Analysis, review: Review) -> dict[str, float]:
    """The review's figures, the calibration's, and what to expect of the unlabelled nodes."""
    calibration = classifier.calibration_
    scaling = {"logit_factor": calibration.factor, "logit_power": calibration.power} if calibration else {}
    return scaling | review.metrics() | analysis.task.outlook(analysis.prediction, review.rankings[-1])


def _has_features(kind: Kind) -> np.ndarray:
    if sp.issparse(features := kind.features):
        return np.diff(features.indptr) > 0  # type: ignore[union-attr]
    return np.full(kind.size, features is not None)


def out_of_reach(analysis: Analysis) -> Iterator[str]:
    """A warning that counts the nodes whose part of the graph has neither a label nor a feature."""
    graph = analysis.fitted
    if graph.timeline:  # An example without a past is described by that very fact.
        return
    informed = np.concatenate([_has_features(kind) for kind in graph.kinds])
    informed[graph.known_split.visible] = True
    if informed[: graph.num_nodes].all() or not analysis.has_fit_nodes or graph.remote_edges:
        return
    parts = connected_components(analysis.edges, connection="strong")[
        1
    ]  # as symmetric edges need no transpose
    lost = np.flatnonzero(~np.isin(parts[: graph.num_nodes], parts[informed]))
    if len(lost):
        example = lost[0] if graph.node_ids is None else repr(graph.node_ids[lost[0]])
        yield (
            f"{len(lost):,} node(s), such as {example}, have no path to a label and no features, so their "
            "predictions are guesses. Label a node in each such part of the graph."
        )


def _within_fit(
    classifier: Classifier[Any], task: BaseTask[Any], graph: Graph, prediction: Any, seed: int
) -> HeldOut | None:
    """The model's own out-of-fold prediction for the training labels of ``graph``.

    ``prediction`` is the model's for every node.
    """
    if classifier.held_out_ is None:
        return None
    rows, at_rows = classifier.held_out_
    if not (plan := plan_within_fit(graph, rows, seed)):
        return None
    plan = task.completed(plan, graph)
    return HeldOut(plan, graph.labels[plan.nodes], out_of_fold(rows, at_rows, prediction, plan.nodes))


def _unlike_the_rest(analysis: Analysis, evidence: HeldOut, chosen: np.ndarray) -> list[str]:
    # Known cases are meant to differ from the rest. With times the rest is later, which ``drift`` looks at.
    if isinstance(analysis.task, PositiveUnlabelledTask) or analysis.fitted.timeline:
        return []
    graph, train = analysis.fitted, evidence.plan.split.train
    rest = without(distinct(analysis.unlabelled, chosen), evidence.nodes)  # as it was when they were drawn
    if len(rest) < _LEAST_REST * graph.num_nodes:
        return []
    # Drawing evenly by class shapes both the labels that are drawn and those that are left.
    even = picked_evenly(np.unique(graph.strata[train], return_counts=True)[1])
    signs = list(
        selection_signs(analysis.edges, analysis.embedding.points, train, evidence.nodes, rest, even)
    )
    # With chosen labels the evidence is another fit's, whose scores don't compare with this one's.
    if not isinstance(task := analysis.task, PositiveTask) or even or len(chosen):
        return signs
    if crowds_the_top(task.chance(evidence.prediction), task.chance(analysis.prediction)[rest]):
        signs.append("fill the top of the ranking (if a ranking chose some, say so in a column chosen_by)")
    return signs


def assess(
    classifier: Classifier[Any],
    loaded: LoadedGraph,
    options: RunOptions,
    plan: Plan | None,
    refitted: HeldOut | None,
) -> Outcome:
    """Predict and score. ``refitted`` is what the plan's refits gave, if it has any and they finished."""
    seen = classifier.split_
    assert seen is not None
    analysis = analyse(classifier, loaded.graph)
    review = Review.of(analysis, loaded.graph, classifier.coverage_)
    task, fitted = analysis.task, analysis.fitted.for_fitting()
    unchosen = fitted.replace(split=Split(seen.unchosen, seen.val)).for_fitting()
    graph = task.relabelled(loaded.graph)

    tested = held_out_of(analysis, Plan.for_scoring("test", seen, labelled_test_nodes(graph), graph), graph)
    validated = held_out_of(analysis, Plan.for_scoring("validation", seen, seen.val, graph), graph)
    judged, held_out = None, None
    # Test labels spare the refit that chosen labels would take.
    if options.folds is None and classifier.held_out_ and not (tested and len(seen.chosen)):
        judged = fitted_without_chosen(classifier, loaded.graph)
    if judged:
        prediction = (
            analysis.prediction if judged is classifier else judged.predict_distribution(loaded.graph)
        )
        held_out = _within_fit(judged, task, unchosen, prediction, options.seed_for(classifier.options.seed))
    if plan and not held_out:
        held_out = refitted if plan.refits else held_out_of(analysis, plan, graph)
    held_out = held_out and held_out.latest()
    metrics = metrics_of("test", task, tested) | metrics_of("val", task, validated)
    if held_out and held_out.plan.method != "validation":
        metrics |= metrics_of("held_out", task, held_out)
    metrics |= {
        "train_labels": len(seen.train),
        "epochs": len(classifier.history_.records),
        "kept_epoch": classifier.history_.kept_epoch,
        "fit_seconds": classifier.fit_seconds_,
        **classifier.summary_,
        **uncertainty_metrics(classifier, analysis, review),
    }

    verdict = None
    if evidence := tested or held_out:
        rivals = rivals_of(judged or classifier, task, loaded.graph, evidence)
        unlike = _unlike_the_rest(analysis, evidence, seen.chosen)
        verdict = judge(task, classifier.name, fitted, evidence, rivals, unlike)
    spare = "labels at dates that are a horizon apart" if graph.timeline else "labels to spare"
    cause = "the refits did not finish" if plan else f"it takes --folds above 0 and {spare}"
    cause = "the held-out labels are all alike" if evidence else cause
    unjudged = f"The {task.lead.title} was not estimated: {cause}."
    roles = dataclasses.replace(seen, calibration=graph.known_split.calibration)
    return Outcome(
        loaded=loaded,
        classifier=classifier,
        task=task,
        prediction=analysis.prediction,
        given_labels=only_at(
            graph.labels, np.concatenate([roles.visible, roles.calibration, wild_rows(graph)])
        ),
        roles=roles,
        review=review,
        metrics=metrics,
        seeds=(classifier.options.seed,),
        seen=roles,
        held_out=held_out,
        verdict=verdict,
        warnings=[
            *([*verdict.doubts, *verdict.caveats] if verdict else [unjudged]),
            *chosen_labels_note(classifier, evidence),
            *classifier.notes_,
            *task.warnings(analysis.prediction, fitted, held_out),
            *out_of_reach(analysis),
            *drift(classifier, loaded.graph, analysis.unlabelled),
            *review.warnings,
        ],
    )
