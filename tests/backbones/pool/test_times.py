"""The pool on a graph with times."""

import numpy as np
import pytest
import torch

from pyro_gsnn import GSNN, Graph, InputError, Split, load_model, make_model
from pyro_gsnn.backbones.pool.backbone import start_members
from pyro_gsnn.backbones.pool.member import find_member
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import TIMED_MEMBERS, GSNNOptions
from pyro_gsnn.features.history import History, selection
from tests.features.history.shops import day, deleted_after, scrambled_after, shop, spend


def as_task(graph, task):
    amounts = graph.labels
    labels = {
        "number": amounts,
        "two classes": (amounts > 0).astype(int),
        "five classes": np.digitize(amounts, [1e-9, 20, 50, 100]),
        "multi-label": np.stack([amounts > 0, amounts > 50], axis=1),
    }[task]
    kind = "class" if task.endswith("classes") else task
    return Graph.from_timeline(graph.timeline, labels, task=kind, split=graph.split)


def answers(model, graph):
    return model.predict(graph) if graph.task == "number" else model.predict_proba(graph)


@pytest.fixture
def few_features(monkeypatch):
    monkeypatch.setattr(selection, "_MOST_FEATURES", 40)


@pytest.mark.usefixtures("few_features")
@pytest.mark.parametrize(
    ("model", "task"),
    [
        *(("gsnn", task) for task in ("number", "two classes", "five classes", "multi-label")),
        ("trees", "number"),
    ],
)
def test_no_later_row_or_label_moves_a_prediction(model, task, tmp_path):
    graph = as_task(spend(shop()), task)
    early = np.flatnonzero(graph.timeline.examples.time <= day(144))

    def fitted(graph):
        options = {"epochs": 2} if model == "gsnn" else {}
        return make_model(model, device="cpu", **options).fit(graph)

    def predicted(graph):
        return answers(fitted(graph), graph)

    (first := fitted(graph)).save(tmp_path / "model")
    whole = answers(first, graph)
    if model == "gsnn":
        assert all(first.summary_[f"z_weight_{name}"] > 0.05 for name in TIMED_MEMBERS)
    np.testing.assert_array_equal(answers(load_model(tmp_path / "model", device="cpu"), graph), whole)
    np.testing.assert_array_equal(predicted(deleted_after(graph, day(144)))[early], whole[early])

    labels, test = graph.labels.copy(), graph.split.test
    labels[test] = labels[test[::-1]]
    scrambled = predicted(scrambled_after(graph, day(144)).replace(labels=labels))
    np.testing.assert_array_equal(scrambled[early], whole[early])
    assert not np.allclose(scrambled, whole)  # the later examples do read those rows


@pytest.mark.usefixtures("few_features")
def test_validation_labels_teach_the_members_only_for_later_examples():
    graph = spend(shop())
    times = graph.timeline.examples.time
    graph = graph.replace(split=Split(times <= day(116), times == day(130)))
    features = History.fit(graph).added_to(graph).features
    graph, options = graph.replace(features=features), GSNNOptions(epochs=2)

    def evidence(labels):
        torch.manual_seed(0)
        data = TrainingSet.of(graph.replace(labels=labels).for_fitting(), options, torch.device("cpu"))
        trainings, _ = start_members([find_member(name) for name in (*TIMED_MEMBERS, "forest")], data)
        return [training.member.evidence(data.whole.inputs, slice(None)) for training in trainings]

    changed, later = np.where(times == day(130), graph.labels[::-1], graph.labels), times > day(130)
    for before, after in zip(evidence(graph.labels), evidence(changed), strict=True):
        assert torch.equal(before[~later], after[~later])
        assert not torch.allclose(before[later], after[later])


@pytest.mark.usefixtures("few_features")
def test_the_latest_labels_judge_the_fit():
    graph = spend(shop())
    graph = graph.subgraph(np.arange(graph.num_nodes)[::-1])
    times = graph.timeline.examples.time
    graph = graph.replace(labels=np.where(times <= day(130), graph.labels, np.nan))
    gsnn = GSNN(epochs=5, device="cpu").fit(graph)
    assert set(times[gsnn.held_out_[0]]) == set(day([102, 116, 130]))
    assert any("as of its time" in finding for finding in gsnn.findings_)


@pytest.mark.usefixtures("few_features")
def test_labels_of_one_date_are_too_few_for_a_forward_fold():
    with pytest.raises(InputError, match=r"1 date\(s\).*Add labels at earlier dates"):
        GSNN(epochs=1).fit(spend(shop(), train_until=60))
