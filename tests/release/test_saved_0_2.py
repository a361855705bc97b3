"""What release 0.2.0 saved still opens, and gives the same answers. second.py wrote it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import load_model
from pyro_gsnn.tracking.store import import_mlflow
from tests.cluster.conftest import address  # noqa: F401
from tests.release import second
from tests.release.second import FITS, REQUEST, SAVED


@pytest.fixture(autouse=True)
def among_the_tables(tmp_path, monkeypatch):
    second.copy_tables(tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_as_released(found, name):
    released = pd.read_json(SAVED / f"{name}.json", orient="split", dtype=False)
    for column, values in released.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[column], values, rtol=2e-3, atol=1e-3, err_msg=column)
        else:
            assert found[column].fillna("").tolist() == values.fillna("").tolist(), column


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"cluster"}))
def test_a_model_answers_as_it_did_even_if_saved_again(name, tmp_path, monkeypatch):
    load_model(SAVED / name, device="cpu").save(tmp_path / "saved" / name)
    monkeypatch.setattr(second, "SAVED", tmp_path / "saved")
    assert_as_released(second.predicted(name), name)


def test_a_model_of_a_cluster_answers_as_it_did(address):  # noqa: F811
    assert_as_released(second.predicted("cluster", f"--scheduler {address} --partitions 2"), "cluster")


def test_a_logged_model_answers_a_request_as_it_did(tmp_path):
    logged = shutil.copytree(SAVED / "logged", tmp_path / "logged")
    shutil.copytree(SAVED / "classes", logged / "artifacts/model")
    (logged / "graph.npz").rename(logged / "artifacts/graph.npz")
    model = import_mlflow().pyfunc.load_model(logged)
    assert_as_released(model.predict(REQUEST), "logged")
    whole = model.predict({"nodes": "users.csv", "edges": "friends.csv"})
    assert whole["label"].tolist() == pd.read_json(SAVED / "classes.json", orient="split")["label"].tolist()
