import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import make_url

from pyro_gsnn import InputError, make_model, ui
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.core.text import safe_key
from pyro_gsnn.graph import draw_split
from pyro_gsnn.tracking import open_tracker, read_runs, run_name, run_params
from pyro_gsnn.tracking.store import Store, import_mlflow
from tests.processes import exit_code, started
from tests.stores import new_store, query

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tracker(tmp_path):
    return open_tracker(TrackingOptions(tracking_uri=new_store(tmp_path), tag={"team@home": "é, ü"}))


def stored(tracker, run):
    return tracker.store.client.get_run(run.id)


def test_the_mlflow_folder_cannot_hide_the_library():
    assert (ROOT / "mlflow/MLproject").is_file()
    assert not list((ROOT / "mlflow").rglob("*.py"))


def test_the_uri_comes_from_the_flag_then_the_environment_then_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert TrackingOptions().uri == f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    assert TrackingOptions().uri == f"sqlite:///{tmp_path}/other.db"
    assert TrackingOptions(tracking_uri="runs/a.db").uri == f"sqlite:///{tmp_path}/runs/a.db"
    with pytest.raises(InputError, match="sqlite:///"):
        open_tracker(TrackingOptions(tracking_uri="./mlruns"))


@pytest.mark.parametrize("name", ["a.db?timeout=30", "my%20runs.db", "new%20folder/a.db"])
def test_a_sqlite_uri_names_the_file_that_sqlalchemy_opens(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = Path(make_url(f"sqlite:///{name}").database)
    new_store(file.parent)
    file.with_name("mlflow.db").rename(file)
    options = TrackingOptions(tracking_uri=f"sqlite:///{name}")
    with open_tracker(options).run("a"):
        pass
    assert [run.name for run in read_runs(Store(options.uri), "pyro_gsnn")] == ["a"]
    assert {path.name for path in tmp_path.rglob("*.db*")} <= {file.name, f"{file.name}.lock"}
    assert options.uri.endswith("?timeout=30") == ("?" in name)


def test_a_first_store_that_is_cut_short_leaves_nothing(tmp_path, monkeypatch):
    def cut_short(config, revision):
        raise KeyboardInterrupt

    monkeypatch.setattr("alembic.command.upgrade", cut_short)
    with pytest.raises(KeyboardInterrupt):
        open_tracker(TrackingOptions(tracking_uri=str(tmp_path / "mlflow.db")))
    assert {path.name for path in tmp_path.iterdir()} <= {"mlflow.db.lock"}


def test_experiments_and_runs_are_read_past_the_first_page(tracker, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.tracking.reading._PAGE", 2)
    for name in "abc":
        tracker.store.client.create_experiment(name)
        with tracker.run(name):
            pass
    assert sorted(run.name for run in read_runs(tracker.store, "pyro_gsnn")) == ["a", "b", "c"]


def test_no_tracking_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracker = open_tracker(TrackingOptions(no_tracking=True))
    with tracker.run("a", {"lr": 1}) as run:
        run.log_epoch(1, {"loss": 1})
        run.log_artifacts(tmp_path)
        run.log_model(tmp_path, None)
    assert (run.id, tracker.problems, list(tmp_path.iterdir())) == (None, [], [])


def test_a_run_keeps_its_curves_final_figures_and_text(tracker, tmp_path, monkeypatch):
    client, batches = tracker.store.client, []
    send = client.log_batch
    monkeypatch.setattr(client, "log_batch", lambda *batch: batches.append(send(*batch)))
    monkeypatch.setattr("pyro_gsnn.tracking.tracker._FLUSH_SECONDS", math.inf)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/metrics.json").write_text("{}")
    with tracker.run("名前", {"guide_arg": {"eps=": 0.1}, "long": "x" * 7000, "none": None}) as run:
        for epoch in range(1, 301):
            run.log_epoch(epoch, {"val_accuracy": epoch / 1000})
        run.log_metrics({"val_accuracy": np.float32(0.25), "recall (a+b)": 1, "why": "text", "gone": None})
        run.log_artifacts(tmp_path / "out")
    data = stored(tracker, run).data
    assert tracker.problems == []
    assert len(batches) == 2
    assert data.metrics == {"val_accuracy": 0.25, "recall _28a_2bb_29": 1}
    assert len(client.get_metric_history(run.id, "val_accuracy")) == 301
    assert [point.step for point in client.get_metric_history(run.id, "recall _28a_2bb_29")] == [0]  # a bar
    assert data.params == {"guide_arg.eps_3d": "0.1", "long": "x" * 6000, "none": "None"}
    assert data.tags["team_40home"] == "é, ü"
    assert (tmp_path / "mlruns" / run.id / "artifacts/metrics.json").is_file()
    assert [record.name for record in read_runs(tracker.store, "pyro_gsnn")] == ["名前"]
    assert import_mlflow().active_run() is None


@given(st.text() | st.text("./ a", max_size=6) | st.text("a/", min_size=240, max_size=260))
def test_mlflow_accepts_every_safe_key(text):
    from mlflow.utils.validation import _validate_metric, _validate_param

    _validate_metric(safe_key(text), 0.0, 0, 0)
    assert _validate_param(safe_key(text), "").key == safe_key(text)


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "KILLED"), (ValueError, "FAILED")])
def test_a_run_that_raises_is_not_finished(tracker, error, status):
    with pytest.raises(error), tracker.run("a") as run:
        run.log_epoch(1, {"loss": 2})
        raise error
    assert stored(tracker, run).info.status == status
    assert stored(tracker, run).data.metrics == {"loss": 2}
    assert read_runs(tracker.store, "pyro_gsnn") == []


def test_an_interrupted_child_spoils_its_parent_but_not_its_sibling(tracker):
    with tracker.run("all") as parent:
        with tracker.run("0", parent=parent) as first:
            pass
        with tracker.run("1", parent=parent) as second:
            second.mark_interrupted()
    statuses = [stored(tracker, run).info.status for run in (parent, first, second)]
    assert statuses == ["KILLED", "FINISHED", "KILLED"]
    assert stored(tracker, first).data.tags["mlflow.parentRunId"] == parent.id


def test_the_run_that_mlflow_run_prepared_is_used_once(tracker, monkeypatch):
    client = tracker.store.client
    prepared = client.create_run("0").info.run_id
    client.log_param(prepared, "lr", "1e-2")
    monkeypatch.setenv("MLFLOW_RUN_ID", prepared)
    tracker = open_tracker(TrackingOptions(tracking_uri=tracker.store.uri))
    with tracker.run("fit", {"lr": 0.01, "seed": 3}) as parent, tracker.run("child", parent=parent) as child:
        pass
    assert (parent.id, tracker.problems) == (prepared, [])
    assert stored(tracker, parent).data.params == {"lr": "1e-2", "seed": "3"}
    assert (stored(tracker, child).info.experiment_id, child.id == prepared) == ("0", False)


def test_a_damaged_store_and_a_deleted_experiment_are_refused(tracker, tmp_path):
    (tmp_path / "notes.db").write_text("These are notes, and no database." * 10)
    with pytest.raises(InputError, match=r"not a database.*--no-tracking"):
        open_tracker(TrackingOptions(tracking_uri=str(tmp_path / "notes.db")))
    tracker.store.client.delete_experiment(tracker.experiment_id)
    with pytest.raises(InputError, match="was deleted"):
        open_tracker(TrackingOptions(tracking_uri=tracker.store.uri))


def record_a_run(_):
    with open_tracker(TrackingOptions(tracking_uri="sqlite:///mlflow.db", experiment="new")).run("a"):
        pass


def test_parallel_first_runs_share_one_store_and_experiment_in_silence(tmp_path, capfd):
    import_mlflow()  # so that the two needn't, and reach the store at the same moment
    with started(record_a_run, [], tmp_path) as first, started(record_a_run, [], tmp_path) as second:
        assert exit_code(first) == exit_code(second) == 0
    assert tuple(capfd.readouterr()) == ("", "")
    runs = query(tmp_path, "select e.name, status from runs join experiments e using (experiment_id)")
    assert runs == [("new", "FINISHED")] * 2


def test_names_say_what_differs_and_params_tell_splits_apart(graph):
    assert run_name(make_model("gcn", device="cpu"), graph) == "gcn planted"
    gsnn = make_model(preset="paper-scarce", guide="enumerated", lr=0.02)
    assert run_name(gsnn, graph) == "enumerated 0.02 lr paper-scarce gsnn planted"
    other = graph.replace(split=draw_split(graph.labels, labels_per_class=5, val_size=30, seed=1))
    first, second = run_params(gsnn, graph), run_params(gsnn, other)
    assert [name for name in first if first[name] != second[name]] == ["split_fingerprint"]
    assert (first["train_labels"], first["val_labels"], first["guide"]) == (15, 30, "enumerated")
    assert first["device"] in ("cpu", "cuda")


def test_ui_needs_a_store_and_serves_it_on_loopback(tmp_path, monkeypatch, capsys):
    assert ui.main(["--tracking-uri", str(tmp_path / "none.db")]) == 2
    assert "Fit a model first" in capsys.readouterr().err
    calls = []
    monkeypatch.setattr("os.execve", lambda *call: calls.append(call))
    uri = new_store(tmp_path)
    experiment = open_tracker(TrackingOptions(tracking_uri=uri, experiment="mine")).experiment_id
    assert ui.main(["--tracking-uri", uri, "--port", "0"]) == 0
    assert f"/#/experiments/{experiment}/runs?" in capsys.readouterr().out
    ((_, command, environment),) = calls
    assert f"server --backend-store-uri {uri} --host 127.0.0.1" in " ".join(command)
    assert environment["MLFLOW_DISABLE_TELEMETRY"] == "true"
