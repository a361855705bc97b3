"""Two simple classifiers that a graph model has to beat. Each predicts ``nodes`` from ``train``'s labels."""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, softmax

from pyro_gsnn.graph import Features, Graph, hold_out

# scikit-learn's C, for rows scaled to a mean squared length of 1.
INVERSE_PENALTY = 30.0
_MOST_TRAINING_ROWS = 20_000
_ROWS_A_BLOCK = 65_536


def commonest_class(graph: Graph, train: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The training labels' class shares, for every node."""
    shares = np.bincount(graph.labels[train], minlength=graph.num_classes) / len(train)
    return np.broadcast_to(shares.astype(np.float32), (len(nodes), graph.num_classes))


def fit_logistic(rows: Features, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights and biases of a multinomial regression with an L2 penalty. Labels count from 0 without gaps."""
    # scipy's L-BFGS, because importing scikit-learn takes longer than this whole fit.
    from scipy.optimize import minimize

    shape, truth = (rows.shape[1] + 1, labels.max() + 1), (np.arange(len(labels)), labels)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
        log_probs = log_softmax(rows @ weights + biases, axis=1)
        errors = np.exp(log_probs)
        errors[truth] -= 1
        gradient = np.vstack([rows.T @ errors + weights / INVERSE_PENALTY, errors.sum(axis=0)])
        return (weights**2).sum() / (2 * INVERSE_PENALTY) - log_probs[truth].sum(), gradient.ravel()

    settings = {"maxiter": 100, "ftol": 1e-7}
    best = minimize(
        loss_and_gradient, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=settings
    )
    return best.x.reshape(shape)[:-1], best.x.reshape(shape)[-1]


def logistic_regression(graph: Graph, train: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Probabilities from each node's own features, without the edges."""
    features = graph.features
    assert features is not None
    if len(train) > _MOST_TRAINING_ROWS:
        train = hold_out(graph.labels, train, 1 - _MOST_TRAINING_ROWS / len(train), seed=0)[0]
    taught, labels = np.unique(graph.labels[train], return_inverse=True)
    rows = features[train].astype(np.float64)
    if sp.issparse(rows):
        used = np.unique(rows.indices)
        centre, rows = np.zeros(len(used)), rows[:, used]
        scale = np.zeros(len(used))
        np.maximum.at(scale, rows.indices, abs(rows.data))
        rows.data /= scale[rows.indices]
    else:
        used = np.flatnonzero(np.ptp(rows, axis=0))
        centre, scale = rows.mean(axis=0)[used], rows.std(axis=0)[used]
        rows = (rows[:, used] - centre) / scale
    length = np.sqrt((rows * rows).sum() / len(train)) or 1.0
    weights, biases = fit_logistic(rows / length, labels)
    weights = weights / (scale * length)[:, None]
    probabilities = np.zeros((len(nodes), graph.num_classes), np.float32)
    for start in range(0, len(nodes), _ROWS_A_BLOCK):
        block = slice(start, start + _ROWS_A_BLOCK)
        logits = features[nodes[block]][:, used] @ weights + (biases - centre @ weights)
        probabilities[block, taught] = softmax(logits, axis=1)
    return probabilities
