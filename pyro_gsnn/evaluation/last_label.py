"""The rival that repeats each node's last known label, which a forecast has to beat."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.prediction import AnyPrediction, NumberPrediction
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.graph import Examples, Graph
from pyro_gsnn.graph.database import NO_ROW

_FEWEST_WITH_ONE = 0.05  # of the scored examples; with fewer, it is the constant rival again
_TRUST = 0.9  # in the last label; any share above a half gives the same classes


def last_known(examples: Examples, labelled: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each ``asked`` row, the latest ``labelled`` one of its node that was known then, or ``NO_ROW``."""
    rows = np.concatenate([labelled, asked])
    times = np.concatenate([examples.known_from[labelled], examples.time[asked]])
    order = np.lexsort((times, examples.node[rows]))  # stable, so a label known at the very time counts
    latest = np.maximum.accumulate(np.where(order < len(labelled), np.arange(len(order)), -1))
    candidates = rows[order[latest]]
    found = np.empty(len(rows), np.int64)
    is_own = (latest >= 0) & (examples.node[candidates] == examples.node[rows[order]])
    found[order] = np.where(is_own, candidates, NO_ROW)
    return found[len(labelled) :]


def last_label(task: BaseTask[Any], graph: Graph, evidence: HeldOut) -> AnyPrediction | None:
    """Its prediction for the evidence; None if hardly any node has an earlier label.

    Args:
        graph: with all labels, in the task's terms. A test label counts too, once its horizon has ended.
    """
    plan = evidence.plan
    assert plan.examples is not None
    earlier = last_known(plan.examples, np.flatnonzero(graph.known), plan.nodes)
    has_one = earlier != NO_ROW
    if has_one.mean() < _FEWEST_WITH_ONE:
        return None
    usual, labels = task.constant(graph.labels[plan.base_nodes], len(earlier)), graph.labels[earlier]
    if isinstance(usual, NumberPrediction):
        return replace(usual, centre=np.where(has_one, labels, usual.centre))
    if graph.task == "class":
        last, otherwise = labels[:, None] == np.arange(graph.num_classes), 1 / graph.num_classes
    else:
        last, otherwise = labels, usual.probabilities
    chances = _TRUST * np.where(has_one[:, None], last, otherwise) + (1 - _TRUST) * usual.probabilities
    return replace(usual, probabilities=chances.astype(np.float32))
