from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from pyro_gsnn.core import metrics


def sample(seed, nodes, classes):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 6, (nodes, classes))  # Small whole numbers make ties.
    return weights / weights.sum(axis=1, keepdims=True), rng.integers(classes, size=nodes)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 999), st.integers(1, 40), st.integers(2, 5))
def test_scores_equal_scikit_learns(seed, nodes, classes):
    probabilities, labels = sample(seed, nodes, classes)
    predicted, names = probabilities.argmax(axis=1), range(classes)
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted),
        "macro_f1": reference.f1_score(labels, predicted, average="macro"),
        "nll": reference.log_loss(labels, probabilities, labels=names),
    }
    if classes == 2 and len(set(labels)) == 2:
        expected["auroc"] = reference.roc_auc_score(labels, probabilities[:, 1])
    scores = metrics.score(probabilities, labels)
    assert 0 <= scores.pop("ece") <= 1
    assert scores == pytest.approx(expected)
    confusion = reference.confusion_matrix(labels, predicted, labels=names)
    assert (metrics.confusion_matrix(predicted, labels, classes) == confusion).all()


@given(st.integers(0, 999), st.integers(0, 40))
def test_scores_of_rankings_with_ties_equal_scikit_learns(seed, others):
    rng = np.random.default_rng(seed)
    scores, positive = rng.integers(-4, 4, others + 2) / 2, np.append(rng.random(others) < 0.3, [True, False])
    assert metrics.auroc(scores, positive) == pytest.approx(reference.roc_auc_score(positive, scores))
    expected = reference.average_precision_score(positive, scores)
    assert metrics.average_precision(scores, positive) == pytest.approx(expected)


def test_ece_by_hand():
    probabilities = np.array([[1.0, 0.0], [0.95, 0.05], [0.3, 0.7], [0.7, 0.3]])
    assert metrics.score(probabilities, np.array([0, 1, 1, 0]))["ece"] == pytest.approx((0.475 + 0.3) / 2)


def test_unknown_labels_are_left_out():
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8]])
    assert metrics.score(probabilities, np.array([0, -1]))["accuracy"] == 1
    assert metrics.score(probabilities, np.array([-1, -1])) == {}


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=5), st.integers(1, 5))
def test_hits_in_the_top_are_the_mean_over_all_ways_to_break_ties(pairs, k):
    k = min(k, len(pairs))
    orders = (sorted(order, key=lambda pair: -pair[0]) for order in permutations(pairs))
    expected = np.mean([sum(hit for _, hit in order[:k]) for order in orders])
    assert metrics.hits_in_top(*map(np.array, zip(*pairs, strict=True)), k) == pytest.approx(expected)
