"""A small shop as a folder of Parquet tables, with all that makes a database hard to divide."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tests.cluster.tables import write_parts

SCHEMA = {
    "customers": {"key": "customer", "time": "joined", "links": {"region": "regions"}},
    "regions": {"key": "region", "time": None, "links": {}},
    "products": {"key": "product", "time": None, "links": {}},
    "orders": {"key": "order", "time": "placed", "links": {"customer": "customers"}},
    "lines": {"key": None, "time": None, "links": {"order": "orders", "product": "products"}},
    "returns": {"key": None, "time": "sent", "links": {"order": "orders"}},
    "gifts": {"key": None, "time": "day", "links": {"giver": "customers", "taker": "customers"}},
}
START = pd.Timestamp("2024-01-01")


def tables():
    """Keys are text or numbers, times tie, and some links and times are null or name nothing."""
    rng = np.random.default_rng(0)

    def days(count, last=200):
        return pd.Series(START + pd.to_timedelta(rng.integers(last, size=count), "D"))

    def some_null(values):
        return pd.Series(values).where(rng.random(len(values)) > 0.03)

    customers, orders = np.array([f"{at:03}é" for at in range(40)]), rng.permutation(600) * 3
    buyers = rng.choice([*customers, "gone"], 600, p=rng.dirichlet(np.ones(41)))
    frames = {
        "customers": {
            "customer": customers,
            "joined": days(40, 60),
            "region": some_null(rng.integers(3, size=40)),
            "age": rng.integers(18, 80, 40),
        },
        "regions": {"region": range(3), "rain": [0.5, 1.5, 1.0]},
        "products": {"product": [*"abcdef"], "price": rng.random(6)},
        "orders": {
            "order": orders,
            "customer": some_null(buyers),
            "placed": some_null(days(600)),
            "channel": some_null(rng.choice(["web", "app", "Shop"], 600)),
            "total": some_null(rng.lognormal(size=600).round(1)),
        },
        "lines": {
            "order": some_null(rng.choice([*orders, 1], 900).astype(str)),
            "product": some_null(rng.choice([*"abcdef"], 900)),
            "count": rng.integers(1, 3, 900),
        },
        "returns": {"order": orders[:60], "sent": days(60), "refund": rng.random(60)},
        "gifts": {
            "giver": rng.choice(customers, 300),
            "taker": some_null(rng.choice(customers, 300)),
            "day": days(300).dt.strftime("%d/%m/%Y"),
            "card": [" ".join(rng.choice([f"w{at}" for at in range(12)], 5)) for _ in range(300)],
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in frames.items()}


def write_shop(frames, schema=SCHEMA, folder="shop"):
    """Large tables are folders of parts, and the others files."""
    Path(folder).mkdir(exist_ok=True)
    for name, frame in frames.items():
        if len(frame) > 100:
            write_parts(frame, f"{folder}/{name}", parts=2)
        else:
            frame.to_parquet(f"{folder}/{name}.parquet")
    Path(folder, "schema.json").write_text(json.dumps({name: schema[name] for name in frames}))
