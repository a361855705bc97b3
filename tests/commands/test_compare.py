import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pyro_gsnn import compare, fit, make_model, write_npz
from pyro_gsnn.core.files import write_text
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.evaluation.paired import (
    estimate,
    markdown_table,
    paired_difference,
    show_difference,
    show_mean,
)
from pyro_gsnn.tracking import open_tracker, read_runs, run_params
from tests.stores import new_store


def rows_of(text):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line[:1] == "|"]
    return {row[0]: row[1:] for row in rows[2:]}


@given(st.integers(2, 30), st.integers(0, 1000))
def test_the_interval_is_the_paired_t_tests(count, seed):
    ours, theirs = np.random.default_rng(seed).random((2, count))
    found = paired_difference(dict(enumerate(ours)) | {"alone": 9}, dict(reversed(list(enumerate(theirs)))))
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(tuple(expected))


def test_one_value_has_no_spread_and_text_stays_in_its_cell():
    one = estimate([0.812, float("nan")])
    assert (show_mean(one, "test_accuracy"), show_difference(one, "test_nll")) == ("81.2", "+0.812")
    assert markdown_table([["a|b\nc"]]).splitlines()[0] == r"| a\|b c |"


def test_only_finished_runs_with_the_same_split_and_seed_are_paired(graph, tmp_path, capsys):
    uri = new_store(tmp_path)
    tracker = open_tracker(TrackingOptions(tracking_uri=uri))

    def record(model, seed, accuracy, parent=None, **params):
        with tracker.run("a", run_params(make_model(model, seed=seed), graph) | params, parent=parent) as run:
            run.log_metrics({"test_accuracy": accuracy})
            if not accuracy:
                run.mark_interrupted()

    with tracker.run("parent", run_params(make_model("gcn"), graph) | {"seed": 9}) as parent:
        for seed, accuracy in enumerate([0.5, 0.6, 0.7]):
            record("gcn", seed, accuracy, parent)
    for seed, accuracy in [(1, 0.1), (1, 0.63), (0, 0.51), (0, 0)]:
        record("mlp", seed, accuracy, hidden=5)
    record("mlp", 2, 0.9, hidden=5, split_fingerprint="another")

    assert compare.main(["--tracking-uri", uri]) == 0
    text = capsys.readouterr().out
    assert rows_of(text) == {
        "gcn": ["3", "reference", "60.0 ± 10.0", "", ""],
        "mlp hidden=5": ["3", "2", "68.0 ± 20.0", "+2.0 [-10.7, +14.7]", ""],
    }
    assert "15 training and 30 validation labels" in text and "1 run(s) were repeated" in text
    assert compare.main(["--tracking-uri", uri, "--reference", "hidden=5"]) == 0
    assert rows_of(capsys.readouterr().out)["gcn"][3] == "-2.0 [-14.7, +10.7]"
    for flag, choice in [
        ("--reference", "'gcn'"),
        ("--metrics", "test_accuracy"),
        ("--experiment", "pyro_gsnn"),
    ]:
        assert compare.main(["--tracking-uri", uri, flag, "wrong"]) == 2
        assert choice in capsys.readouterr().err


def test_folders_give_each_seed_once_and_leave_out_interrupted_fits(graph, tmp_path, capsys):
    def write(place, model, seed, accuracy, **more):
        document = {"params": run_params(make_model(model, seed=seed), graph), "held_out_accuracy": accuracy}
        write_text(tmp_path / place / "metrics.json", json.dumps(document | more))

    write("a", "gcn", 0, 0.6)
    write("a/runs/0", "gcn", 0, 0.5)
    write("a/runs/1", "gcn", 1, 0.7)
    write("b", "lp", 1, 0.75, fit_seconds=2)
    write("c", "mlp", 1, 0.1, interrupted=True)
    assert compare.main([str(tmp_path / name) for name in "bac"]) == 0
    assert rows_of(capsys.readouterr().out) == {
        "gcn": ["2", "reference", "60.0 ± 14.1", "", ""],
        "lp": ["1", "1", "75.0", "+5.0", "2.0"],
    }


def test_a_missing_folder_or_store_is_refused(tmp_path, capsys):
    assert compare.main([str(tmp_path)]) == 2
    assert "--out folder" in capsys.readouterr().err
    assert compare.main(["--tracking-uri", str(tmp_path / "none.db")]) == 2
    assert list(tmp_path.iterdir()) == []


def test_folders_and_mlflow_give_the_same_table(graph, tmp_path, capsys):
    write_npz(graph, tmp_path / "graph.npz")
    store = ["--tracking-uri", new_store(tmp_path)]
    folders = [str(tmp_path / model) for model in ("gcn", "lp")]
    for model, runs, folder in zip(("gcn", "lp"), "21", folders, strict=True):
        source = ["--graph", str(tmp_path / "graph.npz"), "--labels-per-class", "3"]
        assert fit.main([*source, "--model", model, "--runs", runs, "--out", folder, *store]) == 0
    capsys.readouterr()
    assert compare.main(folders) == 0
    from_folders = capsys.readouterr().out
    assert compare.main(store) == 0
    assert capsys.readouterr().out == from_folders
    assert [row[:2] for row in rows_of(from_folders).values()] == [["2", "reference"], ["1", "1"]]


def test_calibration_makes_its_own_row_and_run_name(graph, tmp_path, capsys):
    write_npz(graph, tmp_path / "graph.npz")
    uri = new_store(tmp_path)
    common = ["--graph", str(tmp_path / "graph.npz"), "--model", "lp", "--tracking-uri", uri]
    common += ["--labels-per-class", "3", "--val-size", "30"]
    assert fit.main([*common, "--out", str(tmp_path / "a")]) == 0
    assert fit.main([*common, "--out", str(tmp_path / "b"), "--calibrate"]) == 0
    for where in (["--tracking-uri", uri], [str(tmp_path / name) for name in "ab"]):
        capsys.readouterr()
        assert compare.main(where) == 0
        assert list(rows_of(capsys.readouterr().out)) == ["lp", "lp calibrate=True"]
    names = [
        run.name for run in read_runs(open_tracker(TrackingOptions(tracking_uri=uri)).store, "pyro_gsnn")
    ]
    assert names == [f"{start}lp 3 labels_per_class 30 val_size planted" for start in ("", "calibrate ")]


def test_each_table_shows_the_figures_that_its_runs_have(graph, tmp_path, capsys):
    for name, metric in (("a", "test_accuracy"), ("b", "held_out_accuracy")):
        document = {"params": run_params(make_model("gcn"), graph.replace(name=name)), metric: 0.75}
        write_text(tmp_path / name / "metrics.json", json.dumps(document))
    assert compare.main([str(tmp_path / name) for name in "ab"]) == 0
    assert capsys.readouterr().out.count("75.0") == 2
