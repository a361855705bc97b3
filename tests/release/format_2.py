"""The fits that saved_2/ holds: models of format 2 from before release 0.2.0. This wrote them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_gsnn import make_model, read_tables

SAVED = Path(__file__).with_name("saved_2")
_NODES = pd.read_csv(SAVED.with_name("saved") / "nodes.csv", dtype={"id": str})
_TABLES = {"edges": SAVED.with_name("saved") / "edges.csv", "id_column": "id"}
_SMALL = {"epochs": 2, "samples": 3, "hidden": 4, "rank": 4}
FITS = {
    "linked": ("gsnn", _SMALL, {"nodes": _NODES, "link_columns": ["colour"]}),
    "number": ("gsnn", _SMALL, {"nodes": _NODES, "label_column": "price", "task": "number"}),
    "several": (
        "gsnn",
        _SMALL,
        {"nodes": _NODES.assign(label=_NODES.label + "|" + _NODES.colour), "task": "multi-label"},
    ),
    "diffusion": ("gsnn", _SMALL | {"backbone": "diffusion"}, {"nodes": _NODES}),
}


def graph_of(name, encoding=None):
    return read_tables(**_TABLES, **FITS[name][2], encoding=encoding)


def answers(model, graph):
    return np.asarray(model.predict(graph) if graph.task == "number" else model.predict_proba(graph), float)


if __name__ == "__main__":
    SAVED.mkdir()
    for name, (kind, options, _) in FITS.items():
        model = make_model(kind, **options).fit(graph := graph_of(name))
        model.save(SAVED / name)
        (SAVED / f"{name}.json").write_text(json.dumps(answers(model, graph).round(5).tolist()) + "\n")
