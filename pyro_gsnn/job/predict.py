"""The predict job: label a graph with a fitted model and write the files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import labelled_test_nodes
from pyro_gsnn.graph import UNKNOWN, Graph
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.job.assess import scores_named, uncertainty_metrics
from pyro_gsnn.job.inputs import as_loaded
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.uncertainty.review import Review

_SAMPLE = 5000
_FEWEST_EDGES = 100


def _new_classes(classifier: Classifier[Any], graph: Graph) -> Iterator[str]:
    given = graph.for_fitting().labels
    new = given[(given != UNKNOWN) & (labels_among(classifier.classes_, graph) == UNKNOWN)]
    if len(new):
        yield (
            f"{len(new):,} label(s) are of classes that the model doesn't have and never predicts, such as "
            f"{graph.class_names[new[0]]!r}. Fit again to learn them."
        )


def _strange_nodes(classifier: Classifier[Any], graph: Graph) -> Iterator[str]:
    """A model without features knows nodes by their ids, so it serves only the fit's graph as that grows."""
    features = classifier.with_features(graph).features
    if features is graph.features or not isinstance(features, np.ndarray):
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


def predict_and_report(
    classifier: Classifier[Any], graph: Any, *, out: PathLike, coverage: float | None = None
) -> Outcome:
    """Do what the predict command does. The graph's labels change no probability; test labels are scored.

    ``coverage`` is the level of the prediction sets, by default the fit's.
    """
    classifier.require_fitted()
    coverage = RunOptions(coverage=coverage).coverage or classifier.coverage_
    folder = ResultFolder(out)
    folder.check_for_prediction()
    loaded = as_loaded(graph, classifier.encoding_)
    prediction = classifier.predict_distribution(loaded.graph)
    review = Review.of(classifier, loaded.graph, prediction.probabilities, coverage)

    test = labelled_test_nodes(loaded.graph)
    labels = labels_among(classifier.classes_, loaded.graph)[test]
    unscored = int((labels == UNKNOWN).sum())
    warning = f"{unscored:,} test labels are of classes that the model doesn't have, and were not scored."
    outcome = Outcome(
        loaded=loaded,
        classifier=classifier,
        prediction=prediction,
        review=review,
        metrics=scores_named("test", prediction.probabilities[test], labels)
        | uncertainty_metrics(classifier, review),
        seeds=(classifier.options.seed,),
        warnings=[
            *_strange_nodes(classifier, loaded.graph),
            *_new_classes(classifier, loaded.graph),
            *([warning] if unscored else []),
            *(review.sets.warnings if review.sets else []),
        ],
    )
    with folder.draft() as draft:
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
