"""The predict job: label a graph with a fitted model and write the files."""

from typing import Any

from pyro_gsnn.classifier import Classifier
from pyro_gsnn.files import PathLike
from pyro_gsnn.graph import UNKNOWN
from pyro_gsnn.job.assess import scores_named, uncertainty_metrics
from pyro_gsnn.job.inputs import as_loaded
from pyro_gsnn.options.run import RunOptions
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.uncertainty.held_out import labelled_test_nodes
from pyro_gsnn.uncertainty.memory import labels_among
from pyro_gsnn.uncertainty.review import Review


def predict_and_report(
    classifier: Classifier[Any], graph: Any, *, out: PathLike, coverage: float | None = None
) -> Outcome:
    """Do what the predict command does. The graph's labels change no probability; test labels are scored.

    ``coverage`` is the level of the prediction sets, by default the fit's.
    """
    classifier._require_fitted()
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
        warnings=([warning] if unscored else []) + (review.sets.warnings if review.sets else []),
    )
    with folder.draft() as draft:
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
