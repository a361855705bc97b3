from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse.csgraph import breadth_first_order
from sklearn.linear_model import LogisticRegression

from pyro_gsnn import make_model
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.evaluation.held_out import cross_fit, plan_held_out
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.rivals import features_only
from pyro_gsnn.evaluation.tasks.classes import INVERSE_PENALTY, ClassTask
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.job.assess import assess
from pyro_gsnn.job.inputs import as_loaded
from pyro_gsnn.job.training import planned
from pyro_gsnn.job.trees import trees_rival
from tests.graphs import planted_graph


@pytest.mark.parametrize("dense", [False, True])
def test_the_rival_is_a_regression_on_scaled_rows(graph, dense):
    rows, train, test = graph.features.toarray(), graph.split.visible, graph.split.test
    rows += dense * np.random.default_rng(0).random(rows.shape, np.float32)
    graph = graph.replace(features=rows * np.arange(1, 31) - 7) if dense else graph
    rows = (rows - rows[train].mean(axis=0)) / rows[train].std(axis=0) if dense else rows
    rows /= np.sqrt((rows[train] ** 2).sum(axis=1).mean())
    reference = LogisticRegression(C=INVERSE_PENALTY, tol=1e-8).fit(rows[train], graph.labels[train])
    assert features_only(ClassTask(graph.classes), graph, train, test).probabilities == pytest.approx(
        reference.predict_proba(rows[test]), abs=1e-2
    )


def edgeless(labels, split=None):
    return Graph.from_edges([], [], len(labels), labels=labels, split=split)


def outcome_of_guessing(guess):
    """On 5% positives, with 100 training and 300 test labels."""
    graph = edgeless(np.arange(400) % 20 == 0, Split(np.arange(100), test=np.arange(100, 400)))
    prediction = Prediction(np.eye(2)[guess(graph.labels)], np.zeros(400))
    model = make_model("mlp", epochs=1).fit(graph)
    model.predict_distribution = lambda graph: prediction
    with patch("pyro_gsnn.job.rivals.trees_rival", return_value=None):
        return assess(model, as_loaded(graph), RunOptions(), None, None)


def test_95_percent_by_only_recalling_the_rare_class_is_called_out():
    outcome = outcome_of_guessing(lambda labels: labels * (np.arange(400) < 100))
    assert outcome.metrics["test_accuracy"] == 0.95 and outcome.verdict.headline.startswith("Be careful")
    assert (
        "does not beat guessing the commonest class in accuracy or macro-F1 or AUROC" in outcome.warnings[0]
    )
    assert "never predicts '1'" in outcome.warnings[1] and "--positive" in outcome.warnings[2]


def test_a_slim_lead_is_doubted_and_a_clear_one_is_not():
    (warning,) = outcome_of_guessing(lambda labels: labels * (np.arange(400) < 180)).verdict.doubts
    assert "may be chance: 96.3% against 95.0%" in warning  # p = 1/16
    assert (
        outcome_of_guessing(lambda labels: labels * (np.arange(400) < 200)).verdict.doubts == []
    )  # p = 1/32


@pytest.mark.parametrize(
    ("nodes", "labels", "method", "refits", "held"),
    [
        (1000, 100, "cross-fitted", 5, 100),
        (30_000, 100, "cross-fitted", 3, 100),
        (10_000, 5000, "refitted", 1, 1000),
        (200_001, 100, "withheld", 0, 20),
        (200_001, 100_000, "withheld", 0, 5000),
    ],
)
def test_the_plan_suits_the_size(nodes, labels, method, refits, held):
    plan = plan_held_out(edgeless(np.where(np.arange(nodes) < labels, np.arange(nodes) % 2, -1)))
    assert (plan.method, plan.refits, len(np.concatenate(plan.folds))) == (method, refits, held)
    assert len(plan.split.train) == labels - (held if method == "withheld" else 0)


def test_test_labels_are_never_held_out_and_validation_labels_say_what_they_are(graph):
    assert plan_held_out(graph).method == "validation"
    assert sorted(np.concatenate(plan_held_out(graph, folds=4).folds)) == sorted(graph.split.train)
    assert plan_held_out(graph.replace(split=Split(graph.split.train, test=graph.split.test))) is None


def test_a_cross_fitted_probability_ignores_its_own_label(graph):
    model, plan = make_model("gcn", epochs=5), plan_held_out(graph, folds=2)
    fold, labels = plan.folds[0], graph.labels.copy()
    labels[fold] = (labels[fold] + 1) % 3
    before, after = (cross_fit(model, g, plan).probabilities for g in (graph, graph.replace(labels=labels)))
    assert (before[: len(fold)] == after[: len(fold)]).all()
    assert (before[len(fold) :] != after[len(fold) :]).any()


@pytest.mark.parametrize("by_walking", [False, True])
def test_a_model_that_cross_fits_withholds_nothing_and_skewed_labels_are_said(by_walking, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.evaluation.held_out._NODES_FOR_NO_REFIT", 100)
    whole, model = planted_graph(nodes=600), make_model("trees")
    order = (
        breadth_first_order(whole.adjacency, 0)[0]
        if by_walking
        else np.random.default_rng(0).permutation(600)
    )
    graph = whole.replace(split=Split(order[:60])).for_fitting()
    plan, fitted_on = planned(graph, RunOptions(), model)
    outcome = assess(model.fit(fitted_on), as_loaded(graph), RunOptions(), plan, None)
    assert outcome.metrics["train_labels"] == outcome.metrics["held_out_labels"] == 60
    assert ("don't represent" in outcome.verdict.headline) == by_walking


@pytest.mark.parametrize("folds", [0, 1])
def test_the_trees_never_see_the_labels_that_judge_them(graph, folds):
    model, plan = make_model("lp").fit(graph), plan_held_out(graph, folds)
    labels = graph.labels.copy()
    labels[plan.nodes] = 0
    before, after = (trees_rival(model, each, plan) for each in (graph, graph.replace(labels=labels)))
    assert (before.probabilities == after.probabilities).all()


@pytest.mark.parametrize(("name", "said"), [("lp", True), ("trees", False)])
def test_the_verdict_says_when_the_graph_is_too_large_for_the_trees(graph, name, said, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.evaluation.verdict._MOST_NODES_FOR_TREES", 100)
    outcome = assess(make_model(name).fit(graph), as_loaded(graph), RunOptions(), None, None)
    assert "trees" not in [rival.key for rival in outcome.verdict.rivals]
    assert any("Trees were left out" in warning for warning in outcome.warnings) == said
