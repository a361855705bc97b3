"""The fits that saved_0_2/ holds. Release 0.2.0 (commit 15d6fa3) must write it, or it would pin nothing:

PYTHONPATH=path/to/that/checkout python second.py
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_gsnn.__main__ import main

SAVED = Path(__file__).resolve().with_name("saved_0_2")
_PLAIN = "--nodes users.csv --edges friends.csv"
_LINKED = "--nodes user=users.csv --nodes device=devices.csv --edges user:device=logins.csv"
_SMALL = "--epochs 8 --samples 3 --hidden 4 --rank 4"
_TREES = "--model trees --rank 4"
# The tables, which predict gets too, and the other flags of the fit.
FITS = {
    "classes": (_PLAIN, f"{_SMALL} --label-column team --coverage 0.8 --directed yes"),
    "positive": (_PLAIN, f"{_SMALL} --label-column status --positive fraud"),
    "known_cases": (_PLAIN, f"{_SMALL} --label-column caught --positive fraud --class-prior fraud=0.3"),
    "several": (_PLAIN, f"{_SMALL} --label-column likes --task multi-label"),
    "number": (_PLAIN, f"{_SMALL} --label-column score --task number --coverage 0.8"),
    "skewed_number": (_PLAIN, f"{_SMALL} --label-column spend --task number"),
    "linked": (
        f"{_LINKED} --edges user:user=friends.csv",
        f"{_SMALL} --label-column team --link-columns town",
    ),
    "featureless": ("--edges friends.csv --labels teams.csv", _SMALL),
    "trees": (_PLAIN, f"{_TREES} --label-column status"),
    "trees_number": (_LINKED, f"{_TREES} --label-column spend --task number"),
    "cluster": ("--nodes users.parquet --edges friends.parquet", f"{_SMALL} --label-column team"),
}
_LABELS = ("team", "status", "caught", "likes", "score", "spend")
# What the saved model decides. The other columns are advice, computed afresh from the graph.
_ANSWERS = r"^(node|label|value|sd|low|high|set|given_label|role|confidence|p_.*|entropy|mutual_information)$"
REQUEST = {
    "nodes": [{"id": "new", "age": 41.5, "town": "t3", "plan": "gold"}, {"id": "u100"}],
    "edges": [{"source": "new", "target": "u002"}],
}


def copy_tables(folder):
    for path in SAVED.glob("*.csv"):
        shutil.copy(path, folder)
    for name in ("users", "friends"):
        pd.read_csv(SAVED / f"{name}.csv").to_parquet(Path(folder, f"{name}.parquet"))


def fit(name, flags=""):
    """In a folder that holds the tables."""
    tables, own = FITS[name]
    ignored = [column for column in _LABELS if f"--label-column {column}" not in own]
    ignoring = ["--ignore-columns", *ignored] if "--nodes" in tables else []
    assert main([*f"fit {tables} {own} {flags} --out {name}".split(), *ignoring]) == 0
    return Path(name)


def predicted(name, flags=""):
    """The saved model's answers, in a folder that holds the tables."""
    assert main([*f"predict {FITS[name][0]} {flags} --out again".split(), "--model", str(SAVED / name)]) == 0
    (path,) = (path for path in Path("again").glob("predictions*") if path.suffix != ".csv")
    return pd.read_parquet(path).filter(regex=_ANSWERS).sort_values("node", ignore_index=True)


def _write_tables(rng, size=120):
    teams, ids = np.arange(size) % 3, np.array([f"u{row:03}" for row in range(size)])
    level, known = teams + rng.normal(scale=0.5, size=size), np.arange(size) < 96
    labels = {
        "team": np.array(["ash", "birch", "cedar"])[teams],
        "status": np.where(level > 1.5, "fraud", "ok"),
        "caught": np.where(level > 1.5, "fraud", ""),
        "likes": np.array(["books", "books|sport", "sport|tea"])[level.round().clip(0, 2).astype(int)],
        "score": (10 * level - 5).round(1),
        "spend": np.exp(2 * level).round(2),
    }
    users = pd.DataFrame(labels).where(np.tile(known, (len(labels), 1)).T)
    users.insert(0, "id", ids)
    users["age"] = (30 + 8 * level + rng.normal(scale=5, size=size)).round(2)
    users["town"] = [f"t{town}" for town in teams + 3 * rng.integers(3, size=size)]
    users["plan"] = rng.choice(["gold", "free"], size)
    sources = np.tile(np.arange(size), 2)
    alike = rng.integers(size // 3, size=2 * size) * 3 + teams[sources]
    targets = np.where(rng.random(2 * size) < 0.8, alike, rng.integers(size, size=2 * size))
    devices = np.array([f"d{row}" for row in range(30)])
    tables = {
        "users": users,
        "teams": users[["id", "team"]].dropna(),
        "friends": {"source": ids[sources], "target": ids[targets]},
        "devices": {"id": devices, "memory": (np.arange(30) % 3 + rng.normal(size=30)).round(2)},
        "logins": {"user": ids, "device": devices[rng.integers(10, size=size) * 3 + teams]},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(SAVED / f"{name}.csv", index=False)


def _keep(table, name):
    columns = json.loads(table.to_json(orient="split", index=False, double_precision=4))
    (SAVED / f"{name}.json").write_text(json.dumps(columns, separators=",:") + "\n")


def _write_models(address):
    for name in FITS:
        where = f"--scheduler {address} --partitions 2" if name == "cluster" else ""
        shutil.copytree(fit(name, f"{where} --no-tracking") / "model", SAVED / name)
        _keep(predicted(name, where), name)


def _write_logged_model():
    """Its artifacts/model is saved_0_2/classes."""
    import mlflow

    fit("classes", "--tracking-uri sqlite:///mlflow.db")
    logged = next(Path("mlruns").rglob("MLmodel")).parent
    shutil.copytree(SAVED / "classes", logged / "artifacts/model", dirs_exist_ok=True)
    _keep(mlflow.pyfunc.load_model(logged).predict(REQUEST), "logged")
    (SAVED / "logged").mkdir()
    for name in ("pyfunc_entry.py", "artifacts/graph.npz", "input_example.json"):
        shutil.copy(logged / name, SAVED / "logged")
    description = (logged / "MLmodel").read_text().splitlines(keepends=True)
    folders = ("uri: /", "model_code_path: /")  # where it was written, which loading doesn't need
    for start in folders:
        description = [
            line.partition(start)[0] + start[:-1] + Path(line).name if start in line else line
            for line in description
        ]
    (SAVED / "logged/MLmodel").write_text("".join(description))


if __name__ == "__main__":
    import distributed

    shutil.rmtree(SAVED, ignore_errors=True)
    SAVED.mkdir()
    _write_tables(np.random.default_rng(0))
    local = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **local) as cluster,
    ):
        copy_tables(folder)
        _write_models(cluster.scheduler_address)
        _write_logged_model()
