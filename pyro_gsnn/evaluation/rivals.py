"""Two simple classifiers that a graph model has to beat. Each predicts ``nodes`` from ``train``'s labels."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from pyro_gsnn.graph import Graph, hold_out

# scikit-learn's C, for rows scaled to a mean squared length of 1.
INVERSE_PENALTY = 30.0
_MOST_TRAINING_ROWS = 20_000
_ROWS_A_BLOCK = 65_536


def commonest_class(graph: Graph, train: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The training labels' class shares, for every node."""
    shares = np.bincount(graph.labels[train], minlength=graph.num_classes) / len(train)
    return np.broadcast_to(shares.astype(np.float32), (len(nodes), graph.num_classes))


def logistic_regression(graph: Graph, train: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Probabilities from each node's own features, without the edges."""
    features = graph.features
    assert features is not None
    if len(train) > _MOST_TRAINING_ROWS:
        train = hold_out(graph.labels, train, 1 - _MOST_TRAINING_ROWS / len(train), seed=0)[0]
    scaler = MaxAbsScaler() if sp.issparse(features) else StandardScaler()
    rows = scaler.fit_transform(features[train])
    length = float(np.sqrt((rows * rows).sum() / len(train))) or 1.0
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=INVERSE_PENALTY).fit(rows / length, graph.labels[train])
    probabilities = np.zeros((len(nodes), graph.num_classes), np.float32)
    for start in range(0, len(nodes), _ROWS_A_BLOCK):
        block = slice(start, start + _ROWS_A_BLOCK)
        probabilities[block, model.classes_] = model.predict_proba(
            scaler.transform(features[nodes[block]]) / length
        )
    return probabilities
