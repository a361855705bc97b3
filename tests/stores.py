"""MLflow stores for the tests. Creating one takes seconds, so each is a copy of one template."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from pyro_gsnn.tracking.store import Store


@cache
def _template():
    folder = tempfile.TemporaryDirectory()
    with Store(f"sqlite:///{folder.name}/mlflow.db").opening(""):
        return folder


def new_store(folder):
    """The URI of an empty store at folder/mlflow.db."""
    folder.mkdir(parents=True, exist_ok=True)
    return f"sqlite:///{shutil.copy(Path(_template().name, 'mlflow.db'), folder)}"


def query(folder, sql):
    with closing(sqlite3.connect(folder / "mlflow.db", timeout=20)) as database:
        return database.execute(sql).fetchall()
