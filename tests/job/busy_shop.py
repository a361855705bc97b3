"""A shop whose customers order at steady rates of their own, so that nothing changes but its age."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
SCHEMA = {
    "customers": {"key": "id", "time": None, "links": {}},
    "orders": {"key": None, "time": "placed", "links": {"customer": "customers"}},
}


def day(days):
    return START + pd.to_timedelta(days, "D")


def shop(seed=1000, customers=60, days=700):
    rng = np.random.default_rng(seed)
    ids = np.array([f"c{at}" for at in range(customers)])
    who = np.repeat(ids, rng.poisson(days * rng.gamma(1.5, 0.06, customers)))
    orders = {"customer": who, "placed": day(rng.integers(0, days, len(who)))}
    return {
        "customers": pd.DataFrame({"id": ids, "size": rng.normal(size=customers).round(2)}),
        "orders": pd.DataFrame(orders | {"amount": rng.lognormal(3, 0.5, len(who)).round(2)}),
    }


def examples(tables, days):
    """Each customer on each of these days, with the orders and the spend of the next two weeks."""
    orders, frames = tables["orders"], []
    for time in day(np.array(days)):
        coming = orders[(orders.placed > time) & (orders.placed <= time + pd.Timedelta("14D"))]
        totals = coming.groupby("customer").amount.agg(orders="size", spend="sum")
        frames.append(totals.reindex(tables["customers"].id, fill_value=0).reset_index().assign(time=time))
    return pd.concat(frames, ignore_index=True)
