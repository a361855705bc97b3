"""What the fit command leaves in a store."""

import os
import sys
from pathlib import Path

import pytest

from pyro_gsnn.fit import main
from pyro_gsnn.tracking.naming import name_parts, rarest_first
from pyro_gsnn.tracking.store import import_mlflow
from tests.stores import new_store

ROOT = Path(__file__).parents[2]
TABLES = {name: str(ROOT / f"tests/release/saved/{name}.csv") for name in ("nodes", "edges")}
SHOWN = 16  # characters of a name, beside MLflow's charts


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A client, and its runs from the oldest: one table fitted for two label columns, the second twice."""
    folder = tmp_path_factory.mktemp("recorded")
    uri = new_store(folder)
    common = f"--nodes {TABLES['nodes']} --edges {TABLES['edges']} --model lp --folds 0 --tracking-uri {uri}"
    for own in ("--label-column label", "--label-column colour --runs 2"):
        assert main(f"{common} {own} --out {folder}/out".split()) == 0
    client = import_mlflow().MlflowClient(uri)
    return client, client.search_runs(["1"], order_by=["start_time"])


def test_runs_and_models_are_told_apart_by_the_start_of_their_names(recorded):
    client, runs = recorded
    assert len({run.info.run_name[:SHOWN] for run in runs}) == 4
    assert runs[0].info.run_name == "lp folds=0 nodes"
    assert len({model.name[:SHOWN] for model in client.search_logged_models(["1"])}) == 3


def test_a_run_records_its_files_label_column_and_data_set(recorded):
    _, (first, second, *_) = recorded
    assert first.data.params.items() >= TABLES.items()
    assert [run.data.params["label_column"] for run in (first, second)] == ["label", "colour"]
    one, other = (run.inputs.dataset_inputs[0].dataset for run in (first, second))
    assert one.digest.startswith(first.data.params["data_fingerprint"]) and one.digest != other.digest
    assert import_mlflow().data.get_source(one).uri == TABLES["nodes"]


def test_the_parent_of_several_runs_has_the_report(recorded):
    client, (_, parent, *_) = recorded
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} >= {
        "report.html",
        "metrics.json",
    }


def test_the_label_column_comes_before_the_columns_that_are_ignored_for_it():
    params = {"model": "lp", "dataset": "people", "label_column": "team", "ignore_columns": ["spend"]}
    assert name_parts(params)[:2] == ["lp", "label=team"]


def test_whichever_setting_varies_comes_first():
    names = []
    for lr, data in [(1, "cora"), (2, "cora"), (1, "my graph"), (2, "cora")]:
        names.append(rarest_first(["guide=enumerated", f"lr={lr}", "gsnn", data], names))
    assert [name.split()[0] for name in names] == ["guide=enumerated", "lr=2", "my", "lr=2"]


def test_mlflow_run_records_into_the_run_that_it_made(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", new_store(tmp_path))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    mlflow, parameters = import_mlflow(), TABLES | {"model": "lp", "folds": 0, "out": tmp_path / "out"}
    made = mlflow.run(
        str(ROOT / "mlflow"), "tables", parameters=parameters, env_manager="local", experiment_id="0"
    )
    (run,) = mlflow.MlflowClient().search_runs(["0"])
    assert (run.info.run_id, run.info.status) == (made.run_id, "FINISHED")
    assert run.data.metrics["train_labels"] == 18
    assert (tmp_path / "out/predictions.csv").is_file()
