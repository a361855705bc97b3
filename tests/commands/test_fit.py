import statistics
import sys
from pathlib import Path

import numpy as np
import pytest

from pyro_gsnn.data.npz import write_npz
from pyro_gsnn.errors import FitWarning
from pyro_gsnn.estimators.baselines.gcn import GCN
from pyro_gsnn.fit import main
from tests.results import contents, fit, metrics, predictions

pytestmark = pytest.mark.usefixtures("folder")


def test_files_agree_with_each_other(graph, capsys):
    assert fit("--graph split.npz") == 0
    rows, found = predictions(), metrics()
    columns = "node label given_label role confidence p_0 p_1 p_2 entropy mutual_information"
    assert list(rows[0])[:10] == columns.split()
    assert [row["node"] for row in rows] == [str(node) for node in range(120)]
    labels = np.array([int(row["label"]) for row in rows])
    assert (labels == GCN.load("out/model").predict(graph)).all()
    assert found["test_accuracy"] == pytest.approx((labels == graph.labels)[graph.split.test].mean())
    assert (found["test_accuracy_std"], found["epochs"], found["verdict"]["basis"]) == (0, 8, "test")
    for role, nodes in (("train", graph.split.train), ("val", graph.split.val), ("", graph.split.test)):
        shown = [(rows[node]["role"], rows[node]["given_label"]) for node in nodes]
        assert shown == [(role, role and str(graph.labels[node])) for node in nodes]
    assert f"{found['test_accuracy']:.1%}" in capsys.readouterr().out


def test_test_labels_change_no_prediction(graph):
    labels = graph.labels.copy()
    labels[graph.split.test] = np.roll(labels[graph.split.test], 1)
    write_npz(graph.replace(labels=labels), "scrambled.npz")
    assert fit("--graph split.npz --out a") == fit("--graph scrambled.npz --out b") == 0
    assert predictions("a") == predictions("b")


def test_without_a_split_all_labels_train_and_refits_give_the_verdict(capsys):
    assert fit("--graph few.npz") == 0
    assert [row["role"] for row in predictions()] == ["train"] * 30 + [""] * 90
    assert "test_accuracy" not in metrics()
    assert (metrics()["verdict"]["basis"], metrics()["held_out_labels"]) == ("cross-fitted", 30)
    assert "picked evenly" in capsys.readouterr().out
    assert fit("--graph few.npz --folds 0 --out unjudged") == 0
    assert "verdict" not in metrics("unjudged")
    assert predictions("unjudged") == predictions()


def test_a_large_graph_is_fitted_once(monkeypatch, capsys):
    monkeypatch.setattr("pyro_gsnn.evaluation.held_out._NODES_FOR_NO_REFIT", 100)
    monkeypatch.setattr(GCN, "clone", None)
    assert fit("--graph few.npz") == 0
    assert sum(row["role"] == "train" for row in predictions()) == 24
    assert "6 given labels that were kept out of the fit" in capsys.readouterr().out


def test_runs_are_the_single_fits_of_their_seeds():
    assert fit("--graph split.npz --labels-per-class 3 --runs 3 --seed 4") == 0
    assert fit("--graph split.npz --labels-per-class 3 --seed 5 --out single") == 0
    assert predictions("out/runs/5") == predictions("single")
    assert predictions() == predictions("out/runs/4")
    each = [metrics(f"out/runs/{seed}")["test_accuracy"] for seed in (4, 5, 6)]
    assert metrics()["test_accuracy"] == pytest.approx(statistics.mean(each))
    assert metrics()["test_accuracy_std"] == pytest.approx(statistics.stdev(each))


@pytest.mark.parametrize(("flag", "same"), [("", False), ("--split-seed 7", True)])
def test_the_split_follows_the_seed_unless_it_has_its_own(flag, same):
    assert fit(f"--graph split.npz --label-rate 0.1 --runs 2 {flag}") == 0
    first, second = ([row["role"] for row in predictions(f"out/runs/{seed}")] for seed in (0, 1))
    assert (first == second) == same


def test_a_new_result_clears_the_old_and_spares_other_files():
    Path("runs").mkdir()
    Path("runs/mine.txt").write_text("mine")
    assert fit("--graph split.npz --runs 2 --out .") == fit("--graph split.npz --out .") == 0
    assert contents("runs") == {"mine.txt": b"mine"} and not Path("runs/0").exists()
    assert Path("few.npz").exists() and metrics(".")["runs"] == 1


def test_dry_run_describes_the_drawn_split_and_writes_nothing(folder, capsys):
    before = contents(folder)
    assert fit("--graph split.npz --labels-per-class 2 --dry-run", tracking="") == 0
    assert "6 train, 114 test" in capsys.readouterr().out
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "No graph was named"),
        ("--graph split.npz --dataset cora", "different sources"),
        ("--graph missing.npz", "missing.npz"),
        ("--graph split.npz --attack-rate 0.1", "--dataset"),
        ("--graph split.npz --guide relaxed", "not an option of --model gcn"),
        ("--graph split.npz --model tree", "choose from"),
        ("--graph split.npz --epoch 3", "Did you mean --epochs?"),
        ("--graph split.npz --runs 0", "--runs"),
        ("--graph split.npz --runs 2 --seed 4294967295", "--seed"),
        ("--graph split.npz --val-size 5", "--labels-per-class"),
        ("--graph split.npz --device cuda:99", "CUDA"),
        ("--graph split.npz --out few.npz/x", "can't be written"),
        ("--graph split.npz --out theirs", "won't be replaced"),
    ],
)
def test_bad_input_is_refused_before_training(flags, words, folder, capsys, monkeypatch):
    Path("theirs/model").mkdir(parents=True)
    Path("theirs/model/net.py").touch()
    monkeypatch.setattr(GCN, "fit", None)
    before = contents(folder)
    assert fit(flags) == 2
    message = capsys.readouterr().err
    assert words in message and message.count("\n") == 1
    assert contents(folder) == before and not Path("out").exists()


def test_a_guide_in_the_current_folder_is_found_and_not_needed_to_predict(monkeypatch):
    from pyro_gsnn.predict import main as predict

    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    Path("my_guides.py").write_text("from pyro_gsnn.inference.guides import RelaxedGuide as Mine\n")
    assert main(["--graph", "split.npz", "--guide", "my_guides:Mine", "--epochs", "3", "--no-tracking"]) == 0
    assert "kl_z" in metrics()
    del sys.modules["my_guides"]
    assert predict(["--model", "out/model", "--graph", "split.npz"]) == 0
    assert "my_guides" not in sys.modules
    assert [row["p_0"] for row in predictions("predicted")] == [row["p_0"] for row in predictions()]


def test_a_class_that_the_drawn_split_uses_up_is_reported(capsys):
    for count, warned in ((9, False), (20, True)):
        assert fit(f"--graph few.npz --labels-per-class {count} --dry-run") == 0
        assert ("no test score covers them" in capsys.readouterr().out) == warned


def test_a_note_on_the_fit_is_printed_once_as_a_plain_line(capsys, recwarn):
    assert fit("--graph few.npz --model trees --runs 2") == 0
    said = "".join(capsys.readouterr())
    assert said.count("has no effect") == said.count("\nWarning: --epochs has no effect on trees") == 1
    assert not [caught for caught in recwarn if caught.category is FitWarning]
