"""A small shop with times, as frames and as a folder."""

import json
import warnings

import numpy as np
import pandas as pd

from pyro_gsnn import ReadingWarning, read_database
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.load import load_database

START, END = pd.Timestamp("2024-01-01"), pd.Timestamp("2024-09-01")
SCHEMA = {
    "customers": {"key": "customer_id", "time": "joined", "links": {}},
    "products": {"key": "product_id", "time": None, "links": {}},
    "orders": {"key": "order_id", "time": "placed", "links": {"customer_id": "customers"}},
    "lines": {"key": None, "time": None, "links": {"order_id": "orders", "product_id": "products"}},
}
CHURN = {"label_kind": "customers", "forecast": "count(orders) == 0", "horizon": "28d"}


def shop(seed=1000, customers=30, orders=300):
    """Times are whole days, so that many rows lie on the very ends of a horizon."""
    rng = np.random.default_rng(seed)
    joined = START + pd.to_timedelta(rng.integers(0, 100, customers), "D")
    who = rng.integers(0, customers, orders)
    placed = joined[who] + pd.to_timedelta(rng.integers(0, (END - joined[who]).days + 1), "D")
    amounts = np.where(rng.random(orders) < 0.1, np.nan, rng.normal(40, 15, orders).round(2))
    return {
        "customers": pd.DataFrame(
            {"customer_id": [f"c{at}" for at in range(customers)], "joined": joined}
            | {"plan": rng.choice(["free", "paid"], customers)}
        ),
        "products": pd.DataFrame({"product_id": range(5), "price": [1.5, 2, 8, 3.25, 10]}),
        "orders": pd.DataFrame(
            {"order_id": range(orders), "customer_id": [f"c{at}" for at in who]}
            | {"placed": placed.where(np.arange(orders) > 0, END), "amount": amounts}
            | {"channel": rng.choice(["web", "Web", "store"], orders)}
        ),
        "lines": pd.DataFrame(
            {"order_id": rng.integers(0, orders, 2 * orders), "product_id": rng.integers(0, 5, 2 * orders)}
            | {"quantity": rng.integers(1, 4, 2 * orders)}
        ),
    }


def labels(times=("2024-05-01", "2024-06-01"), customers=10):
    rows = [
        (f"c{at}", time, "ab"[(at + step) % 2]) for step, time in enumerate(times) for at in range(customers)
    ]
    return pd.DataFrame(rows, columns=["id", "time", "label"])


def write(folder, tables, schema=SCHEMA):
    folder.mkdir(exist_ok=True)
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    (folder / "schema.json").write_text(json.dumps(schema))
    return folder


def load(tables, encoding=None, schema=SCHEMA, **options):
    """The graph with its reading."""
    given = {} if tables is None else {"database": tables, "schema": schema}
    return load_database(DatabaseOptions(**given | options), encoding)


def read(*source, **options):
    with warnings.catch_warnings(action="ignore", category=ReadingWarning):
        return read_database(*source, **options)


def answers(graph):
    """Each example's label, or None, by its node's id and its time."""
    values = graph.labels if graph.task == "number" else np.array([*graph.class_names, ""])[graph.labels]
    keys = zip(graph.timeline.node_ids, map(pd.Timestamp, graph.timeline.examples.time), strict=True)
    return {
        key: value if known else None for key, value, known in zip(keys, values, graph.known, strict=True)
    }


def says(texts, *parts):
    return any(all(part in text for part in parts) for text in texts)
