"""The predict job: label a graph with a fitted model and write the files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import Plan, labelled_test_nodes
from pyro_gsnn.evaluation.tasks import BaseTask, task_of
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.job.assess import held_out_of, metrics_of, out_of_reach, uncertainty_metrics
from pyro_gsnn.job.inputs import as_loaded, check_coverage
from pyro_gsnn.job.time_checks import drift, known_future, stale_labels
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.reporting.origin import ORIGIN_FILE, Origin
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.review import Review

_SAMPLE = 5000  # edges; they fix a share to under a point
_FEWEST_EDGES = 100  # with fewer, a comparison is mostly noise


def _foreign_labels(task: BaseTask[Any], graph: Graph) -> Iterator[str]:
    if graph.task != task.graph_task:
        if graph.known.any():
            yield f"The labels were ignored: they are of --task {graph.task}, not {task.graph_task}."
        return
    seen = graph.for_fitting()
    if graph.task == "multi-label":
        counts = np.where(np.isin(graph.class_names, task.classes), 0, seen.labels[seen.known].sum(axis=0))
    else:
        counts = np.bincount(seen.strata[seen.known & ~task.relabelled(seen).known])
    if counts.any():
        yield (
            f"{int(counts.sum()):,} label(s) are of classes that the model doesn't have and never predicts, "
            f"such as {graph.class_names[counts.argmax()]!r}. Fit again to learn them."
        )
    if unscored := len(labelled_test_nodes(graph)) - len(labelled_test_nodes(task.relabelled(graph))):
        yield f"{unscored:,} test labels are of classes that the model doesn't have, and were not scored."


def _added_labels(classifier: Classifier[Any], analysis: Analysis) -> Iterator[str]:
    rows = analysis.current.known_split.visible
    if analysis.has_fit_nodes:
        differs = analysis.current.labels[rows] != analysis.fitted.labels[rows]
        rows = rows[differs if differs.ndim == 1 else differs.any(axis=1)]
    if len(rows) and classifier.given_labels_:
        yield (
            f"{len(rows):,} label(s) were added or changed since the fit, or kept out of it, and were not "
            "used: a saved model predicts from the labels of its fit. A new fit would use them."
        )


def _strange_nodes(classifier: Classifier[Any], graph: Graph) -> Iterator[str]:
    """A model without features knows nodes by their ids, so it serves only the fit's graph as that grows."""
    features = classifier.with_features(graph).features
    if features is graph.features or not isinstance(features, np.ndarray):
        return
    if features.shape[1] == 1:  # a fit on a cluster has the degree, and no positions
        return
    positions, links = features[:, :-1], graph.adjacency
    start = "The model was fitted without features, and knows nodes by their ids and links."
    if lost := int((~positions.any(axis=1) & (np.diff(links.indptr) > 0)).sum()):
        yield (
            f"{start} {lost:,} of {graph.num_nodes:,} nodes are not near any of the fit's, so their labels "
            "are guesses. Fit again on this graph."
        )
    elif graph.num_edges >= _FEWEST_EDGES:
        rng = np.random.default_rng(0)
        places = rng.integers(links.nnz, size=_SAMPLE)
        ones, others = np.searchsorted(links.indptr, places, side="right") - 1, links.indices[places]
        linked, unlinked = (
            np.square(positions[ones] - positions[rows]).sum(axis=1).mean()
            for rows in (others, rng.permutation(others))
        )
        if unlinked > 0.1 and linked > 0.9 * unlinked:
            yield (
                f"{start} These links don't resemble the fit's, so this may be another graph that reuses "
                "the ids, and the labels mean nothing. Fit again on this graph."
            )


def _mismatches(classifier: Classifier[Any], graph: Graph, analysis: Analysis) -> list[str]:
    """Warnings on how the graph differs from what the model was fitted for."""
    foreign = _foreign_labels(analysis.task, graph)
    if graph.timeline:
        checks = known_future, stale_labels, drift
        return [
            *foreign,
            *(text for check in checks for text in check(classifier, graph, analysis.unlabelled)),
        ]
    strange, added = _strange_nodes(classifier, graph), _added_labels(classifier, analysis)
    return [*strange, *foreign, *added, *out_of_reach(analysis)]


def predicted(
    classifier: Classifier[Any], loaded: LoadedGraph, task: BaseTask[Any], coverage: float | None
) -> Outcome:
    """A saved model's outcome on a graph."""
    analysis = analyse(classifier, loaded.graph, task=task)
    review = Review.of(analysis, loaded.graph, coverage)
    scored = task.relabelled(loaded.graph)
    test = Plan.for_scoring("test", analysis.fitted.known_split, labelled_test_nodes(scored), scored)
    return Outcome(
        loaded=loaded,
        classifier=classifier,
        task=task,
        prediction=analysis.prediction,
        given_labels=analysis.labels,
        roles=analysis.fitted.known_split if analysis.has_fit_nodes else Split(np.empty(0, np.int64)),
        review=review,
        metrics=metrics_of("test", task, held_out_of(analysis, test, scored))
        | uncertainty_metrics(classifier, analysis, review),
        seeds=(classifier.options.seed,),
        warnings=[*_mismatches(classifier, loaded.graph, analysis), *review.warnings],
    )


def predict_and_report(
    classifier: Classifier[Any],
    graph: Any,
    *,
    out: PathLike,
    coverage: float | None = None,
    positive: str | None = None,
    origin: Origin | None = None,
) -> Outcome:
    """Do what the predict command does. Test labels are scored.

    The graph's labels change no probability, except that with times an example reads the earlier ones.
    ``coverage`` is the level of the prediction sets or intervals, and ``positive`` the class to rank by.
    Both are by default the fit's. ``origin`` has the flags that the folder is to remember.
    """
    task = task_of(classifier, positive)
    coverage = RunOptions(coverage=coverage).coverage or classifier.coverage_
    check_coverage(task.name, coverage)
    folder = ResultFolder(out)
    folder.check_for_prediction()
    folder.check([ORIGIN_FILE] * bool(origin))
    outcome = predicted(classifier, as_loaded(graph, classifier.encoding_), task, coverage)
    outcome = replace(outcome, origin=origin)
    with folder.draft() as draft:
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
