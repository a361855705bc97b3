"""The predict job: label a graph with a fitted model and write the files."""

from typing import Any

import numpy as np

from pyro_gsnn.classifier import Classifier
from pyro_gsnn.files import PathLike
from pyro_gsnn.graph import UNKNOWN
from pyro_gsnn.job.assess import scores_named
from pyro_gsnn.job.inputs import as_loaded
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.uncertainty.held_out import labelled_test_nodes


def predict_and_report(classifier: Classifier[Any], graph: Any, *, out: PathLike) -> Outcome:
    """Do what the predict command does. The graph's labels are never an input; its test labels are scored."""
    folder = ResultFolder(out)
    folder.check_for_prediction()
    loaded = as_loaded(graph)
    prediction = classifier.predict_distribution(loaded.graph)

    # Another file may order its classes differently, so they are matched by name.
    known = {str(name): position for position, name in enumerate(classifier.classes_)}
    positions = np.array([known.get(name, UNKNOWN) for name in loaded.graph.class_names], dtype=np.int64)
    test = labelled_test_nodes(loaded.graph)
    labels = positions[loaded.graph.labels[test]]
    unscored = int((labels == UNKNOWN).sum())
    warning = f"{unscored:,} test labels are of classes that the model doesn't have, and were not scored."
    outcome = Outcome(
        loaded=loaded,
        classifier=classifier,
        prediction=prediction,
        metrics=scores_named("test", prediction.probabilities[test], labels),
        seeds=(classifier.options.seed,),
        warnings=[warning] if unscored else [],
    )
    with folder.draft() as draft:
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
