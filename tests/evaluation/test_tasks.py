import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as reference

from pyro_gsnn.evaluation.held_out import HeldOut, Plan
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.tasks import (
    ClassTask,
    MultiLabelTask,
    NumberTask,
    PositiveTask,
    PositiveUnlabelledTask,
)
from pyro_gsnn.evaluation.verdict import TREES, Rival, judge
from pyro_gsnn.graph import Graph, Split
from tests.oracle import multi_label_case, number_case


def verdict_on(task, graph, prediction, trees=None, **rest):
    plan = task.completed(Plan("test", graph.for_fitting().split, (graph.split.test,)), graph)
    evidence = HeldOut(plan, graph.labels[plan.nodes], prediction.take(plan.nodes))
    rivals = [Rival(*TREES, trees.take(plan.nodes))] if trees else []
    return judge(task, "ours", graph.for_fitting(), evidence, rivals, **rest)


def binary(chance):
    return Prediction(np.column_stack([chance, 1 - chance]), np.zeros(len(chance)))


def rare_case():
    """2,000 nodes of which about 4% are of class 0, and their true chances."""
    rng = np.random.default_rng(0)
    chance = rng.beta(0.08, 2, 2000)
    labels, split = 1 - (rng.random(2000) < chance), Split(np.arange(500), test=np.arange(500, 2000))
    return Graph.from_edges([], [], 2000, labels=labels, split=split, classes=["fraud", "ok"]), chance


def test_a_number_is_scored_in_its_own_units():
    graph, prediction = number_case()
    errors = prediction.value - graph.labels
    assert NumberTask(()).metrics("all", prediction, graph.labels) == pytest.approx(
        {
            "all_r2": 1 - np.mean(errors**2) / graph.labels.var(),
            "all_mae": abs(errors).mean(),
            "all_r2_of_mean": 1 - np.mean(errors**2) / graph.labels.var(),
            "all_rmse": np.mean(errors**2) ** 0.5,
            "all_spearman": spearmanr(prediction.value, graph.labels).statistic,
            "all_labels": 400,
        }
    )
    verdict = verdict_on(NumberTask(()), graph, prediction)
    median, linear = verdict.rivals
    assert abs(median.scores["r2"]) < 0.05 and linear.scores["r2"] == pytest.approx(0.978, abs=0.01)
    assert len(verdict.doubts) == 1 and "linear regression" in verdict.doubts[0]


def test_numbers_that_are_all_equal_give_no_verdict():
    graph, prediction = number_case()
    assert verdict_on(NumberTask(()), graph.replace(labels=np.ones(400)), prediction) is None


def test_several_labels_are_scored_as_scikit_learn_does():
    graph, prediction = multi_label_case()
    task = MultiLabelTask(tuple("abcdef"))
    found = task.metrics("all", prediction, graph.labels)
    for average in ("micro", "macro"):
        precision = reference.average_precision_score(graph.labels, prediction.probabilities, average=average)
        assert found[f"all_{average}_average_precision"] == pytest.approx(precision)
        f1 = reference.f1_score(graph.labels, prediction.chosen, average=average)
        assert found[f"all_{average}_f1"] == pytest.approx(f1)
    shares, linear = verdict_on(task, graph, prediction).rivals
    assert shares.scores["macro_average_precision"] == pytest.approx(graph.labels[200:].mean())
    assert linear.scores["macro_average_precision"] > 0.85
    written = task.written(np.array([[1, 0, 1, 0, 0, 0], [0] * 6, [np.nan] * 6]))
    assert written.to_pylist() == ["a|c", "", None]


def test_a_class_to_find_is_judged_by_its_ranking():
    graph, chance = rare_case()
    task, test = PositiveTask(graph.classes, 0), graph.split.test
    verdict, hits = verdict_on(task, graph, binary(chance)), graph.labels[test] == 0
    found = hits[np.argsort(-chance[test])[:100]].sum()
    assert verdict.model.scores["precision_at_k"] == found / 100
    assert verdict.model.scores["recall_at_k"] == found / hits.sum()
    at_random = verdict.rivals[0].scores
    assert at_random["average_precision"] == pytest.approx(hits.mean())
    assert at_random["precision_at_k"] == pytest.approx(hits.mean())
    assert not verdict.doubts and "accuracy" not in f"{verdict.headline} {verdict.table()}"
    assert task.outlook(binary(chance), test)["expected_in_next_100"] == pytest.approx(found, abs=10)


def test_known_cases_alone_are_ranked_among_the_unlabelled():
    whole, chance = rare_case()
    cases = np.flatnonzero(whole.labels == 0)
    known = np.where(np.isin(range(2000), cases[:50]), 0, -1)
    graph = whole.replace(
        labels=known, classes=["fraud", "not fraud"], split=Split(cases[:20], test=cases[20:50])
    )
    task = PositiveUnlabelledTask(graph.classes, 0, False)
    verdict = verdict_on(task, graph, binary(chance))
    above = (chance[cases[20:50], None] > chance[known < 0]).mean(axis=1)
    assert verdict.evidence.count == 30 and verdict.model.scores["auroc"] == pytest.approx(above.mean())
    assert verdict.model.scores["recall_in_top_10_percent"] == pytest.approx((above > 0.9).mean(), abs=0.01)
    assert list(verdict.rivals[0].scores.values()) == pytest.approx([0.5, 0.01, 0.1])
    assert "precision" not in str(verdict.table())
    assert "--class-prior" in task.overview(binary(chance), cases) and not task.outlook(binary(chance), cases)


def test_only_clearly_better_trees_raise_a_doubt():
    graph, chance = rare_case()
    task = PositiveTask(graph.classes, 0)
    good, poor = binary(chance), binary(chance * np.random.default_rng(1).random(2000) ** 8)
    assert not verdict_on(task, graph, good, good).doubts and not verdict_on(task, graph, good, poor).doubts
    [doubt] = verdict_on(task, graph, poor, good).doubts
    assert "--model trees" in doubt


def test_thin_classes_and_unlike_labels_are_said():
    labels = np.repeat([0, 1, 2, 0, 1, 2], [5, 5, 5, 60, 40, 3])
    split = Split(np.arange(15), test=np.arange(15, 118))
    graph = Graph.from_edges([], [], 118, labels=labels, classes=["a", "b", "rare"], split=split)
    task, perfect = ClassTask(graph.classes), Prediction(np.eye(3)[labels], np.zeros(118))
    [caveat] = verdict_on(task, graph, perfect).caveats
    assert "Too few labels to judge 'rare' (3):" in caveat
    verdict = verdict_on(task, graph, perfect, unlike=["have more edges"])
    assert verdict.headline.startswith("Be careful") and "don't represent the graph" in verdict.caveats[0]
