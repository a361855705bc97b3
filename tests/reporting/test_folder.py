from pathlib import Path

import pytest

from pyro_gsnn.reporting.folder import ResultFolder
from tests.results import contents


def publish(folder, files):
    result = ResultFolder(folder)
    with result.draft() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(text)
        result.publish(draft)


def visible(folder):
    return {name: text for name, text in contents(folder).items() if not name.startswith(".")}


OLD, NEW = {"a": b"old", "runs/1/b": b"old"}, {"a": b"new", "model/c": b"new"}


@pytest.mark.parametrize("failing", range(1, 6))
def test_a_failure_at_any_move_keeps_the_whole_earlier_result(tmp_path, monkeypatch, failing):
    publish(tmp_path, OLD)
    replace, calls = Path.replace, []

    def unreliable(source, target):
        calls.append(source)
        assert len(set(visible(tmp_path).values())) <= 1, "two results are mixed"
        if len(calls) == failing:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises(KeyboardInterrupt):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == OLD
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW and not (tmp_path / "runs").exists()


def test_a_list_that_points_outside_removes_nothing(tmp_path):
    publish(tmp_path / "out", OLD)
    (tmp_path / "theirs").touch()
    (tmp_path / "out/.pyro-gsnn/files.json").write_text(f'["../theirs", "{tmp_path}/theirs"]')
    publish(tmp_path / "out", NEW)
    assert (tmp_path / "theirs").exists()
