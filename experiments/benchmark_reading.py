"""Time and peak memory of reading an edge list and a node table, each size in a fresh process.

Usage: python experiments/benchmark_reading.py [--edges 500000 5000000]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv as arrow_csv

from pyro_gsnn.data.tables import read_tables

EDGES_A_NODE = 10


def write_tables(folder: Path, num_edges: int) -> None:
    """Weighted edges between text ids; nodes with four numbers, a category and 5% of their labels."""
    rng = np.random.default_rng(0)
    num_nodes = num_edges // EDGES_A_NODE
    ids = pa.array([f"user{node}" for node in rng.permutation(num_nodes)])
    ends = {end: ids.take(rng.integers(num_nodes, size=num_edges)) for end in ("source", "target")}
    nodes = {
        "id": ids,
        **{f"x{at}": rng.standard_normal(num_nodes).round(4) for at in range(4)},
        "region": rng.choice(["north", "south", "east", "west"], num_nodes),
        "label": np.where(rng.random(num_nodes) < 0.05, rng.choice(["a", "b", "c"], num_nodes), ""),
    }
    unquoted = arrow_csv.WriteOptions(quoting_style="none")
    weights = rng.uniform(0.1, 5, num_edges).round(3)
    arrow_csv.write_csv(pa.table(ends | {"weight": weights}), folder / "edges.csv", unquoted)
    arrow_csv.write_csv(pa.table(nodes), folder / "nodes.csv", unquoted)


def measure(folder: Path) -> dict[str, float]:
    """Imports are left out of both the time and the memory."""
    pa.array([0])  # Arrow imports pandas on first use
    before = psutil.Process().memory_info().rss
    started, cpu_started = time.perf_counter(), time.process_time()
    read_tables(folder / "edges.csv", folder / "nodes.csv")
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "megabytes": (peak - before) / 2**20}


def in_fresh_process(*arguments: object) -> str:
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        write_tables(arguments.write, arguments.edges[0])
    elif arguments.measure:
        print(json.dumps(measure(arguments.measure)))
    else:
        print(f"{'edges':>12} {'seconds':>8} {'CPU seconds':>12} {'peak MB':>8}")
        for num_edges in arguments.edges:
            with tempfile.TemporaryDirectory() as folder:
                # A child starts from its parent's peak memory, so the parent writes nothing itself.
                in_fresh_process("--write", folder, "--edges", num_edges)
                seconds, cpu_seconds, megabytes = json.loads(in_fresh_process("--measure", folder)).values()
            print(f"{num_edges:>12,} {seconds:>8.1f} {cpu_seconds:>12.1f} {megabytes:>8.0f}")


if __name__ == "__main__":
    main()
