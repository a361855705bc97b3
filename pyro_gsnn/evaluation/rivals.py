"""The linear model on each node's own features, which a graph model has to beat."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.graph import Graph, hold_out

_MOST_TRAINING_ROWS, _MOST_CELLS = 20_000, 2_000_000  # a step of the fit costs rows times classes
_ROWS_A_BLOCK = 65_536  # bounds the memory


def features_only(task: BaseTask[Any], graph: Graph, train: np.ndarray, nodes: np.ndarray) -> AnyPrediction:
    """Predicts ``nodes`` from the labels of ``train``, without the edges."""
    features = graph.features
    assert features is not None
    most = min(_MOST_TRAINING_ROWS, _MOST_CELLS // max(graph.num_classes, 1))
    if len(train) > most:
        train = hold_out(graph.strata, train, 1 - most / len(train), seed=0)[0]
    train, labels = task.examples(train, graph.labels[train], graph.num_nodes)
    scaler = MaxAbsScaler() if sp.issparse(features) else StandardScaler()
    rows = scaler.fit_transform(features[train])
    length = float(np.sqrt((rows * rows).sum() / len(train))) or 1.0
    predict = task.linear(rows / length, labels)
    blocks = (nodes[start : start + _ROWS_A_BLOCK] for start in range(0, len(nodes), _ROWS_A_BLOCK))
    parts = [predict(scaler.transform(features[block]) / length) for block in blocks]
    return parts[0].concatenate(parts)
