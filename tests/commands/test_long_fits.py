"""Checkpoints after a real SIGKILL, and two real processes on loopback."""

import itertools
import json
import socket
import sys
import time

import numpy as np
import psutil
import pytest
import torch
import torch.distributed.run

from pyro_gsnn import GSNN, Checkpointing, InputError, write_npz
from pyro_gsnn.fit import main
from pyro_gsnn.inference.svi import Stepper
from tests.graphs import planted_graph
from tests.processes import START_METHOD, exit_code, started
from tests.stores import new_store, query


class Killed(Exception):
    pass


def die_at(last_epoch):
    def on_epoch(epoch, record):
        if epoch == last_epoch:
            raise Killed

    return on_epoch


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 16, "patience": 30, "members": ["diffusion", "ridge"]},
        {"backbone": "diffusion", "batch_size": 16},
        {"preset": "paper"},
    ],
    ids=str,
)
def test_a_resumed_fit_equals_an_unbroken_one(graph, tmp_path, options, monkeypatch):
    model, path = GSNN(epochs=26, samples=3, device="cpu", **options), tmp_path / "checkpoint"
    with pytest.raises(Killed):
        model.clone().fit(graph, on_epoch=die_at(19), checkpoint=Checkpointing(path, every_seconds=0))
    with pytest.raises(InputError, match="another lr"):
        model.clone(lr=0.5).fit(graph, checkpoint=Checkpointing(path, resume=True))
    step, steps = Stepper.step, []
    monkeypatch.setattr(Stepper, "step", lambda self, batch: steps.append(batch) or step(self, batch))
    resumed = model.clone().fit(graph, checkpoint=Checkpointing(path, resume=True))
    since_resuming = len(steps)
    np.testing.assert_array_equal(resumed.predict_proba(graph), model.fit(graph).predict_proba(graph))
    assert len(steps) - since_resuming == since_resuming + 18  # the unbroken fit's steps
    assert resumed.history_ == model.history_

    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        model.fit(graph, checkpoint=Checkpointing(path, resume=True))


@pytest.mark.parametrize(("at", "epochs"), [(4, 3), (12, 8)], ids=["in an epoch", "while z settles"])
def test_ctrl_c_leaves_a_default_model_that_can_be_saved_and_used(graph, tmp_path, monkeypatch, at, epochs):
    step, calls = Stepper.step, itertools.count(1)

    def interrupting(self, batch):
        if next(calls) == at:
            raise KeyboardInterrupt
        return step(self, batch)

    monkeypatch.setattr(Stepper, "step", interrupting)
    model = GSNN(epochs=8, samples=3, device="cpu").fit(graph)
    assert (model.history_.stop_reason, len(model.history_.records)) == ("interrupted", epochs)
    model.save(tmp_path / "model")
    assert (GSNN.load(tmp_path / "model").predict(graph) == graph.labels).mean() > 0.8


@pytest.fixture
def flags(tmp_path):
    write_npz(planted_graph(nodes=600, per_class=10), tmp_path / "graph.npz")
    return ["--graph", str(tmp_path / "graph.npz"), "--batch-size", "32", "--samples", "4", "--device", "cpu"]


def wait_for_checkpoint(out, process):
    path, deadline = out / ".pyro-gsnn/checkpoint-0.safetensors", time.monotonic() + 300
    while not path.exists():
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return path


def test_resume_after_sigkill(flags, tmp_path):
    flags += ["--tracking-uri", new_store(tmp_path), "--epochs", "30", "--out"]
    with started(main, [*flags, tmp_path / "killed", "--checkpoint-seconds", 0]) as process:
        try:
            checkpoint = wait_for_checkpoint(tmp_path / "killed", process)
        finally:
            process.kill()
    assert not (tmp_path / "killed/predictions.csv").exists()
    assert main([*flags, str(tmp_path / "killed"), "--resume"]) == 0
    assert main([*flags, str(tmp_path / "whole"), "--no-tracking"]) == 0
    runs = (
        "select status, value from runs join params using (run_uuid) where key = 'epochs' order by start_time"
    )
    assert query(tmp_path, runs) == [("RUNNING", "30"), ("FINISHED", "30")]
    assert (tmp_path / "killed/predictions.csv").read_bytes() == (
        tmp_path / "whole/predictions.csv"
    ).read_bytes()
    assert {path.name for path in checkpoint.parent.iterdir()} <= {"files.json", "lock"}


@pytest.fixture
def torchrun(tmp_path, monkeypatch):
    """Starts a script, given as text, in two processes."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    place = (
        f"--nnodes 1 --nproc-per-node 2 --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
    )

    def start(script, *arguments):
        (tmp_path / "script.py").write_text(script)
        command = [*place.split(), "--start-method", START_METHOD, "--run-path", tmp_path / "script.py"]
        return started(torch.distributed.run.main, [*command, *arguments], tmp_path)

    return start


# The command, with each process keeping its final weights and its first batch's loss. Between two runs the
# first process takes longer than torch's timeout.
SPYING = """
import datetime, os, sys, time, torch
from pyro_gsnn import GSNN
from pyro_gsnn.fit import main
from pyro_gsnn.inference.svi import Stepper

fit, step, losses = GSNN.fit, Stepper.step, []

def wait_at_most(seconds):
    torch.distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=seconds))

def step_and_keep(self, batch):
    wait_at_most(600)  # The short timeout holds only between the runs, or a busy machine would meet it.
    losses.append((record := step(self, batch))["loss"])
    return record

def fit_and_keep(self, *args, **keywords):
    fit(self, *args, **keywords)
    if keywords.get("parallel"):
        torch.save((dict(self.program.state_dict()), losses[0]), os.environ["RANK"])
        if self.options.seed == 0:
            wait_at_most(5)
            time.sleep(6 * (os.environ["RANK"] == "0"))
    return self

GSNN.fit, Stepper.step = fit_and_keep, step_and_keep
assert main(sys.argv[1:]) == 0
"""


def test_two_processes_end_with_equal_weights_and_only_the_first_records(flags, torchrun, tmp_path):
    new_store(tmp_path)
    flags += ["--epochs", "20"]
    with torchrun(SPYING, *flags, "--out", "two", "--runs", "2") as process:
        assert exit_code(process) == 0
    (first, first_loss), (second, second_loss) = (torch.load(tmp_path / rank) for rank in "01")
    assert first_loss != second_loss
    assert all(torch.equal(first[name], second[name]) for name in first)

    assert main([*flags, "--no-tracking", "--out", str(tmp_path / "one")]) == 0
    one, two = (json.loads((tmp_path / out / "metrics.json").read_text()) for out in ("one", "two/runs/0"))
    assert two["test_accuracy"] == pytest.approx(one["test_accuracy"], abs=0.02)
    assert query(tmp_path, "select status from runs") == [("FINISHED",)] * 3


LEAVING_ITS_ID = """
import os, pathlib, runpy
pathlib.Path(os.environ["RANK"]).write_text(str(os.getpid()))
runpy.run_module("pyro_gsnn.fit", run_name="__main__")
"""


def test_a_killed_process_ends_the_job_with_an_error(flags, torchrun, tmp_path):
    flags += ["--no-tracking", "--epochs", "1000000", "--checkpoint-seconds", "0", "--out", "out"]
    with torchrun(LEAVING_ITS_ID, *flags) as process:
        wait_for_checkpoint(tmp_path / "out", process)
        first, second = (psutil.Process(int((tmp_path / rank).read_text())) for rank in "01")
        second.kill()
        assert exit_code(process, 120) != 0
    assert not first.is_running()
