"""One graph with 30 classes and with 300: ``python -m experiments.benchmark_classes``."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from experiments.benchmark_scale import generate
from experiments.processes import Cost, measure
from pyro_gsnn import write_npz

_NODES, _EDGES, _LABELS = 20_000, 200_000, 3000
_FEW, _MANY = 30, 300
_SIGNAL = 0.2  # twice that of benchmark_scale, since a class has a twentieth of the labels


def main() -> None:
    """The 30 classes are unions of the 300, so edges, features and labelled nodes are the same."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    fine, costs = generate(_NODES, _EDGES, _MANY, _LABELS, _SIGNAL), dict[int, Cost]()
    with tempfile.TemporaryDirectory() as folder:
        for classes in (_FEW, _MANY):
            write_npz(fine.replace(labels=fine.labels % classes, classes=None), Path(folder, "graph.npz"))
            command = [sys.executable, "-m", "pyro_gsnn.fit", "--graph", "graph.npz", "--no-tracking"]
            seconds, peak = costs[classes] = measure(command, folder)
            accuracy = json.loads(Path(folder, "out/metrics.json").read_text())["test_accuracy"]
            print(f"{classes} classes: {seconds:.0f} s, {peak / 1e9:.2f} GB, accuracy {accuracy:.1%}")
    time, memory = (many / few for few, many in zip(costs[_FEW], costs[_MANY], strict=True))
    print(f"Ten times the classes take {time:.1f}x the time and {memory:.1f}x the memory.")


if __name__ == "__main__":
    main()
