"""The timed parts. Each runs in a process of its own, on generated graphs."""

import argparse
import cProfile
import io
import pstats
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.profiler import profile, supported_activities

from experiments.benchmark import now, pyg_gcn, timer
from experiments.benchmark_scale import generate
from experiments.check_cuda.findings import record, write
from pyro_gsnn import GSNN, Graph
from pyro_gsnn.core.runtime import keep_freed_memory

_EDGES_A_NODE, _CLASSES, _MOST_LABELS = 10, 10, 2000  # as in benchmark_scale
_WARM_UP = {"epochs": 2, "samples": 2}  # enough to load the libraries and the kernels
_PYG_EPOCHS_TIMED = 9  # after the first, which caches the normalisation; all cost alike
_LINES_OF_A_PROFILE = 60


@dataclass(frozen=True)
class Scale:
    """``large`` and ``small`` are numbers of nodes, and ``presets`` has the options of each."""

    gpu: str
    large: int
    small: tuple[int, ...]
    presets: dict[str, dict[str, Any]]


# Without early stopping, so that both devices do the same work.
FULL = Scale(
    "cuda", 1_000_000, (1000, 3000, 10_000, 30_000), {"default": {}, "paper": {"epochs": 100, "patience": 0}}
)
REHEARSAL = Scale("cpu", 300, (200,), {"default": _WARM_UP, "paper": _WARM_UP})


def _graph(nodes: int) -> Graph:
    return generate(nodes, _EDGES_A_NODE * nodes, _CLASSES, min(nodes // 5, _MOST_LABELS))


def _fit(graph: Graph, device: str, preset: str, options: dict[str, Any]) -> tuple[float, float]:
    """The seconds of a fit with its prediction, and the accuracy on the test nodes."""
    started = now()
    predicted = GSNN(preset=preset, device=device, **options).fit(graph).predict_proba(graph).argmax(1)
    seconds, test = now() - started, graph.known_split.test
    return seconds, float((predicted[test] == graph.labels[test]).mean())


def _warm_up(device: str, preset: str, scale: Scale) -> None:
    _fit(_graph(scale.small[0]), device, preset, _WARM_UP)


def _large(folder: Path, part: str, device: str, scale: Scale) -> Graph:
    _warm_up(device, "default", scale)
    graph = _graph(scale.large)
    record(folder, part, nodes=scale.large, threads=torch.get_num_threads(), started=time.time())
    seconds, accuracy = _fit(graph, device, "default", scale.presets["default"])
    record(folder, part, seconds=seconds, accuracy=accuracy)
    return graph


def large_on_gpu(folder: Path, scale: Scale) -> None:
    graph = _large(folder, "large-gpu", scale.gpu, scale)
    if torch.cuda.is_initialized():
        record(folder, "large-gpu", gpu_gb=torch.cuda.max_memory_allocated() / 1e9)
    epoch = pyg_gcn(graph, torch.device(scale.gpu))
    epoch()
    record(folder, "large-gpu", pyg_epoch=timer(epoch, _PYG_EPOCHS_TIMED)())


def large_on_cpu(folder: Path, scale: Scale) -> None:
    _large(folder, "large-cpu", "cpu", scale)


def small_on_both(folder: Path, scale: Scale) -> None:
    devices, rows = (scale.gpu, "cpu"), []
    for device in dict.fromkeys(devices):
        for preset in scale.presets:
            _warm_up(device, preset, scale)
    for nodes in scale.small:
        for preset, options in scale.presets.items():
            # A graph for each, since a graph keeps what it has worked out.
            rows.append([preset, nodes, *(_fit(_graph(nodes), each, preset, options)[0] for each in devices)])
            record(folder, "small", rows=rows)


def profile_large(folder: Path, scale: Scale) -> None:
    """The host's functions, among them NumPy's and scikit-learn's; and torch's kernels and copies."""
    _warm_up(scale.gpu, "default", scale)
    graph, text = _graph(scale.large), io.StringIO()
    with profile(activities=supported_activities()) as of_kernels, cProfile.Profile() as of_host:
        _fit(graph, scale.gpu, "default", scale.presets["default"])
    statistics = pstats.Stats(of_host, stream=text)
    for order in ("tottime", "cumulative"):
        statistics.sort_stats(order).print_stats(_LINES_OF_A_PROFILE)
    write(folder / "profile-host.txt", text.getvalue())
    order = "self_device_time_total" if torch.cuda.is_initialized() else "self_cpu_time_total"
    table = of_kernels.key_averages().table(sort_by=order, row_limit=_LINES_OF_A_PROFILE)
    write(folder / "profile-kernels.txt", table)


MEASURES = {
    "large-gpu": large_on_gpu,
    "large-cpu": large_on_cpu,
    "small": small_on_both,
    "profile": profile_large,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=MEASURES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    # A fit survives Ctrl-C by training less, and its time would then be false.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    keep_freed_memory()
    MEASURES[arguments.part](arguments.folder, REHEARSAL if arguments.rehearse else FULL)


if __name__ == "__main__":
    main()
