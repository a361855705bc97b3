from pathlib import Path

import numpy as np
import pytest

from pyro_gsnn import GSNN, InputError, fit_and_report, make_model, predict, read_npz, read_tables
from pyro_gsnn.estimators.baselines.gcn import GCN
from pyro_gsnn.tracking import read_runs
from pyro_gsnn.tracking.store import Store
from tests.results import fit, metrics, predictions
from tests.stores import new_store

pytestmark = pytest.mark.usefixtures("folder")


def test_the_sets_reach_the_files_mlflow_and_predict(graph, folder):
    store = new_store(folder)
    assert fit("--graph split.npz --coverage 0.8 --experiment sets", f"--tracking-uri {store}") == 0
    rows, found = predictions(), metrics()
    assert [row["role"] for row in rows].count("calibration") == found["calibration_labels"] == 15
    covered = [str(graph.labels[node]) in rows[node]["set"].split("|") for node in graph.split.test]
    assert found["test_coverage"] == pytest.approx(np.mean(covered))
    assert sorted(int(row["label_next"]) for row in rows if not row["role"]) == list(range(1, 76))
    assert all(bool(row["label_doubt"]) == (row["role"] in ("train", "val")) for row in rows)
    assert set(found["sets"]["by_class"]) == {"0", "1", "2"} and "Only 15" in " ".join(found["warnings"])
    page = Path("out/report.html").read_text()
    assert all(f'id="{name}"' in page for name in ("sets", "label_next", "novelty", "suspects"))
    (run,) = read_runs(Store(store), "sets")
    assert {"test_coverage", "empty_sets", "suspect_labels", "label_next_gain"} <= run.metrics.keys()

    again = ["--model", "out/model", "--graph", "split.npz"]
    assert predict.main(again) == predict.main([*again, "--coverage", "0.5", "--out", "half"]) == 0
    assert predictions("predicted") == rows
    assert metrics("half")["set_size"] < found["set_size"]


def test_without_coverage_no_label_is_set_aside_and_the_command_agrees_with_python():
    graph, settings = read_npz("few.npz"), {"epochs": 3, "samples": 2, "backbone": "diffusion"}
    outcome = fit_and_report(GSNN(**settings), graph, out="out", folds=2)
    assert "set" not in predictions()[0] and metrics()["train_labels"] == 30
    assert (outcome.prediction.probabilities == GSNN(**settings).fit(graph).predict_proba(graph)).all()
    assert metrics()["calibration"]["basis"] == "probe"


def test_calibration_on_request_shares_the_verdicts_refits(monkeypatch):
    assert fit("--graph few.npz --out raw") == 0 and "calibration" not in metrics("raw")
    clones, clone = [], GCN.clone
    monkeypatch.setattr(GCN, "clone", lambda self: clones.append(self) or clone(self))
    assert fit("--graph few.npz --calibrate") == 0
    assert len(clones) == 5 and metrics()["held_out_nll"] < metrics("raw")["held_out_nll"]
    assert [row["label"] for row in predictions()] == [row["label"] for row in predictions("raw")]


def test_too_few_labels_give_full_sets_whose_names_can_be_told_apart(graph):
    outcome = fit_and_report(
        make_model("lp"), graph.replace(classes=["a|b", "c", "d"]), out="out", coverage=0.99
    )
    assert {row["set"] for row in predictions()} == {r"a\|b|c|d"}
    assert any("at least 99 calibration labels" in warning for warning in outcome.warnings)


def test_tables_read_in_another_way_are_refused():
    Path("edges.csv").write_text("source,target\n1,2\n3,4\n")
    for name, colours in {"a": ("red", "blue"), "b": ("red", "green")}.items():
        lines = [f"{node},{colours[node > 2]},{'xy'[node > 2]}\n" for node in (1, 2, 3, 4)]
        Path(f"{name}.csv").write_text("id,colour,label\n" + "".join(lines))
    model = make_model("gcn", epochs=1).fit(read_tables(edges="edges.csv", nodes="a.csv"))
    model.save("saved")
    assert len(GCN.load("saved").predict(read_tables(edges="edges.csv", nodes="a.csv"))) == 4
    assert len(model.predict(read_tables(edges="edges.csv", nodes="b.csv", encoding=model.encoding_))) == 4
    with pytest.raises(InputError, match=r"encoding=model\.encoding_"):
        model.predict(read_tables(edges="edges.csv", nodes="b.csv"))
