"""The default command on generated graphs of growing size: ``python -m experiments.benchmark_scale``."""

import argparse
import csv
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.grid import HOME
from experiments.processes import aside, measure
from pyro_gsnn import Graph, draw_split, read_npz, write_npz
from pyro_gsnn.core.files import atomic_file

# Nodes, edges and classes. The last is the size of ogbn-products.
SIZES = {
    "1e4": (10_000, 100_000, 10),
    "1e5": (100_000, 1_000_000, 10),
    "1e6": (1_000_000, 10_000_000, 10),
    "products": (2_400_000, 62_000_000, 47),
}
_FEATURES, _LABELS, _HOMOPHILY, _SIGNAL = 100, 2000, 0.45, 0.1
# The best of several settings on a graph from another seed. More epochs gain nothing.
_GCN = "--model gcn --no-normalise-features --hidden 32 --input-dropout 0 --weight-decay 0.01 --no-tracking"
_RESULTS, _FIGURE = HOME / "scale.csv", HOME.parent / "docs/figures/scale.png"


def generate(nodes: int, edges: int, classes: int, labelled: int = _LABELS, signal: float = _SIGNAL) -> Graph:
    """A planted partition whose features are a faint class mean under unit noise."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes, dtype=np.int32) % classes
    sources, anywhere = rng.integers(nodes, size=(2, edges), dtype=np.int32)
    alike = rng.integers(nodes // classes, size=edges, dtype=np.int32) * classes + labels[sources]
    targets = np.where(rng.random(edges, np.float32) < _HOMOPHILY, alike, anywhere)
    features = rng.standard_normal((nodes, _FEATURES), np.float32)
    features += signal * rng.standard_normal((classes, _FEATURES), np.float32)[labels]
    split = draw_split(labels, label_rate=labelled / nodes)
    return Graph.from_edges(sources, targets, nodes, features=features, labels=labels, split=split)


def write(size: str, path: Path) -> None:
    write_npz(generate(*SIZES[size]), path)


def product_seconds(path: Path) -> float:
    """Of one bare product of the graph's adjacency with ten columns."""
    import torch

    from pyro_gsnn.graph.sparse import SparseMatrix

    graph = read_npz(path)
    matrix, columns, times = SparseMatrix(graph.adjacency), torch.randn(graph.num_nodes, 10), []
    for _ in range(15):
        started = time.perf_counter()
        matrix @ columns
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def run(size: str, flags: list[str], with_gcn: bool) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        aside(write, size, path := Path(folder, "graph.npz"))

        def fit(*more: str) -> tuple[float, int, dict[str, float]]:
            cost = measure([sys.executable, "-m", "pyro_gsnn.fit", "--graph", "graph.npz", *more], folder)
            return *cost, json.loads(Path(folder, "out/metrics.json").read_text())

        before = aside(product_seconds, path)
        seconds, peak, metrics = fit(*flags)
        product = (before + aside(product_seconds, path)) / 2  # a machine's speed drifts
        gcn = fit(*_GCN.split())[2] if with_gcn else {}
    return {
        "size": size,
        **dict(zip(("nodes", "edges", "classes"), SIZES[size], strict=True)),
        "flags": " ".join(flags),
        "batch_size": int(metrics["batch_size"]),
        "seconds": round(seconds, 1),
        "peak_gb": round(peak / 1e9, 2),
        "product_seconds": round(product, 5),
        "accuracy": round(metrics["test_accuracy"], 4),
        "gcn_accuracy": round(gcn["test_accuracy"], 4) if gcn else "",
    }


def plot(rows: list[dict[str, str]]) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row["size"] != "products"]
    nodes, seconds, product, peak = (
        np.array([float(row[key]) for row in rows])
        for key in ("nodes", "seconds", "product_seconds", "peak_gb")
    )
    figure = Figure(figsize=(8, 3), layout="constrained")
    time_axes, memory_axes = figure.subplots(1, 2)
    time_axes.loglog(nodes, seconds, "o-", label="the whole command")
    time_axes.loglog(nodes, 1000 * product, "s--", label="1,000 bare products")
    time_axes.set(xlabel="Nodes", ylabel="Seconds")
    time_axes.legend(frameon=False)
    memory_axes.plot(nodes / 1e6, peak, "o-")
    memory_axes.set(xlabel="Million nodes", ylabel="Peak memory, GB", ylim=0)
    with atomic_file(_FIGURE) as draft:
        figure.savefig(draft, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the fit command.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["1e4", "1e5", "1e6"])
    parser.add_argument("--gcn", action=argparse.BooleanOptionalAction, default=True, help="Fit a GCN too.")
    arguments, flags = parser.parse_known_args()
    lines = _RESULTS.read_text().splitlines() if _RESULTS.exists() else []
    rows = {row["size"]: row for row in csv.DictReader(lines)}
    for size in arguments.sizes:
        rows[size] = {key: str(value) for key, value in run(size, flags, arguments.gcn).items()}
        print(rows[size], flush=True)
        with atomic_file(_RESULTS) as draft, draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[size].keys(), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[name] for name in SIZES if name in rows)
    plot([rows[name] for name in SIZES if name in rows])


if __name__ == "__main__":
    main()
