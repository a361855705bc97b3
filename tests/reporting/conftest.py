"""One fit of each kind, made when a test first asks for it and shared by all that read its report."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import draw_split, fit_and_report, make_model
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables import load_tables
from pyro_gsnn.reporting.origin import Origin
from tests.data.database.timed_shop import load
from tests.graphs import planted_graph
from tests.job.busy_shop import SCHEMA, shop
from tests.oracle import multi_label_case, number_case

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial"
CLASSES = [
    "<img src=x onerror=alert(1)>",
    *(f"Department of applied and theoretical studies, unit {k}" for k in range(39)),
]
ODD_IDS = ["</script><script>alert(1)</script>", 'a,"b"', "節點", "<b>bold</b>", "007", "@ann", "=1+1"]
ODD_COLUMN = "<img src=y>unit"


@cache
def department_tables():
    """400 nodes in 40 classes, with some wrong labels. The id n39 follows the ten that start with it."""
    graph = planted_graph(nodes=400, classes=40, features=40, per_class=2, homophily=0.8)
    ids = np.array(ODD_IDS + [f"n{row}" for row in reversed(range(len(ODD_IDS), 400))])
    rooms = [f"<i>room {k}" for k in graph.labels]
    nodes = pd.DataFrame({"name": ids, ODD_COLUMN: np.array(CLASSES)[graph.labels], "room": rooms})
    nodes.loc[::21, ODD_COLUMN] = CLASSES[5]
    nodes["secret"] = "a password"
    sources, targets = ids[np.array(graph.adjacency.nonzero())]
    edges = pd.DataFrame({"source": sources, "target": targets})
    roles = {"id_column": "name", "label_column": ODD_COLUMN, "ignore_columns": ("secret",)}
    return {"edges": edges, "nodes": nodes, **roles}


def _departments(out):
    loaded = load_tables(TableOptions(**department_tables()))
    split = draw_split(loaded.graph.labels, labels_per_class=4, val_size=0, seed=0)
    return fit_and_report(make_model("lp"), replace(loaded, graph=loaded.graph.replace(split=split)), out=out)


def _fit(graph, out, **options):
    return fit_and_report(make_model(epochs=3, members=("ridge",), samples=4), graph, out=out, **options)


def _bank(out):
    nodes = {kind: str(TUTORIAL / f"{kind}s.csv") for kind in ("account", "device")}
    loaded = load_tables(
        TableOptions(nodes=nodes, edges={("account", "device"): str(TUTORIAL / "logins.csv")})
    )
    return _fit(loaded, out, positive="fraud", origin=Origin.of(out, {}))


def _known_cases(out):
    graph = planted_graph()
    cases = np.flatnonzero(graph.labels == 0)[:20]
    labels = np.where(np.isin(np.arange(120), cases), 0, -1)
    return _fit(graph.replace(labels=labels, classes=["x"], split=None), out, positive="x")


def _churn(out):
    question = {"label_kind": "customers", "forecast": "count(orders) == 0", "horizon": "14d"}
    return fit_and_report(make_model("trees"), load(shop(days=200), schema=SCHEMA, **question), out=out)


_FITS = {
    "departments": _departments,
    "bank": _bank,
    "known cases": _known_cases,
    "tags": lambda out: _fit(multi_label_case(100)[0], out),
    "number": lambda out: _fit(number_case(100)[0], out, coverage=0.8),
    "churn": _churn,
}


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """Takes a name, and gives that fit's outcome and the path of its report."""

    @cache
    def fit(name):
        folder = tmp_path_factory.mktemp("report")
        return _FITS[name](folder), folder / "report.html"

    return fit
