"""What a release saved still opens, and gives the same answers. write_saved.py and format_2.py wrote it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pyro_gsnn import load_model, read_npz, read_tables
from pyro_gsnn.tracking.store import import_mlflow
from tests.release import format_2

SAVED = Path(__file__).with_name("saved")
TABLES = {"edges": SAVED / "edges.csv", "nodes": SAVED / "nodes.csv"}
GRAPH_OF = {
    "default": "words",
    "paper": "words",
    "gcn": "words",
    "featureless": "bare",
    "centred": "weighted",
}


def assert_as_released(probabilities, name):
    np.testing.assert_allclose(probabilities, json.loads((SAVED / f"{name}.json").read_text()), atol=2e-4)


@pytest.mark.parametrize("name", [*GRAPH_OF, "tables"])
def test_a_model_of_format_1_predicts_as_it_did_and_survives_saving_again(name, tmp_path):
    model = load_model(SAVED / name, device="cpu")
    if name == "tables":
        graph = read_tables(**TABLES, encoding=model.encoding_)
    else:
        graph = read_npz(SAVED / f"{GRAPH_OF[name]}.npz")
    assert_as_released(model.predict_proba(graph), name)
    model.save(tmp_path / "again")
    assert_as_released(load_model(tmp_path / "again", device="cpu").predict_proba(graph), name)


@pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.ReadingWarning")
@pytest.mark.parametrize("name", format_2.FITS)
def test_a_model_of_format_2_predicts_as_it_did(name):
    model = load_model(format_2.SAVED / name, device="cpu")
    found = format_2.answers(model, format_2.graph_of(name, model.encoding_))
    np.testing.assert_allclose(found, json.loads((format_2.SAVED / f"{name}.json").read_text()), atol=1e-3)


def test_an_npz_graph_opens_whole():
    graph = read_npz(SAVED / "bare.npz")
    assert graph.features is None
    assert list(graph.ids) == [f"n{row}" for row in range(36)]
    assert graph.labels.tolist() == [0, 1, 2] * 12
    assert [len(part) for part in (graph.split.train, graph.split.val, graph.split.test)] == [12, 6, 18]
    assert read_npz(SAVED / "weighted.npz").adjacency.max() > 4


def test_a_logged_model_predicts_as_it_did(tmp_path):
    shutil.copytree(SAVED / "logged", tmp_path / "logged")
    shutil.copytree(SAVED / "tables", tmp_path / "logged/artifacts/model")
    answer = import_mlflow().pyfunc.load_model(tmp_path / "logged").predict(TABLES)
    assert answer["node"].tolist() == [f"{row:03}" for row in range(36)]
    assert_as_released(answer[["p_garden", "p_kitchen", "p_office"]], "tables")
