"""Judging a model that trained on labels which a ranking chose.

It is not enough to leave those out of the score. They were chosen for lying near the other labels, so they
would give a held-out label away. The estimate comes from a fit that never had them.
"""

import warnings
from dataclasses import replace
from typing import Any

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import HeldOut, needs_chosen_labels
from pyro_gsnn.graph import Graph


def fitted_without_chosen(classifier: Classifier[Any], graph: Graph) -> Classifier[Any] | None:
    """A fit like the classifier's on its other labels, of ``graph``; None if those can't train one."""
    split = classifier.split_
    assert split is not None
    if needs_chosen_labels(graph.replace(split=split), classifier.from_known_cases):
        return None
    if not len(split.chosen):
        return classifier
    if classifier.history_.stop_reason == "interrupted":
        return None
    graph = graph.replace(split=replace(split, train=split.unchosen))
    calibrate = None if classifier.calibration_ else False
    with warnings.catch_warnings(action="ignore"):  # The model's own fit has said what there is to say.
        refit = classifier.clone().fit(graph, calibrate=calibrate, **classifier.refit_arguments)
    if refit.history_.stop_reason == "interrupted":
        raise KeyboardInterrupt  # A half-trained refit says nothing about the model.
    return refit


def chosen_labels_note(classifier: Classifier[Any], evidence: HeldOut | None) -> list[str]:
    """What became of the chosen labels, if there are any. ``evidence`` is what the verdict scored."""
    assert classifier.split_ is not None
    if not (count := len(classifier.split_.chosen)):
        return []
    note = (
        f"{count:,} label(s) are no random sample, as a ranking or a person chose them. They train the model"
    )
    if evidence is None:
        return [f"{note}, but can't judge it. Label a random sample of nodes to get an estimate."]
    if evidence.plan.method in ("test", "validation", "withheld"):
        return [f"{note}, but stay out of the estimate."]
    return [
        f"{note}, but stay out of the estimate, which is that of a fit without them. To measure what they "
        "add, label a random sample as test labels."
    ]
