"""The command's MLflow runs in a child. Other tests have imported MLflow, so they get none."""

import os
import signal
import sys

import psutil
import pytest

from pyro_gsnn import InputError, fit_and_report, make_model
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.tracking import open_tracker, read_runs, writing
from pyro_gsnn.tracking.store import Store, import_mlflow
from pyro_gsnn.tracking.store_process import store_beside
from tests.stores import new_store


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_child_records_a_fit_without_torch_and_its_death_is_only_a_problem(graph, tmp_path, monkeypatch):
    options = TrackingOptions(tracking_uri=new_store(tmp_path))
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "mlflow")
        with store_beside(options) as store:
            patch.undo()
            tracker = open_tracker(options, store=store)
            child = store._child.pid
            os.kill(child, signal.SIGINT)
            os.kill(child, signal.SIGTERM)
            fit_and_report(make_model("lp"), graph, tracker=tracker, out=tmp_path / "out", folds=0)
            assert tracker.problems == []
            if sys.platform == "linux":
                assert not [each for each in psutil.Process(child).memory_maps() if "libtorch" in each.path]

            assert tracker.attempt("the status", writing.end_run, "no run", "FINISHED") is None
            assert "no run" in tracker.problems.pop()
            Store(options.uri).apply(writing.open_experiment, "gone", None)
            client = import_mlflow().MlflowClient(options.uri)
            client.delete_experiment(client.get_experiment_by_name("gone").experiment_id)
            with pytest.raises(InputError, match="was deleted"):
                open_tracker(TrackingOptions(tracking_uri=options.uri, experiment="gone"), store=store)

            os.kill(child, signal.SIGKILL)
            with tracker.run("later") as later:
                assert later.id is None
            assert len(tracker.problems) == 1 and "process has ended" in tracker.problems[0]
    (run,) = read_runs(Store(options.uri), "pyro_gsnn")
    assert run.params["model"] == "lp" and run.metrics["test_accuracy"] > 0.5
    assert (tmp_path / "mlruns" / run.id / "artifacts/model/MLmodel").is_file()


def test_no_child_is_started_where_it_would_gain_nothing():
    import_mlflow()
    for options in (TrackingOptions(), TrackingOptions(no_tracking=True)):
        with store_beside(options) as store:
            assert store is None
