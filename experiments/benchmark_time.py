"""The whole fit command on a generated shop: ``python -m experiments.benchmark_time``."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.grid import HOME, REVISION
from experiments.processes import aside, measure_with_cpu
from pyro_gsnn.core.files import write_text

# Orders, and customers. Each customer is an example at each of the dates.
SIZES = {"tenth": (1_000_000, 2_000), "full": (10_000_000, 20_000)}
_DAYS, _DATES, _HORIZON = 728, 10, 28
_PRODUCTS, _START = 500, np.datetime64("2022-01-03", "s")
_SCHEMA = {
    "customers": {"key": "customer_id", "time": None, "links": {}},
    "products": {"key": "product_id", "time": None, "links": {}},
    "orders": {"key": None, "time": "time", "links": {"customer_id": "customers", "product_id": "products"}},
}
_FLAGS = f"--database . --labels labels.csv --label-kind customers --horizon {_HORIZON}d --task number"
_RESULTS = HOME / "time_scale.csv"


def _time(days: np.ndarray | np.integer) -> np.ndarray:
    return _START + np.asarray(days * 86_400).astype("timedelta64[s]")


def write_shop(folder: Path, orders: int, customers: int) -> None:
    """Customers order at their own rate and size until they leave. A label is the spend within the horizon.

    The last date's labels are test labels.
    """
    rng = np.random.default_rng(0)
    joins = rng.uniform(0, _DAYS / 2, customers)
    stays = np.minimum(rng.exponential(_DAYS, customers), _DAYS - joins)
    expected = rng.gamma(0.7, size=customers) * stays
    customer = rng.choice(customers, orders, p=expected / expected.sum())
    product = (_PRODUCTS * rng.random(orders) ** 2).astype(int)
    prices, sizes = rng.lognormal(2, 0.5, _PRODUCTS), rng.lognormal(0, 0.7, customers)
    days = joins[customer] + stays[customer] * rng.random(orders)
    amounts = (prices[product] * sizes[customer] * rng.lognormal(0, 0.5, orders)).round(2)
    channels = pd.Categorical.from_codes(rng.integers(3, size=orders), ["web", "app", "shop"])
    tables = {
        "customers": {"customer_id": range(customers), "age": rng.integers(18, 80, customers)},
        "products": {
            "product_id": range(_PRODUCTS),
            "price": prices,
            "kind": rng.choice([*"abcde"], _PRODUCTS),
        },
        "orders": {
            "customer_id": customer,
            "product_id": product,
            "time": _time(days),
            "amount": amounts,
            "channel": channels,
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")
    write_text(folder / "schema.json", json.dumps(_SCHEMA))

    def labels_at(date: np.integer, split: str) -> pd.DataFrame:
        coming = (days > date) & (days <= date + _HORIZON)
        spend = np.bincount(customer[coming], amounts[coming], customers).round(2)
        return pd.DataFrame({"id": range(customers), "time": _time(date), "label": spend, "split": split})

    *earlier, last = _DAYS - _HORIZON * np.arange(_DATES, 0, -1)
    labels = [*(labels_at(date, "train") for date in earlier), labels_at(last, "test")]
    pd.concat(labels).to_csv(folder / "labels.csv", index=False)


def run(size: str, flags: list[str]) -> dict[str, object]:
    orders, customers = SIZES[size]
    with tempfile.TemporaryDirectory() as folder:
        aside(write_shop, Path(folder), orders, customers)
        command = [sys.executable, "-m", "pyro_gsnn.fit", *_FLAGS.split(), *flags]
        cost, cpu_seconds = measure_with_cpu(command, folder)
        metrics = json.loads(Path(folder, "out/metrics.json").read_text())
    return {
        "size": size,
        "events": orders,
        "examples": customers * _DATES,
        "revision": REVISION,
        "flags": " ".join(flags),
        "seconds": round(cost.seconds, 1),
        "cpu_seconds": round(cpu_seconds, 1),
        "peak_gb": round(cost.peak_bytes / 1e9, 2),
        "r2_of_mean": round(metrics["test_r2_of_mean"], 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the fit command.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--table", type=Path, default=_RESULTS)
    arguments, flags = parser.parse_known_args()
    earlier = pd.read_csv(arguments.table).to_dict("records") if arguments.table.exists() else []
    rows = {row["size"]: row for row in earlier}
    for size in arguments.sizes:
        rows[size] = run(size, flags)
        print(rows[size], flush=True)
        write_text(arguments.table, pd.DataFrame(rows.values()).to_csv(index=False))
    if rows.keys() == SIZES.keys():
        print(f"The full size takes {rows['full']['seconds'] / rows['tenth']['seconds']:.1f} times as long.")


if __name__ == "__main__":
    main()
