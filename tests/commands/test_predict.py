from pathlib import Path

import numpy as np
import pytest

from pyro_gsnn import load_model, make_model
from pyro_gsnn.data.npz import write_npz
from pyro_gsnn.job.predict import predict_and_report
from pyro_gsnn.predict import main
from tests.graphs import planted_graph
from tests.results import contents, fit, metrics, predictions


@pytest.fixture(autouse=True)
def fitted(folder):
    assert fit("--graph split.npz") == 0


def test_reproduces_the_fit():
    assert main(["--model", "out/model", "--graph", "split.npz", "--out", "again", "--device", "cpu"]) == 0
    assert predictions("again") == predictions()
    assert metrics("again")["test_accuracy"] == metrics()["test_accuracy"]


def test_labels_a_larger_graph_without_labels():
    write_npz(planted_graph(nodes=150).replace(labels=None, split=None), "grown.npz")
    assert main(["--model", "out/model", "--graph", "grown.npz"]) == 0
    assert len(predictions("predicted")) == 150 and "test_accuracy" not in metrics("predicted")


def test_test_labels_are_matched_by_class_name(graph):
    reordered = graph.replace(labels=2 - graph.labels, classes=["2", "1", "0"])
    outcome = predict_and_report(load_model("out/model"), reordered, out="again")
    assert outcome.metrics["test_accuracy"] == metrics()["test_accuracy"]


def test_never_replaces_the_fit(capsys):
    before = contents("out")
    assert main(["--model", "out/model", "--graph", "split.npz", "--out", "out"]) == 2
    assert "holds a fit" in capsys.readouterr().err and contents("out") == before
    assert main(["--model", "out/model", "--graph", "split.npz", "--out", "out/model"]) == 2
    assert contents("out") == before


def test_a_damaged_model_is_refused(capsys):
    Path("out/model/weights.safetensors").write_bytes(b"cut")
    assert main(["--model", "out/model", "--graph", "split.npz"]) == 2
    assert "damaged" in capsys.readouterr().err


def test_labels_of_a_new_class_are_reported(graph):
    later = graph.replace(split=None, classes=["0", "1", "new"])
    warning, _ = predict_and_report(load_model("out/model"), later, out="again").warnings
    assert warning.startswith("40 label(s)") and "'new'" in warning


def test_labels_added_or_changed_since_the_fit_are_counted_and_shown_as_given(graph):
    labels = graph.labels.copy()
    labels[graph.split.train[0]] = (labels[graph.split.train[0]] + 1) % 3
    outcome = predict_and_report(
        load_model("out/model"), graph.replace(labels=labels, split=None), out="again"
    )
    [warning] = outcome.warnings
    assert warning.startswith("76 label(s)") and "not used" in warning and "new fit" in warning
    assert (outcome.given_labels == labels).all() and not len(outcome.unlabelled)


def test_a_saved_model_ranks_by_any_of_its_classes(capsys):
    assert main(["--model", "out/model", "--graph", "split.npz", "--positive", "2"]) == 0
    said = capsys.readouterr().out
    assert "Average precision" in said and "next 75" in said and "accuracy" not in said.lower()
    ranked = sorted(
        (row for row in predictions("predicted") if row["rank"]), key=lambda row: int(row["rank"])
    )
    assert len(ranked) == 75 and not any(row["given_label"] for row in ranked)
    assert np.diff([float(row["p_2"]) for row in ranked]).max() <= 0
    assert main(["--model", "out/model", "--graph", "split.npz", "--positive", "fraud"]) == 2
    assert "choose from '0', '1', '2'" in capsys.readouterr().err


def test_a_model_without_features_says_when_the_graph_is_not_its_own(graph):
    bare = graph.replace(features=None)
    model, order = make_model("gcn", epochs=2).fit(bare), np.random.default_rng(0).permutation(120)
    for later, found in (
        (bare, ""),
        (bare.replace(node_ids=[f"n{at}" for at in range(120)]), "not near any"),
        (bare.replace(node_ids=[str(at) for at in order]), "another graph"),
    ):
        warnings = " ".join(predict_and_report(model, later, out="again").warnings)
        assert found in warnings and ("without features" in warnings) == bool(found)


def test_a_model_path_may_start_with_a_tilde(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    load_model("~/out/model").save("~/copy")
    assert Path("copy/model.json").exists() and not Path("~").exists()
