"""One process against a local Dask cluster with capped memory: ``python -m experiments.benchmark_cluster``.

The client and each worker may use a share of the single process's peak. Past it, they are killed.
"""

import argparse
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from experiments.benchmark_scale import SIZES, generate
from experiments.processes import Cost, measure, own_peak_bytes

_FILES = 16
_SHARE_OF_THE_PEAK = 0.45


def write_tables(size: str, folder: Path) -> None:
    """Only the training nodes have a label. The truth of the others goes to a file that no fit reads."""
    graph = generate(*SIZES[size])
    train, edges = graph.known_split.train, sp.triu(graph.adjacency, format="coo")
    nodes = pd.DataFrame(graph.features).add_prefix("x").assign(id=range(graph.num_nodes))
    truth = pd.DataFrame({"truth": np.char.add("class ", graph.labels.astype(str))})
    truth.drop(train).to_parquet(folder / "truth.parquet", index=True)
    tables = {
        "nodes": nodes.assign(label=truth.truth.iloc[train]),
        "edges": pd.DataFrame({"source": edges.row, "target": edges.col}),
    }
    for name, table in tables.items():
        (folder / name).mkdir()
        for at, rows in enumerate(np.array_split(np.arange(len(table)), _FILES)):
            table.iloc[rows].to_parquet(folder / name / f"part-{at}.parquet", index=False)


def scored(predictions: Path, truth: Path) -> tuple[float, pd.Series]:
    """The accuracy, and each node's label."""
    rows, wanted = pd.read_parquet(predictions, columns=["node", "label"]), pd.read_parquet(truth).truth
    labels = rows.label.astype("category").set_axis(rows.node.astype(int)).loc[wanted.index]
    return float((labels.astype(str) == wanted).mean()), labels


@contextmanager
def local_cluster(workers: int, cap: int) -> Iterator[Any]:
    """Its client. Dask's nannies kill a worker at 95% of the cap, and replace one that dies."""
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": cap}
    with LocalCluster(**sizes, **loopback, scheduler_kwargs=scheduler) as cluster, Client(cluster) as client:
        yield client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="1e6")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    # The tables are made and scored in another process, since this one has to stay small.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as aside:
        folder = Path(name)
        aside.submit(write_tables, arguments.size, folder).result()

        def fit(title: str, *flags: str, cap: int | None = None) -> tuple[Cost, pd.Series]:
            command = ["-m", "pyro_gsnn.fit", "--nodes", "nodes", "--edges", "edges", "--no-tracking"]
            cost = measure([sys.executable, *command, *flags], folder, cap)
            written = folder / "out" / ("predictions" if flags else "predictions.parquet")
            accuracy, labels = aside.submit(scored, written, folder / "truth.parquet").result()
            print(f"{title}: {cost.seconds:.0f} s, {cost.peak_bytes / 1e9:.2f} GB, accuracy {accuracy:.2%}")
            return cost, labels

        cap = int(_SHARE_OF_THE_PEAK * fit("One process")[0].peak_bytes)
        print(f"The cap is {cap / 1e9:.2f} GB.", flush=True)
        with local_cluster(arguments.workers, cap) as client:
            on_cluster = "--scheduler", client.scheduler.address
            pids = set(client.run(os.getpid).values())
            cost, unbroken = fit("On the cluster, the client", *on_cluster, cap=cap)
            peak, lost = max(client.run(own_peak_bytes).values()), pids - set(client.run(os.getpid).values())
            print(f"The largest worker: {peak / 1e9:.2f} GB. Workers lost: {len(lost)}.", flush=True)

            victim = min(client.run(os.getpid).values())
            (killer := threading.Timer(cost.seconds / 3, os.kill, (victim, signal.SIGKILL))).start()
            _, broken = fit("With a worker killed a third of the way in", *on_cluster, cap=cap)
            killer.cancel()
            if victim in client.run(os.getpid).values():
                raise RuntimeError("The fit ended before the worker was killed.")
            print(f"Labels that it changed: {(unbroken != broken).sum():,} of {len(broken):,}.")


if __name__ == "__main__":
    main()
