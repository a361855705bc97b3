"""A result's folder in place of the flags."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn.__main__ import main
from pyro_gsnn.reporting.origin import Origin
from tests.results import fit, metrics, predictions

SOURCE = "--nodes people.csv --edges links.csv --label-column team"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("fitted"), np.random.default_rng(0)
    ids, teams = [f"{number:04}" for number in range(40)], np.tile(["red", "blue"], 20)
    people = {"id": ids, "age": rng.normal(size=40) + 2 * (teams == "red"), "team": [*teams[:30], *[""] * 10]}
    pd.DataFrame(people).to_csv(folder / "people.csv", index=False)
    pd.DataFrame({"source": ids[:-2], "target": ids[2:]}).to_csv(folder / "links.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert fit(f"{SOURCE} --seed 3 --labels-per-class 5 --folds 0") == 0
    return folder


@pytest.fixture
def project(fitted, tmp_path, monkeypatch):
    """A copy of the fit's whole folder, seen from somewhere else."""
    shutil.copytree(fitted, tmp_path / "project")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "project"


def run(command, capsys):
    status = main(command.split())
    return status, *capsys.readouterr()


def test_explain_and_predict_need_only_the_folder(project, capsys, monkeypatch):
    status, by_folder, warned = run("explain project/out --node 0002", capsys)
    assert (status, warned) == (0, "")
    assert run("predict project/out", capsys)[0] == 0
    assert [row["label"] for row in predictions("predicted")] == [
        row["label"] for row in predictions("project/out")
    ]
    assert run("explain predicted --node 0002", capsys)[1] == by_folder
    assert "doesn't remember the flags of a fit" in run("fit predicted", capsys)[2]
    monkeypatch.chdir(project)
    assert run(f"explain --model out/model {SOURCE} --node 0002", capsys)[1] == by_folder


def test_changed_and_missing_files_are_named(project, fitted, capsys):
    with (project / "links.csv").open("a") as file:
        file.write("0002,0003\n")
    status, _, warned = run("explain project/out --node 0002", capsys)
    assert status == 0 and f"{project / 'links.csv'} has changed" in warned and "people" not in warned

    origin = project / "out/source.json"
    origin.write_text(origin.read_text().replace(str(fitted), str(project)))
    (project / "links.csv").rename("moved.csv")
    status, _, error = run("explain project/out --node 0002", capsys)
    assert status == 2 and f"{project / 'links.csv'} (--edges)" in error
    assert run("predict project/out --edges moved.csv --dry-run", capsys)[0] == 0


@pytest.mark.parametrize("header", ["id,team,split", "node,label,split"])
def test_a_refit_keeps_the_flags_and_takes_a_corrected_label(project, capsys, header):
    rows = ["0000,blue,train", *(f"{n:04},{('red', 'blue')[n % 2]},train" for n in range(1, 12))]
    Path("more.csv").write_text("\n".join([header, *rows]))
    status, said, _ = run("fit project/out --labels more.csv --epochs 4", capsys)
    assert status == 0 and "had 30 labels, and this fit has 12" in said
    params = metrics("project/out")["params"]
    kept = {name: params[name] for name in ("model", "seed", "epochs", "train_labels", "num_features")}
    assert kept == {"model": "gcn", "seed": 3, "epochs": 4, "train_labels": 12, "num_features": 1}
    assert not Path("mlflow.db").exists()
    assert run("fit project/out --dry-run", capsys)[0] == 0


def test_a_folder_imports_no_code_and_bad_folders_get_their_cause(project, capsys):
    origin = project / "out/source.json"
    document = json.loads(origin.read_text())
    origin.write_text(json.dumps(document | {"settings": {"model": "gsnn", "prior": "mine:Prior"}}))
    assert "Add --prior mine:Prior" in run("fit project/out", capsys)[2]
    origin.write_text("[1")
    assert "is damaged" in run("predict project/out", capsys)[2]
    origin.unlink()
    assert "Give the flags of its source too" in run("predict project/out", capsys)[2]
    assert "not the folder of a result" in run("fit project/people.csv", capsys)[2]
    assert "No model was named" in run("explain --node 1", capsys)[2]


def test_no_password_is_remembered(tmp_path):
    Origin.of(tmp_path, {"database": "postgresql://ann:hunter2@localhost/shop?password=hunter2"}).write(
        tmp_path
    )
    assert Origin.read(tmp_path).source == {"database": "postgresql://ann@localhost/shop"}
    assert "hunter2" not in (tmp_path / "source.json").read_text()
