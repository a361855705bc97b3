"""Speed on Cora and Pubmed: ``python -m experiments.benchmark [--only epoch] [--graphs cora]``."""

import argparse
import json
import platform
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.profiler import ProfilerActivity, profile

from experiments.dense_gsnn import DenseGSNN
from experiments.processes import measure
from pyro_gsnn import GSNN, Graph, load_dataset
from pyro_gsnn.backbones.paper.gcn import GCNQNet1, GraphInputs
from pyro_gsnn.core.runtime import keep_freed_memory, resolve_device
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.inference.predictive import average_over_z
from pyro_gsnn.inference.svi import private_pyro
from pyro_gsnn.nn.functional import softmax
from pyro_gsnn.training.optimiser import adam

_WARM_UP = 3
_KERNEL_KINDS = {
    "sparse products": ("embedding_bag",),
    "dense products": ("mm", "mv"),
    "random numbers": ("random", "uniform", "normal"),
}
_BARE_SCRIPT = """
import torch, pyro, mlflow
mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run():
    mlflow.log_metric("loss", 1.0)
"""


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def median_gap(times: list[float]) -> float:
    return statistics.median(later - earlier for earlier, later in pairwise(times[_WARM_UP:]))


def timer(work: Callable[[], object], repeats: int = 1) -> Callable[[], float]:
    """A function that gives the median seconds of this many calls."""

    def seconds() -> float:
        started = now()
        work()
        return now() - started

    return lambda: statistics.median(seconds() for _ in range(repeats))


def best_of_rounds(*timers: Callable[[], float], rounds: int = 8) -> list[float]:
    """The contenders take turns, because a machine's speed drifts, and each one's best round counts."""
    times = [[seconds() for seconds in timers] for _ in range(rounds)]
    return [min(of_one) for of_one in zip(*times, strict=True)]


def epoch_of(
    graph: Graph, network: nn.Module, logits: Callable[[], Tensor], device: torch.device
) -> Callable[[], float]:
    """One supervised step and one validation pass."""
    labels, train, val = (
        torch.tensor(part, device=device)
        for part in (graph.labels, graph.known_split.train, graph.known_split.val)
    )
    optimiser = adam(network.parameters(), lr=0.01, weight_decay=5e-4)

    def epoch() -> float:
        network.train()
        optimiser.zero_grad()
        cross_entropy(logits()[train], labels[train]).backward()
        optimiser.step()
        network.eval()
        with torch.no_grad():
            return float((logits()[val].argmax(1) == labels[val]).float().mean())

    return epoch


def pyg_gcn(graph: Graph, device: torch.device) -> Callable[[], float]:
    """As in PyG's examples: dense features with input dropout, 16 hidden units, the normalisation cached."""
    from torch_geometric.nn import GCNConv

    assert graph.features is not None
    features = graph.features if isinstance(graph.features, np.ndarray) else graph.features.toarray()
    x = nn.functional.normalize(torch.tensor(features, device=device), p=1)
    edges = torch.stack([torch.tensor(end, device=device).long() for end in graph.adjacency.nonzero()])
    first, second = GCNConv(graph.num_features, 16, cached=True), GCNConv(16, graph.num_classes, cached=True)
    drop = nn.Dropout(0.5)
    network = nn.ModuleList([first, second, drop]).to(device)
    return epoch_of(graph, network, lambda: second(drop(first(drop(x), edges).relu()), edges), device)


def sparse_gcn(graph: Graph, device: torch.device) -> Callable[[], float]:
    """q_net1 alone: a GCN of GSNN's width on the same sparse operators, over the whole graph."""
    inputs = GraphInputs.whole(graph, device, normalise_features=True)
    network = GCNQNet1(graph.num_features, Sizes(graph.num_classes, 32, 32), 0.5).to(device)
    return epoch_of(graph, network, lambda: network(inputs)[1], device)


def dense_gsnn(graph: Graph, fitted: GSNN) -> Callable[[], object]:
    dense = DenseGSNN(graph, fitted.program.networks.state_dict())
    optimiser = adam(dense.weights.values(), lr=0.01, weight_decay=5e-4)

    def epoch() -> Tensor:
        optimiser.zero_grad()
        dense.loss(dense.draw_noise()).backward()
        optimiser.step()
        with torch.no_grad():
            return dense.p_net(fitted.z_[0])

    return epoch


def where_an_epoch_goes(graph: Graph) -> dict[str, float]:
    """The share of each kind of CPU kernel in ten profiled epochs; the rest holds the profiler's cost too."""
    profiler, times = profile(activities=[ProfilerActivity.CPU]), {}

    def on_epoch(epoch: int, record: object) -> None:
        if epoch == 5:
            profiler.start()
        times[epoch] = now()
        if epoch == 15:
            profiler.stop()

    GSNN(preset="paper", epochs=15, samples=1, device="cpu").fit(graph, on_epoch=on_epoch, calibrate=False)
    spent: Counter[str] = Counter()
    for event in profiler.key_averages():
        # Calls this short are views and bookkeeping, whose time is mostly the profiler's own.
        if event.key.startswith("aten::") and event.self_cpu_time_total > 5 * event.count:
            kinds = [
                kind for kind, words in _KERNEL_KINDS.items() if any(word in event.key for word in words)
            ]
            spent[kinds[0] if kinds else "other kernels"] += event.self_cpu_time_total
    shares = {kind: microseconds / 1e6 / (times[15] - times[5]) for kind, microseconds in spent.items()}
    return shares | {"Python, Pyro and autograd": 1 - sum(shares.values())}


def eq_11_ways(gsnn: GSNN, graph: Graph) -> tuple[Callable[[], object], Callable[[], object]]:
    """Through Predictive, and as a hand loop with the same shared work and the same two results."""
    batch, networks = gsnn.prepare(graph), gsnn.program.networks

    def predictive() -> tuple[Tensor, Tensor]:
        with private_pyro():
            return average_over_z(networks, batch, gsnn.z_)

    @torch.no_grad()
    def by_hand() -> tuple[Tensor, Tensor]:
        encoded: Any = networks.p_net.encode(batch.inputs)
        total = entropy = torch.zeros((), device=gsnn.device_)
        for z in gsnn.z_:
            probabilities = softmax(networks.p_net(batch.inputs, encoded, z))
            total, entropy = total + probabilities, entropy - (probabilities * probabilities.log()).sum(-1)
        return total, entropy

    return predictive, by_hand


def paper_epoch(graph: Graph, device: torch.device) -> Callable[[], float]:
    """A function that gives the median seconds of an epoch in a short fit."""
    paper = GSNN(preset="paper", epochs=30, samples=1, device=str(device))

    def seconds() -> float:
        times: list[float] = []
        paper.fit(graph, on_epoch=lambda *_: times.append(now()), calibrate=False)
        return median_gap(times)

    return seconds


def epoch_rows(graph: Graph, device: torch.device) -> dict[str, str]:
    ours, pyg, sparse = best_of_rounds(
        paper_epoch(graph, device), timer(pyg_gcn(graph, device), 3), timer(sparse_gcn(graph, device), 30)
    )
    return {
        "Paper preset, an epoch": f"{ours * 1e3:.1f} ms",
        "PyG's dense-feature GCN, an epoch": f"{pyg * 1e3:.0f} ms ({pyg / ours:.1f}x the paper preset)",
        "Sparse GCN of the same width, an epoch": f"{sparse * 1e3:.1f} ms (1 / {ours / sparse:.1f})",
    }


def dense_rows(graph: Graph, device: torch.device) -> dict[str, str]:
    paper = GSNN(preset="paper", epochs=30, device=str(device)).fit(graph, calibrate=False)
    ours, dense = best_of_rounds(paper_epoch(graph, device), timer(dense_gsnn(graph, paper)), rounds=3)
    return {"Dense GSNN, an epoch": f"{dense * 1e3:.0f} ms ({dense / ours:.0f}x the paper preset)"}


def fit_rows(graph: Graph, device: torch.device) -> dict[str, str]:
    default = GSNN(device=str(device))
    whole, pyg = best_of_rounds(
        timer(lambda: default.fit(graph).predict_proba(graph)), timer(pyg_gcn(graph, device), 5), rounds=3
    )
    rows = {"Default, a whole fit with its prediction": f"{whole:.2f} s ({whole / pyg:.0f} PyG epochs)"}
    paper = GSNN(preset="paper", epochs=30, device=str(device)).fit(graph, calibrate=False)
    for label, gsnn in (("paper preset", paper), ("default", default)):
        predictive, by_hand = best_of_rounds(*map(timer, eq_11_ways(gsnn, graph)))
        rows[f"Eq. 11, {label}"] = f"{predictive * 1e3:.0f} ms ({predictive / by_hand:.2f}x a hand loop)"
    return rows


def profile_rows(graph: Graph, device: torch.device) -> dict[str, str]:
    """Only for the CPU; ``experiments.check_cuda`` profiles a GPU."""
    parts = where_an_epoch_goes(graph) if device.type == "cpu" else {}
    return {f"Of a paper-preset epoch: {kind}": f"{parts[kind]:.0%}" for kind in sorted(parts)}


def whole_commands(device: torch.device) -> list[str]:
    """Each in a fresh process, on a store that already exists."""
    fit = [sys.executable, "-m", "pyro_gsnn.fit", "--device", str(device), "--dataset"]
    with tempfile.TemporaryDirectory() as folder:
        bare, outside = best_of_rounds(
            lambda: measure([sys.executable, "-c", _BARE_SCRIPT], folder).seconds,
            lambda: (
                measure([*fit, "cora"], folder).seconds
                - json.loads(Path(folder, "out/metrics.json").read_text())["fit_seconds"]
            ),
            rounds=4,
        )
        peaks = [
            measure([*fit, "pubmed", "--preset", preset, "--epochs", "30"], folder).peak_bytes
            for preset in ("paper", "default")
        ]
        helping = min(measure([*fit[:3], "--help"], folder).seconds for _ in range(3))
    return [
        f"The command on Cora, outside the fit: {outside:.1f} s; a bare script: {bare:.1f} s.",
        f"Peak memory on Pubmed: {peaks[0] / 1e9:.2f} GB (paper), {peaks[1] / 1e9:.2f} GB (default).",
        f"--help: {helping:.2f} s.",
    ]


def command_in_epochs(device: torch.device) -> list[str]:
    """The default with its verdict, report and MLflow run, against PyG's GCN on the same graph."""
    fit = [sys.executable, "-m", "pyro_gsnn.fit", "--device", str(device), "--dataset", "pubmed"]
    with tempfile.TemporaryDirectory() as folder:
        command, pyg = best_of_rounds(
            lambda: measure([*fit, "--label-rate", "0.1"], folder).seconds,
            timer(pyg_gcn(load_dataset("pubmed"), device), 5),
            rounds=3,
        )
    return [
        f"The command on Pubmed with 10% of the labels: {command:.1f} s ({command / pyg:.0f} PyG epochs)."
    ]


# In the order of a run. The commands go first, while this process is still small.
_LINES = {"overhead": whole_commands, "command": command_in_epochs}
_ROWS = {"epoch": epoch_rows, "dense": dense_rows, "fit": fit_rows, "profile": profile_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=[*_LINES, *_ROWS], default=[*_LINES, *_ROWS])
    parser.add_argument("--graphs", nargs="+", default=["cora", "pubmed"], help="Of the table's columns.")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    keep_freed_memory()
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    for name, lines in _LINES.items():
        if name in arguments.only:
            print(*lines(device), "", sep="\n", flush=True)
    if sections := [rows for name, rows in _ROWS.items() if name in arguments.only]:
        graphs = [load_dataset(name) for name in arguments.graphs]
        print(f"| | {' | '.join(map(str.capitalize, arguments.graphs))} |\n|{'---|' * (1 + len(graphs))}")
        for rows in sections:
            columns = [rows(graph, device) for graph in graphs]
            for row in columns[0]:
                print(f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
