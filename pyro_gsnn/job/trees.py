"""The trees as a rival in the verdict."""

import warnings
from typing import Any

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.registry import make_model
from pyro_gsnn.evaluation.held_out import Plan, out_of_fold
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.evaluation.verdict import too_large_for_trees
from pyro_gsnn.graph import Graph

_SHARED_OPTIONS = ("seed", "device", "directed")


def _as_member(classifier: Classifier[Any], graph: Graph, plan: Plan) -> AnyPrediction | None:
    member = classifier.member_held_out_.get("trees")
    if member and plan.method == "test":
        return classifier.predict_members(graph)["trees"].take(plan.nodes)
    if not (plan.within_fit and classifier.held_out_ and member):
        return None
    rows = classifier.held_out_[0]
    order = np.argsort(rows)
    return member.take(order[np.searchsorted(rows, plan.nodes, sorter=order)])


def _fitted(classifier: Classifier[Any], graph: Graph, plan: Plan, left_out: np.ndarray) -> Classifier[Any]:
    split = plan.split_without(left_out)
    shared = {name: value for name, value in classifier.get_params().items() if name in _SHARED_OPTIONS}
    with warnings.catch_warnings(action="ignore"):  # The model's own fit has said what there is to say.
        return make_model("trees", **shared).fit(graph.replace(split=split), **classifier.refit_arguments)


def trees_rival(classifier: Classifier[Any], graph: Graph, plan: Plan) -> AnyPrediction | None:
    """Their prediction for the plan's nodes, by as few fits as will do."""
    if classifier.name == "trees" or classifier.history_.stop_reason == "interrupted":
        return None
    if (free := _as_member(classifier, graph, plan)) or too_large_for_trees(graph):
        return free
    try:
        return _by_own_fits(classifier, classifier.with_features(graph) if graph.timeline else graph, plan)
    except InputError:  # They make forward folds of their own, for which the dates may be too few.
        return None


def _by_own_fits(classifier: Classifier[Any], graph: Graph, plan: Plan) -> AnyPrediction:
    if len(plan.folds) > 1 or plan.within_fit:
        # They cross-fit by themselves, though of many labels they judge only a part.
        trees = _fitted(classifier, graph, plan, np.empty(0, np.int64))
        if (
            trees.held_out_
            and np.isin(np.intersect1d(plan.nodes, plan.split.train), trees.held_out_[0]).all()
        ):
            return out_of_fold(*trees.held_out_, trees.predict_distribution(graph), plan.nodes)
    parts = [
        _fitted(classifier, graph, plan, fold).predict_distribution(graph).take(fold) for fold in plan.folds
    ]
    return parts[0].concatenate(parts)
