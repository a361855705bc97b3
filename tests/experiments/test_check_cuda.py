"""The command for a machine with a GPU: its budget, its verdicts, and its measures on a tiny scale."""

import sys
from dataclasses import replace

import psutil
import pytest

from experiments.check_cuda import __main__ as command
from experiments.check_cuda.findings import record, summary
from experiments.check_cuda.measures import MEASURES, REHEARSAL
from experiments.check_cuda.schedule import Ending, Part

# It ignores Ctrl-C, as does the worker that it starts.
STUBBORN = "trap '' INT; sleep 600 & echo $!; wait"


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_slow_part_is_ended_with_its_workers_and_the_later_ones_run(tmp_path, monkeypatch):
    scripts = {"tests": (STUBBORN, 1), "agreement": ("echo broken; exit 1", 100), "small": ("true", 100)}
    parts = [Part(name, ["sh", "-c", script], share) for name, (script, share) in scripts.items()]
    monkeypatch.setattr(command, "parts_of", lambda *_: parts)
    monkeypatch.setattr(sys, "argv", ["check_cuda", "--rehearse", "--minutes", "3", "--out", str(tmp_path)])
    assert command.main() == 1
    rows = [line.split(" | ") for line in (tmp_path / "summary.md").read_text().splitlines()[4:]]
    assert [row[1] for row in rows] == ["out of time", "failed", "done"] and rows[1][3] == "broken |"
    assert not is_running(int((tmp_path / "tests.log").read_text()))
    with pytest.raises(SystemExit):  # the folder is in use now
        command.main()


@pytest.mark.parametrize(
    ("of_cpu", "status", "expected"),
    [
        ({"seconds": 60, "accuracy": 0.9}, "done", "is 6.0 times as fast. The target of 5 is met"),
        ({"seconds": 40, "accuracy": 0.9}, "done", "is 4.0 times as fast. The target of 5 is missed"),
        ({"started": 930}, "out of time", "is over 7.0 times as fast. The target of 5 is met"),
        ({"started": 970}, "out of time", "is over 3.0 times as fast. The target of 5 is undecided"),
        ({"started": 930}, "failed", None),
    ],
)
def test_the_summary_claims_only_what_was_measured(tmp_path, of_cpu, status, expected):
    record(tmp_path, "large-gpu", nodes=1000, seconds=10, accuracy=0.9, pyg_epoch=0.04)
    record(tmp_path, "large-cpu", **of_cpu)
    (tmp_path / "large-cpu.log").touch()
    text = summary(tmp_path, "A card", {"large-cpu": Ending(status, 100, at=1000)})
    assert expected in text if expected else "as fast" not in text
    assert "250 epochs of PyG's GCN on the same card. The target of 200 is missed" in text


def test_every_measure_runs_and_reaches_the_summary(tmp_path, monkeypatch):
    quick = {"epochs": 1, "samples": 1, "members": ["ridge"]}
    monkeypatch.setattr("experiments.check_cuda.measures._warm_up", lambda *_: None)
    for measure in MEASURES.values():
        measure(tmp_path, replace(REHEARSAL, presets={"default": quick}))
    text = summary(tmp_path, "A card", {})
    assert all(part in text for part in ("300 nodes", "times as fast", "epochs of PyG", "| default | 200 |"))
    assert "(start_members)" in (tmp_path / "profile-host.txt").read_text()
    assert "aten::" in (tmp_path / "profile-kernels.txt").read_text()
    assert {part.name for part in command.parts_of(tmp_path, False)} == {"tests", "agreement", *MEASURES}
