"""One process against a local Dask cluster with capped memory: ``python -m experiments.benchmark_cluster``.

Each worker may use a third of the single process's peak, and Dask kills one that takes more. One worker is
also killed in the middle of a task. With ``--folder``, a second start goes on after the last whole stage.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.benchmark_time import write_shop
from experiments.processes import aside, measure_with_cpu, own_peak_bytes
from pyro_gsnn.core.files import write_text

_FILES = 16
_MOST_CUSTOMERS = 20_000  # at ten dates, the 200,000 examples that a fit is built for
_FEWEST_ORDERS = 500  # a customer, as in benchmark_time
_KILLED_AFTER = 0.2  # of the single process's CPU time, spent by the workers together
_POLL_SECONDS = 1.0

Results = dict[str, Any]


def write_events(folder: Path, events: int) -> None:
    write_shop(folder, events, min(events // _FEWEST_ORDERS, _MOST_CUSTOMERS))


def write_graph(folder: Path, nodes: int) -> None:
    """Only the training nodes have a label. The truth of the others goes to a file that no fit reads."""
    import scipy.sparse as sp

    from experiments.benchmark_scale import generate

    graph = generate(nodes, 10 * nodes, 10)
    train, edges = graph.known_split.train, sp.triu(graph.adjacency, format="coo")
    rows = pd.DataFrame(graph.features).add_prefix("x").assign(id=range(graph.num_nodes))
    truth = pd.DataFrame({"truth": np.char.add("class ", graph.labels.astype(str))})
    truth.drop(train).to_parquet(folder / "truth.parquet", index=True)
    tables = {
        "nodes": rows.assign(label=truth.truth.iloc[train]),
        "edges": pd.DataFrame({"source": edges.row, "target": edges.col}),
    }
    for name, table in tables.items():
        (folder / name).mkdir(exist_ok=True)
        for at, part in enumerate(np.array_split(np.arange(len(table)), _FILES)):
            table.iloc[part].to_parquet(folder / name / f"part-{at}.parquet", index=False)


def compare_events(tables: Path, alone: Path, cluster: Path) -> Results:
    """R² on the last date's labels, and how the predictions differ."""
    scores = [json.loads((out / "metrics.json").read_text())["test_r2_of_mean"] for out in (alone, cluster)]
    one, other = (pd.read_parquet(out / "predictions.parquet") for out in (alone, cluster))
    return {
        "R² in one process": scores[0],
        "R² on the cluster": scores[1],
        "predictions": len(one),
        "predictions that differ": int((one["mean"] != other["mean"]).sum()),
        "largest difference": float((one["mean"] - other["mean"]).abs().max()),
    }


def compare_graph(tables: Path, alone: Path, cluster: Path) -> Results:
    """The accuracy on the nodes without a label. The cluster lacks the members that need the edges."""
    truth = pd.read_parquet(tables / "truth.parquet").truth

    def labels(path: Path) -> pd.Series:
        rows = pd.read_parquet(path, columns=["node", "label"])
        return rows.label.astype(str).set_axis(rows.node.astype(int)).loc[truth.index]

    one, other = labels(alone / "predictions.parquet"), labels(cluster / "predictions")
    return {
        "accuracy in one process": float((one == truth).mean()),
        "accuracy on the cluster": float((other == truth).mean()),
        "share of labels that differ": float((one != other).mean()),
    }


class Case(NamedTuple):
    size: int
    write: Callable[[Path, int], None]
    flags: str
    compare: Callable[[Path, Path, Path], Results]


CASES = {
    "events": Case(
        50_000_000,
        write_events,
        "--database . --labels labels.csv --label-kind customers --horizon 28d --task number",
        compare_events,
    ),
    "graph": Case(1_000_000, write_graph, "--nodes nodes --edges edges", compare_graph),
}


@contextmanager
def local_cluster(workers: int, cap: int) -> Iterator[Any]:
    """Its client. Dask's nannies kill a worker at 95% of the cap, and replace one that dies."""
    import dask
    from distributed import Client, LocalCluster

    dask.config.set({"distributed.worker.profile.enabled": False})  # its sampling would count as the job's
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": cap}
    with LocalCluster(**sizes, **loopback, scheduler_kwargs=scheduler) as cluster, Client(cluster) as client:
        yield client


class Watcher(threading.Thread):
    """Notes every worker's CPU time, and kills a busy one once they have spent ``kill_after`` seconds."""

    def __init__(self, client: Any, kill_after: float) -> None:
        super().__init__(daemon=True)
        self.client, self.kill_after, self.done = client, kill_after, threading.Event()
        self.cpu_seconds: dict[int, float] = {}
        self.peaks: list[int] = []
        self.killed = 0

    def run(self) -> None:
        import psutil

        while not self.done.wait(_POLL_SECONDS):
            pids = {each.worker_address: each.pid for each in self.client.cluster.workers.values()}
            for pid in filter(None, pids.values()):
                with suppress(psutil.NoSuchProcess):
                    self.cpu_seconds[pid] = sum(psutil.Process(pid).cpu_times()[:2])
            if not self.killed and sum(self.cpu_seconds.values()) > self.kill_after:
                self.note_peaks()
                if busy := [address for address, tasks in self.client.processing().items() if tasks]:
                    os.kill(pids[busy[0]], signal.SIGKILL)
                    self.killed = 1

    def note_peaks(self) -> None:
        self.peaks += self.client.run(own_peak_bytes).values()


def fit(case: Case, folder: Path, name: str, *flags: str) -> Results:
    command = [sys.executable, "-m", "pyro_gsnn.fit", *case.flags.split(), "--no-tracking"]
    cost, cpu_seconds = measure_with_cpu([*command, "--out", str(folder / name), *flags], folder / "tables")
    return cost._asdict() | {"cpu_seconds": cpu_seconds}


def fit_on_cluster(case: Case, folder: Path, workers: int, cap: int, kill_after: float) -> Results:
    spent = time.process_time()
    with local_cluster(workers, cap) as client:
        (watcher := Watcher(client, kill_after)).start()
        try:
            cost = fit(case, folder, "cluster", "--scheduler", client.scheduler.address)
        finally:
            watcher.done.set()
            watcher.join()
        watcher.note_peaks()
    if not watcher.killed:
        raise RuntimeError("The fit ended before a worker was killed.")
    return {f"client's {name}": value for name, value in cost.items()} | {
        "cap_bytes": cap,
        "workers' peak_bytes": max(watcher.peaks),
        "workers' cpu_seconds": sum(watcher.cpu_seconds.values()),
        "scheduler's cpu_seconds": time.process_time() - spent,
        "workers killed": watcher.killed,
        "workers that died otherwise": len(watcher.cpu_seconds) - workers - watcher.killed,
    }


def stage(folder: Path, name: str, work: Callable[[], Results | None]) -> Results:
    """Does the work, unless the folder has its results."""
    if not (path := folder / f"{name}.json").exists():
        write_text(path, json.dumps(work() or {}))
    results = json.loads(path.read_text())
    for key, value in results.items():
        is_size = key.endswith("_bytes")
        print(
            f"{name}, {key.removesuffix('_bytes')}: "
            + (f"{value / 1e9:.2f} GB" if is_size else f"{value:,.6g}"),
            flush=True,
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES, default="events")
    parser.add_argument("--size", type=float, help="Events, or nodes. [50 million, or 1 million]")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--share", type=float, default=1 / 3, help="Of the peak, as the cap. [a third]")
    parser.add_argument("--folder", type=Path, help="Keep the tables and each stage's results here.")
    arguments = parser.parse_args()
    case = CASES[arguments.case]
    size = int(arguments.size or case.size)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.folder or temporary, f"{arguments.case}-{size}").absolute()
        (tables := folder / "tables").mkdir(parents=True, exist_ok=True)
        stage(folder, "tables", partial(aside, case.write, tables, size))
        alone = stage(folder, "one process", partial(fit, case, folder, "alone"))
        limits = int(arguments.share * alone["peak_bytes"]), _KILLED_AFTER * alone["cpu_seconds"]
        cluster = stage(folder, "cluster", partial(fit_on_cluster, case, folder, arguments.workers, *limits))
        stage(folder, "answers", partial(aside, case.compare, tables, folder / "alone", folder / "cluster"))
    spent = sum(value for key, value in cluster.items() if key.endswith("cpu_seconds"))
    print(f"The cluster takes {spent / alone['cpu_seconds']:.2f} times the CPU time of one process.")


if __name__ == "__main__":
    main()
