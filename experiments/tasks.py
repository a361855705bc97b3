"""What a cell does. A task takes an unfitted classifier, a graph and task_args, and returns metrics."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import average_precision_score, f1_score, r2_score

from pyro_gsnn import prediction_intervals, set_aside
from pyro_gsnn.core.metrics import score
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.measures import Score
from pyro_gsnn.graph import Graph, Relation, Split
from pyro_gsnn.job.assess import assess
from pyro_gsnn.job.inputs import as_loaded


def _estimate_and_test(classifier: Classifier[Any], graph: Graph) -> dict[str, float]:
    """The verdict's leading estimate less the test score, and whether its interval holds that score."""
    outcome = assess(classifier, as_loaded(graph), RunOptions(positive=classifier.positive_), None, None)
    if (held_out := outcome.held_out) is None:
        return {}
    lead = outcome.task.judging(held_out.labels).lead
    estimate = Score.of(lead, held_out.prediction, held_out.labels, (), held_out.plan.variance_factor)
    tested = outcome.metrics[f"test_{lead.key}"]
    assert estimate.interval is not None
    low, high = estimate.interval
    return {"estimate_less_test": estimate.value - tested, "interval_holds_test": low <= tested <= high}


def fit(classifier: Classifier[Any], graph: Graph, estimate: bool = False) -> dict[str, float]:
    """Train once, and score the test and validation nodes. ``estimate``: check the verdict's against them."""
    probabilities = classifier.fit(graph).predict_proba(graph)
    metrics = {"epochs": len(classifier.history_.records), "fit_seconds": classifier.fit_seconds_}
    for role, rows in graph.split.parts().items() if graph.split else ():
        if role in ("val", "test"):
            scores = score(probabilities[rows], graph.labels[rows])
            metrics |= {f"{role}_{name}": value for name, value in scores.items()}
    return metrics | classifier.summary_ | (_estimate_and_test(classifier, graph) if estimate else {})


def _changed(graph: Graph, seed: int, random_relation: bool) -> Graph:
    """Without validation labels; and perhaps with five random edges a node, as one more relation."""
    graph = graph.replace(split=Split(graph.known_split.train, test=graph.known_split.test))
    if not random_relation:
        return graph
    size = graph.num_nodes
    ends = np.random.default_rng(seed).integers(size, size=(2, 5 * size))
    edges = sp.csr_array((np.ones(5 * size), tuple(ends)), shape=(size, size)).sign()
    return graph.replace(relations=[*graph.relations, Relation("random", edges, graph.kind, graph.kind)])


def linked(
    classifier: Classifier[Any], graph: Graph, random_relation: bool = False, estimate: bool = False
) -> dict[str, float]:
    """``fit`` on the training labels alone."""
    return fit(classifier, _changed(graph, classifier.options.seed, random_relation), estimate)


def rare(
    classifier: Classifier[Any],
    graph: Graph,
    positive: str,
    alone: bool = False,
    random_relation: bool = False,
    estimate: bool = False,
) -> dict[str, float]:
    """How well the test nodes of one class are ranked. ``alone``: no other class is labelled."""
    graph = _changed(graph, classifier.options.seed, random_relation)
    cases, (train, _, test, _) = (
        graph.labels == graph.class_names.index(positive),
        graph.known_split.parts().values(),
    )
    classifier.fit(graph.replace(split=Split(train[cases[train]])) if alone else graph, positive=positive)
    scores = classifier.predict_proba(graph)[test, list(map(str, classifier.classes_)).index(positive)]
    checked = _estimate_and_test(classifier, graph) if estimate and not alone else {}
    return checked | {
        "test_average_precision": average_precision_score(cases[test], scores),
        "cases_in_top_100": cases[test][np.argsort(-scores)[:100]].sum(),
    }


def several(classifier: Classifier[Any], graph: Graph) -> dict[str, float]:
    """``micro_f1_at_k`` is the published protocol's, which is told each node's number of labels."""
    prediction = classifier.fit(graph).predict_distribution(graph).take(graph.known_split.test)
    truth, chances = graph.labels[graph.known_split.test], prediction.probabilities
    best = np.argsort(np.argsort(-chances, axis=1), axis=1) < truth.sum(axis=1, keepdims=True)
    present = truth.any(axis=0)
    return {
        "macro_average_precision": average_precision_score(truth[:, present], chances[:, present]),
        "micro_average_precision": average_precision_score(truth, chances, average="micro"),
        "micro_f1_at_k": f1_score(truth, best, average="micro"),
        "micro_f1": f1_score(truth, prediction.chosen, average="micro"),
    }


def number(classifier: Classifier[Any], graph: Graph) -> dict[str, float]:
    """R² in the user's units, and on the scale on which the number was modelled."""
    prediction = classifier.fit(graph).predict_distribution(graph).take(graph.known_split.test)
    truth = graph.labels[graph.known_split.test]
    warped = r2_score(prediction.warp(truth), prediction.centre)
    return {"test_r2": r2_score(truth, prediction.value), "warped_r2": warped}


def intervals(classifier: Classifier[Any], graph: Graph) -> dict[str, float]:
    """The coverage of 90% intervals, in all and in each third of the degrees."""
    graph = set_aside(graph, 0.9, seed=classifier.options.seed)
    found, test = prediction_intervals(classifier.fit(graph), graph, 0.9), graph.known_split.test
    covered = ((found.low <= graph.labels) & (graph.labels <= found.high))[test]
    thirds = np.array_split(covered[np.argsort(np.diff(graph.adjacency.indptr)[test], kind="stable")], 3)
    return {"coverage_90": covered.mean()} | {
        f"coverage_third_{at}": part.mean() for at, part in enumerate(thirds, 1)
    }
