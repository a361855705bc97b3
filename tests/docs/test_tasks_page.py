import runpy

import numpy as np
import pytest

from pyro_gsnn.__main__ import main
from tests.docs.pages import DOCS, shown, words_of
from tests.results import metrics, predictions

PAGE = DOCS / "tasks.md"
QUICK = ["--model", "trees", "--no-tracking"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in shown(PAGE, "sh"):
            program, *arguments = words_of(line)
            if program == "python":
                runpy.run_path(str(DOCS.parent / arguments[0]))
            else:
                assert main(arguments + QUICK * (arguments[0] == "fit")) == 0
    return folder


@pytest.fixture(autouse=True)
def inside(results, monkeypatch):
    monkeypatch.chdir(results)


def column(folder, name):
    return np.array([float(row[name] or "nan") for row in predictions(folder)])


@pytest.mark.parametrize(
    ("out", "lead", "least"), [("out/fraud", "average_precision", 0.4), ("out/caught", "auroc", 0.85)]
)
def test_a_rare_class_is_ranked_and_accuracy_is_never_spoken_of(out, lead, least):
    assert metrics(out)[f"held_out_{lead}"] > least and "accuracy" not in str(metrics(out))
    rank, chance = column(out, "rank"), column(out, "p_fraud")
    assert (np.isnan(rank) == [bool(row["given_label"]) for row in predictions(out)]).all()
    first = np.argsort(rank)[:100]
    assert np.diff(chance[first]).max() <= 0
    assert (first[:20] % 20 < 2).mean() > 0.7  # the two groups that hold the frauds
    assert ("expected_in_next_100" in metrics(out)) == (out == "out/fraud")


def test_several_labels_come_back_joined():
    rows, verdict = predictions("out/interests"), metrics("out/interests")["verdict"]
    assert {name for row in rows for name in row["label"].split("|")} - {""} == {
        "books",
        "cooking",
        "music",
        "sport",
    }
    assert any("|" in row["label"] for row in rows) and "p_sport" in rows[0]
    assert verdict["beats_rivals"] and verdict["model"]["micro_f1"]["low"] > 0.6


def test_a_number_gets_intervals_that_a_saved_model_can_resize():
    value, low, high = (column("out/spend", name) for name in ("value", "low", "high"))
    assert (low < value).all() and (value < high).all() and (column("out/spend", "sd") > 0).all()
    assert metrics("out/spend")["held_out_r2"] > 0.4
    assert column("out/narrower", "value") == pytest.approx(value, rel=1e-4)
    assert (column("out/narrower", "high") < high).all()


def test_compare_picks_each_tasks_scores(capsys):
    assert main(["compare", "out/fraud", "out/caught", "out/interests", "out/spend"]) == 0
    said = capsys.readouterr().out
    for name in ("average_precision", "auroc", "micro_average_precision", "r2"):
        assert f"held_out_{name}" in said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("status --positive frod", "'fraud', 'ok'"),
        ("spend --task number --positive 3", "--task number"),
        ("spend --task number --labels-per-class 3", "--label-rate"),
        ("interests --task multi-label --coverage 0.9", "several labels"),
        ("caught --positive fraud --coverage 0.9", "one class alone"),
    ],
)
def test_what_a_task_cannot_serve_is_refused(flags, cause, capsys):
    assert main(f"fit --nodes accounts.csv --edges friends.csv --label-column {flags}".split() + QUICK) == 2
    assert cause in capsys.readouterr().err


def test_the_python_example_runs_on_the_default():
    names = {}
    exec(shown(PAGE, "python")[0].replace("GSNN()", "GSNN(epochs=3)"), names)
    assert np.isfinite(names["intervals"].high).all()
    verdict = names["outcome"].verdict
    assert (
        verdict.evidence.plan.refits == 0
        and verdict.rivals[-1].key == "trees"
        and "fraud" in verdict.headline
    )
