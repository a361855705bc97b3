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


def test_ece_by_hand():
    probabilities = np.array([[1.0, 0.0], [0.95, 0.05], [0.3, 0.7], [0.7, 0.3]])
    assert metrics.score(probabilities, np.array([0, 1, 1, 0]))["ece"] == pytest.approx((0.475 + 0.3) / 2)


def test_unknown_labels_are_left_out():
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8]])
    assert metrics.score(probabilities, np.array([0, -1]))["accuracy"] == 1
    assert metrics.score(probabilities, np.array([-1, -1])) == {}


@pytest.mark.parametrize("nodes", [1000, 40_000])
def test_jackknife_of_macro_f1_matches_wilson_on_balanced_classes(nodes):
    labels = np.arange(nodes) % 2
    predicted = np.where(np.random.default_rng(0).random(nodes) < 0.8, labels, 1 - labels)
    found = metrics.intervals(np.eye(2)[predicted], labels)
    width = np.ptp(found["accuracy"])
    assert found["macro_f1"] == pytest.approx(found["accuracy"], abs=0.15 * width)
    assert found["auroc"] == pytest.approx(found["accuracy"], abs=0.15 * width)
