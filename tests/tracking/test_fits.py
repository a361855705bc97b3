"""What the fit command leaves in a real MLflow server, which the tests start on loopback."""

import json
import os
import sys
from pathlib import Path

import pytest

from pyro_gsnn import compare
from pyro_gsnn.fit import main
from pyro_gsnn.tracking.naming import child_name, name_parts, rarest_first
from pyro_gsnn.tracking.store import import_mlflow
from tests.results import metrics
from tests.stores import new_store
from tests.tracking.serving import tracking_server

ROOT = Path(__file__).parents[2]
TABLES = {name: str(ROOT / f"tests/release/saved/{name}.csv") for name in ("nodes", "edges")}
ACCOUNTS, DEVICES, LOGINS = (str(ROOT / f"docs/tutorial/{x}.csv") for x in ("accounts", "devices", "logins"))
SHOWN = 16  # characters of a name, beside MLflow's charts


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The server's address, and its folder. Files go through the server too."""
    folder = tmp_path_factory.mktemp("server")
    with pytest.MonkeyPatch.context() as patch, tracking_server(folder) as address:
        patch.setenv("no_proxy", "127.0.0.1")
        yield address, folder


@pytest.fixture(scope="module")
def recorded(server):
    """A client, and its runs from the oldest: a fit of linked tables, then a parent and its two children."""
    address, folder = server
    linked = f"--nodes account={ACCOUNTS} --nodes device={DEVICES} --edges account:device={LOGINS}"
    plain = f"--nodes {TABLES['nodes']} --edges {TABLES['edges']} --label-column colour"
    for name, own in (("linked", f"{linked} --label-rate 0.5"), ("plain", f"{plain} --runs 2")):
        assert main(f"{own} --model lp --folds 0 --tracking-uri {address} --out {folder}/{name}".split()) == 0
    client = import_mlflow().MlflowClient(address)
    return client, client.search_runs(["1"], order_by=["start_time"])


def test_runs_and_models_are_told_apart_by_the_start_of_their_names(recorded):
    client, runs = recorded
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    assert len({run.info.run_name[:SHOWN] for run in runs}) == 4
    assert [run.info.run_name for run in runs[1:3]] == [
        "colour 2 runs nodes lp 0 folds",
        "seed 0 colour nodes lp 0 folds",
    ]
    assert len({model.name[:SHOWN] for model in client.search_logged_models(["1"])}) == 3


def test_a_run_records_its_label_column_and_every_file_and_edge(recorded):
    _, (linked, plain, *_) = recorded
    assert plain.data.params.items() >= TABLES.items()
    assert [run.data.params["label_column"] for run in (linked, plain)] == ["label", "colour"]
    one, other = (run.inputs.dataset_inputs[0].dataset for run in (linked, plain))
    assert one.digest.startswith(linked.data.params["data_fingerprint"]) and one.digest != other.digest
    assert [import_mlflow().data.get_source(each).uri for each in (one, other)] == [ACCOUNTS, TABLES["nodes"]]
    profile, logins = json.loads(one.profile), set(Path(LOGINS).read_text().splitlines()[1:])
    assert profile["files"] == {"nodes": [ACCOUNTS, DEVICES], "edges": [LOGINS]}
    assert profile["num_edges"] == int(linked.data.params["num_edges"]) == len(logins)


def test_only_several_runs_have_a_spread(recorded, server):
    _, (single, parent, *children) = recorded
    assert "test_accuracy" in single.data.metrics and metrics(server[1] / "linked")["test_accuracy_std"] == 0
    assert not [name for run in (single, *children) for name in run.data.metrics if name.endswith("_std")]
    assert "fit_seconds_std" in parent.data.metrics


def test_the_server_hands_back_the_report_and_the_runs(recorded, server, tmp_path, capsys):
    (client, (_, parent, *_)), (address, folder) = recorded, server
    report = client.download_artifacts(parent.info.run_id, "report.html", str(tmp_path))
    assert Path(report).read_bytes() == (folder / "plain/report.html").read_bytes()
    assert list((folder / "files").rglob("MLmodel"))
    assert compare.main(["--tracking-uri", address]) == 0
    assert "accounts" in capsys.readouterr().out


def test_values_come_first_and_the_label_column_before_those_ignored_for_it():
    params = {"model": "lp", "dataset": "people", "label_column": "team", "ignore_columns": ["spend"]}
    assert name_parts(params)[:2] == ["lp", "team"]
    parts = name_parts({"model": "gsnn", "dataset": "cora", "guide": "enumerated", "prior": "flow"})
    assert set(" ".join(parts)[:SHOWN].split()) == {"enumerated", "flow"}
    assert child_name("3 seed flow 5 runs gsnn", 4) == "seed 4 flow gsnn"


def test_whichever_setting_varies_comes_first():
    names = []
    for lr, data in [(1, "cora"), (2, "cora"), (1, "my graph"), (2, "cora")]:
        names.append(rarest_first(["enumerated", f"{lr} lr", "gsnn", data], names))
    assert [name.split()[0] for name in names] == ["enumerated", "2", "my", "2"]
    assert rarest_first(["1 lr", "2 runs"], ["2 lr 1 runs"]) == "1 lr 2 runs"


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
