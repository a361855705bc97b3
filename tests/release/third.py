"""The fits that saved_0_3/ holds. Release 0.3.0 must write it, or it would pin nothing:

PYTHONPATH=path/to/that/checkout python third.py
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np

from pyro_gsnn import GSNN, read_database, read_tables
from tests.data.database import timed_shop

SAVED = Path(__file__).resolve().with_name("saved_0_3")
_TABLES = SAVED.with_name("saved_0_2")
_SMALL = {"epochs": 3, "samples": 3, "hidden": 4, "rank": 4}
_FORECASTS = {"churn": "count(orders) == 0", "spend": "sum(orders.amount)"}
FITS = {
    "churn": {"members": ["boosting", "linear", "forest"]},
    "spend": {},
    "members": {"members": ["propagation", "network", "sparse"], "prior": "learned"},
}


def graph_of(name, encoding=None):
    with warnings.catch_warnings(action="ignore"):
        if name in _FORECASTS:
            question = timed_shop.CHURN | {"forecast": _FORECASTS[name]}
            return read_database(SAVED / "shop", **question, encoding=encoding)
        ignored = ["status", "caught", "likes", "score", "spend"]
        columns = {"label_column": "team", "ignore_columns": ignored}
        return read_tables(_TABLES / "friends.csv", _TABLES / "users.csv", **columns, encoding=encoding)


def answers(model, graph):
    prediction = model.predict_distribution(graph)
    return np.stack([prediction.mean, prediction.sd]) if graph.task == "number" else prediction.probabilities


if __name__ == "__main__":
    shutil.rmtree(SAVED, ignore_errors=True)
    SAVED.mkdir()
    timed_shop.write(SAVED / "shop", timed_shop.shop(orders=150))
    for name, options in FITS.items():
        graph = graph_of(name)
        (model := GSNN(**_SMALL, **options).fit(graph)).save(SAVED / name)
        released = answers(model, graph).astype(float).round(4).tolist()
        (SAVED / f"{name}.json").write_text(json.dumps(released, separators=",:") + "\n")
