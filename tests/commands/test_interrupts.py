import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pyro_gsnn import load_model, tracking
from pyro_gsnn.job import fit as job
from pyro_gsnn.reporting import write
from tests.results import contents, fit, metrics, predictions
from tests.stores import new_store

pytestmark = pytest.mark.usefixtures("folder")
ROOT = str(Path(__file__).parents[2])


@pytest.fixture
def interrupt(monkeypatch):
    """Send this process a signal at the given calls of a function."""

    def arrange(owner, name, calls):
        original, made = getattr(owner, name), []

        def signalling(*args, **kwargs):
            made.append(name)
            if len(made) in calls:
                signal.raise_signal(signal.SIGTERM)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, signalling)

    return arrange


def test_in_training_the_model_so_far_is_kept(interrupt):
    interrupt(tracking.Run, "log_epoch", {3})
    assert fit("--graph few.npz") == 130
    assert (metrics()["epochs"], metrics()["stop_reason"], metrics()["interrupted"]) == (
        3,
        "interrupted",
        True,
    )
    assert len(load_model("out/model").history_.records) == 3


@pytest.mark.parametrize(("owner", "name"), [(job, "cross_fit"), (job, "assess"), (write, "render_report")])
def test_after_training_the_whole_model_is_kept(interrupt, owner, name):
    assert fit("--graph few.npz --folds 0 --out unbroken") == 0
    interrupt(owner, name, {1})
    assert fit("--graph few.npz --folds 2") == 130
    assert metrics()["interrupted"] and predictions() == predictions("unbroken")


def test_insisting_stops_at_once_and_keeps_the_earlier_result(interrupt):
    assert fit("--graph split.npz") == 0
    before = contents("out")
    interrupt(write, "render_report", {1, 2})
    assert fit("--graph split.npz --seed 1") == 130
    assert contents("out") == before


def test_mlflow_has_a_parent_over_its_runs_and_an_interrupted_one_is_killed(interrupt, monkeypatch):
    from mlflow import MlflowClient

    models = []
    monkeypatch.setattr(tracking.Run, "log_model", lambda run, path, _: models.append(load_model(path)))
    interrupt(tracking.Run, "log_epoch", {2 * 8 + 3})
    uri = new_store(Path.cwd())
    assert fit("--graph split.npz --runs 4 --out .", tracking=f"--tracking-uri {uri} --tag who=me") == 130
    assert metrics(".")["seeds"] == [0, 1] and metrics("runs/2")["epochs"] == 3
    assert [model.options.seed for model in models] == [0, 1, 2]

    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("pyro_gsnn").experiment_id
    parent, *children = client.search_runs([experiment], order_by=["start_time"])
    assert [run.info.status for run in (parent, *children)] == ["KILLED", "FINISHED", "FINISHED", "KILLED"]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    for name in ("test_accuracy", "test_accuracy_std"):
        assert parent.data.metrics[name] == metrics(".")[name]
    uploaded = {artifact.path for artifact in client.list_artifacts(children[0].info.run_id)}
    assert uploaded == {"metrics.json", "model", "predictions.csv", "predictions.parquet", "report.html"}


def test_ctrl_c_in_a_real_process_which_imports_nothing_needless():
    script = (
        f"import signal, sys; sys.path.insert(0, {ROOT!r}); from pyro_gsnn.__main__ import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"  # A background shell ignores it.
        "main(['fit', '--help']); main(['predict', '--help']); print('torch' in sys.modules);"
        "status = main('fit --graph split.npz --epochs 100000 --patience 0 --no-tracking'.split());"
        "print({'mlflow', 'matplotlib', 'sympy', 'torch_geometric'} & set(sys.modules)); sys.exit(status)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1, text=True) as process:
        try:
            next(line for line in process.stderr if line.startswith("Training"))
            process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 130 and "Traceback" not in errors
    assert "False" in printed.splitlines() and printed.endswith("set()\n")
    assert metrics()["stop_reason"] == "interrupted" and len(predictions()) == 120
