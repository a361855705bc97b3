"""The logged model, loaded in this process and behind ``mlflow models serve`` on loopback."""

import json
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from packaging.requirements import Requirement

from pyro_gsnn import InputError, fit_and_report, load_model, make_model, read_npz, read_tables, write_npz
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.tracking import open_tracker
from pyro_gsnn.tracking.store import import_mlflow
from tests.environments import without_the_package
from tests.stores import new_store, query
from tests.tracking.serving import scoring_server

TABLES = {name: str(Path(__file__).parents[1] / f"release/saved/{name}.csv") for name in ("nodes", "edges")}
COLUMNS = ["p_garden", "p_kitchen", "p_office"]
NODE = {"id": "new", "price": 1.2, "colour": "red", "since": "2020-02-02", "about": "rake hose seed"}
REQUEST = {"nodes": [NODE, NODE | {"id": 77, "price": None}], "edges": [{"source": "new", "target": "003"}]}


def log(folder, graph, **options):
    """The URI of the logged model."""
    tracker = open_tracker(TrackingOptions(tracking_uri=new_store(folder), **options))
    fit_and_report(make_model("gcn", epochs=20), graph, out=folder / "out", tracker=tracker, folds=0)
    assert tracker.problems == []
    return f"runs:/{query(folder, 'select run_uuid from runs')[0][0]}/model"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    return folder, log(folder, read_tables(**TABLES, column_types={"about": "text"}))


@pytest.fixture
def pyfunc(logged, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{logged[0]}/mlflow.db")
    return import_mlflow().pyfunc.load_model(logged[1])


def test_it_has_a_signature_and_an_example_and_neither_pickles_nor_labels(logged, pyfunc):
    assert pyfunc.metadata.get_input_schema().input_names() == ["nodes", "edges"]
    answer = pyfunc.predict(pyfunc.input_example)
    assert pyfunc.metadata.get_output_schema().input_names() == list(answer.columns)
    assert not list(logged[0].rglob("*.pkl"))
    assert not read_npz(next(logged[0].rglob("graph.npz"))).known.any()
    by_id = import_mlflow().pyfunc.load_model(f"models:/{pyfunc.model_id}")
    assert by_id.predict(pyfunc.input_example).equals(answer)


def test_it_takes_whole_graphs_in_every_form(logged, pyfunc, tmp_path):
    model = load_model(logged[0] / "out/model")
    graph = read_tables(**TABLES, encoding=model.encoding_)
    write_npz(graph, tmp_path / "graph.npz")
    frames = {name: pd.read_csv(path, dtype=str) for name, path in TABLES.items()}
    for source in (graph, str(tmp_path / "graph.npz"), TABLES, frames):
        answer = pyfunc.predict(source)
        assert list(answer) == ["node", "label", "confidence", *COLUMNS, "entropy", "mutual_information"]
        assert (answer["node"].tolist(), answer["label"].tolist()) == (
            list(graph.ids),
            list(model.predict(graph)),
        )
        np.testing.assert_array_equal(answer[COLUMNS], model.predict_proba(graph))


def test_without_its_graph_it_takes_only_whole_graphs(graph, tmp_path, monkeypatch):
    uri = log(tmp_path, graph, log_graph=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    pyfunc = import_mlflow().pyfunc.load_model(uri)
    assert not list(tmp_path.rglob("*.npz"))
    assert (
        pyfunc.predict(graph)["label"].tolist() == load_model(tmp_path / "out/model").predict(graph).tolist()
    )
    with pytest.raises(InputError, match="--log-graph"):
        pyfunc.predict(pyfunc.input_example)


def test_the_entry_for_hosts_reads_no_path(logged, pyfunc):
    answer = pyfunc.unwrap_python_model().answer
    assert answer(REQUEST).equals(pyfunc.predict(REQUEST))
    graph_file = next(logged[0].rglob("graph.npz"))
    for request in (
        TABLES,
        REQUEST | {"edges": TABLES["edges"]},
        {"nodes": {"node": TABLES["nodes"]}},
        graph_file,
        str(graph_file),
    ):
        with pytest.raises(InputError, match="is of type"):
            answer(request)


def test_it_requires_the_libraries_of_the_project_and_not_the_project(logged):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    lines = next(logged[0].rglob("requirements.txt")).read_text().split()
    required = {each.name: each.specifier for each in map(Requirement, lines)}
    assert required.keys() == {Requirement(line).name for line in project["dependencies"]}
    assert required["torch"].contains(version("torch")) and "+" not in str(required["torch"])


@pytest.fixture
def post(logged, pyfunc, tmp_path):
    """To a server that has only the model's own copy of pyro_gsnn."""
    environment = without_the_package(tmp_path)
    with scoring_server(logged[1], logged[0], environment) as address, requests.Session() as client:
        client.trust_env = False
        client.headers["Content-Type"] = "application/json"
        yield lambda body: client.post(
            f"{address}/invocations", data=body if isinstance(body, str) else json.dumps(body)
        )


def test_a_real_server_labels_new_nodes_and_names_the_cause_of_a_bad_request(logged, pyfunc, post):
    answer = pd.DataFrame(post({"inputs": REQUEST | {"exact": True}}).json()["predictions"])
    assert answer["node"].tolist() == ["new", "77"] and answer["label"][0] == "garden"
    np.testing.assert_allclose(answer[COLUMNS], pyfunc.predict(REQUEST)[COLUMNS], atol=1e-6)
    assert post(json.loads(next(logged[0].rglob("serving_input_example.json")).read_text())).ok
    for inputs, cause in [
        (REQUEST | {"edges": [{"source": "new", "target": "nobody"}]}, "'nobody', which is neither"),
        ({"nodes": [{"id": "new"}]}, "lacks"),
        ({"nodes": [NODE, {"id": "nobody"}]}, "nodes[1] lacks"),
        (REQUEST | {"exact": "yes"}, "true or false"),
        (TABLES, "give a list of objects"),  # and the server's files stay unread
        (str(next(logged[0].rglob("graph.npz"))), "Send {"),
    ]:
        refusal = post({"inputs": inputs})
        assert refusal.status_code == 400 and cause in refusal.json()["message"]
    for depth in (100, 950, 980, 100_000):  # around 1,000, MLflow's own parser and messages give up
        nested = "[" * depth + "]" * depth
        refusal = post(json.dumps({"inputs": {"nodes": [NODE | {"about": "@"}]}}).replace('"@"', nested))
        assert refusal.status_code == 400 and "nested" in refusal.json()["message"]
