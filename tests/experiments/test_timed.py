import pandas as pd
import pytest

from experiments import timed


@pytest.mark.parametrize(
    ("split", "roles"), [("val", ["train", "test"]), ("test", ["train", "train", "test"])]
)
def test_only_the_test_run_sees_the_test_split(tmp_path, split, roles):
    pd.DataFrame({"label": range(3), "split": ["train", "val", "test"]}).to_csv(tmp_path / "a.labels.csv.gz")
    labels = timed.Question(tmp_path, "a", split).labels()
    assert dict(zip(labels.label, labels.split, strict=True)) == dict(enumerate(roles))


def test_the_study_resumes_and_pairs_its_rows(tmp_path, monkeypatch):
    ran = []

    def run(question, model, seed):
        ran.append((question.task, model, seed))
        if model != timed.DEFAULT:
            return {"score": 0.5 + seed / 10}
        lead = 0.01 if question.task == "driver-dnf" else 0.03
        return {"score": 0.5 + seed / 10 + lead, "verdict_less_later": 0.0, "coverage": 0.9}

    monkeypatch.setattr(timed, "run", run)
    flags = [f"--data={tmp_path}", f"--table={tmp_path}/rows.csv", f"--page={tmp_path}/page.md"]
    flags += ["--tasks", "driver-dnf", "post-votes"]
    timed.main([*flags, "--ablation"])
    timed.main([*flags, "--seeds=2"])
    assert len(ran) == len(set(ran)) == 2 * (4 + len(timed.ABLATIONS))
    page = (tmp_path / "page.md").read_text()
    assert "| Mean |  |  | +0.020 ± 0.000 |" in page
    assert "| recent windows | -0.010 | -0.030 | -0.020 | 1 |" in page
    assert "Test split" not in page
