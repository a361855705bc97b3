"""The trees as a rival in the verdict."""

from typing import Any

import numpy as np

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import Plan
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.graph import Graph


def trees_rival(
    classifier: Classifier[Any], graph: Graph, plan: Plan, options: RunOptions
) -> AnyPrediction | None:
    """Their prediction for the plan's nodes, where the model has them as a member."""
    if not (plan.within_fit and classifier.held_out_ and "trees" in classifier.member_held_out_):
        return None
    places = np.full(graph.num_nodes, -1)
    places[classifier.held_out_[0]] = np.arange(len(classifier.held_out_[0]))
    places = places[plan.nodes]
    return classifier.member_held_out_["trees"].take(places) if places.min() >= 0 else None
