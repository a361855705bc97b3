"""The verdict's rivals that take a fit of their own, or the labels of other times."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import HeldOut, Plan, cross_fit
from pyro_gsnn.evaluation.last_label import last_label
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.evaluation.verdict import LAST_LABEL, OWN_ROW, TREES, Rival
from pyro_gsnn.graph import Database, Graph
from pyro_gsnn.job.trees import trees_rival

_EPOCHS_ON_OWN_ROW = 16  # a pool's trees then take larger steps, which so few columns bear


def _own_row_alone(classifier: Classifier[Any], graph: Graph) -> Graph | None:
    """With the features of the node's own row and no other table; None if those are none or all."""
    own = [spec.is_own for spec in classifier.feature_specs_]
    if all(own) or not any(own):
        return None
    features, timeline = classifier.with_features(graph).features, graph.timeline
    assert features is not None and timeline is not None
    database = Database({graph.kind: replace(timeline.nodes, links={})})
    return graph.replace(features=features[:, own], timeline=replace(timeline, database=database))


def own_row_rival(classifier: Classifier[Any], graph: Graph, plan: Plan) -> AnyPrediction | None:
    """The same model's prediction for the plan's nodes, when it reads no other row and no earlier label."""
    if classifier.history_.stop_reason == "interrupted" or not (alone := _own_row_alone(classifier, graph)):
        return None
    shorter = {"epochs": min(classifier.options.epochs, _EPOCHS_ON_OWN_ROW)} if classifier.cross_fits else {}
    refit = classifier.clone(**shorter)
    with warnings.catch_warnings(action="ignore"):  # The model's own fit has said what there is to say.
        if not plan.within_fit:
            return cross_fit(refit, alone, plan, **classifier.refit_arguments).prediction
        refit.fit(alone.replace(split=plan.split), **classifier.refit_arguments)
    if refit.history_.stop_reason == "interrupted":
        raise KeyboardInterrupt  # A half-trained refit says nothing about the model.
    assert refit.held_out_ is not None
    rows, prediction = refit.held_out_  # the same folds, as they follow from the labels and their times
    order = np.argsort(rows)
    return prediction.take(order[np.searchsorted(rows, plan.nodes, sorter=order)])


def rivals_of(
    classifier: Classifier[Any], task: BaseTask[Any], graph: Graph, evidence: HeldOut
) -> list[Rival]:
    """Those that can be had for the evidence. ``graph`` is the job's, with all its labels."""
    found = {}
    if evidence.plan.examples is not None:
        found[LAST_LABEL] = last_label(task, task.relabelled(graph), evidence)
        found[OWN_ROW] = own_row_rival(classifier, graph, evidence.plan)
    found[TREES] = trees_rival(classifier, graph, evidence.plan)
    return [Rival(*names, prediction) for names, prediction in found.items() if prediction]
