"""Requests for new nodes against the whole graph: ``python -m experiments.benchmark_new_nodes``.

The last nodes of each graph are taken out, and come back in requests of ten. Times are CPU times.

A whole pass for each request would take too long. One pass has all their nodes, but these move each other's
answers a little. So the nodes on which it disagrees, and the closest calls, are asked about again in requests
of their own, and there compared with ``exact``. Any other disagreement counts as a miss.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmark_scale import generate
from pyro_gsnn import GSNN, Graph, NewNodePredictor, draw_split, load_dataset
from pyro_gsnn.evaluation.paired import markdown_table

_NODES, _CLASSES, _A_REQUEST = 100_000, 10, 10
_GRAPHS = (1_000_000, 2000), (950_000, 2100), (600_000, 2000), (500_000, 2000)  # edges and labels
_TAKEN_OUT = 1000  # however many are asked about, so that a kept model serves any --requests
_ASKED_AGAIN = 0.06  # of the nodes: all disagreements, and closest calls well past the largest difference


def cpu_timed(action: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = action()
    return time.process_time() - started, result


def request_for(whole: Graph, rows: np.ndarray, old: int) -> dict[str, Any]:
    """These nodes, with their edges to the first ``old``."""
    assert whole.features is not None
    features = whole.features[rows]
    features = features if isinstance(features, np.ndarray) else features.toarray()
    ends = whole.adjacency[rows][:, :old].tocoo()
    return {
        "nodes": [
            {"id": int(row), "features": each.tolist()} for row, each in zip(rows, features, strict=True)
        ],
        "edges": [
            {"source": int(rows[at]), "target": int(end)} for at, end in zip(ends.row, ends.col, strict=True)
        ],
    }


def fitted(graph: Graph, seed: int, models: Path | None) -> GSNN:
    """The default model, which the folder ``models`` may have from an earlier run."""
    folder = models and models / f"{graph.fingerprint()}-{graph.known_split.fingerprint()}-{seed}"
    if folder and folder.exists():
        return GSNN.load(folder, device="cpu")
    model = GSNN(device="cpu", seed=seed).fit(graph)
    if folder:
        model.save(folder)
    return model


def measure(whole: Graph, labels: int, given: argparse.Namespace) -> dict[str, str]:
    old = whole.num_nodes - _TAKEN_OUT
    graph, new = whole.subgraph(np.arange(old)), old + np.arange(given.requests * _A_REQUEST)
    graph = graph.replace(split=draw_split(graph.labels, label_rate=labels / old, seed=given.seed))
    model = fitted(graph, given.seed, given.models)
    predictor = NewNodePredictor(model, graph, reach=given.reach)

    def ask(rows: np.ndarray, exact: bool = False) -> tuple[float, np.ndarray]:
        """The mean time of a request, and the probabilities."""
        requests = [request_for(whole, part, old) for part in rows.reshape(-1, _A_REQUEST)]
        seconds, answers = cpu_timed(lambda: [predictor.predict(**each, exact=exact) for each in requests])
        return seconds / len(requests), np.concatenate([each.filter(regex="^p_") for each in answers])

    first_seconds, _ = ask(new[:_A_REQUEST])
    seconds, near = ask(new)
    grown = predictor.grown(**request_for(whole, new, old))
    whole_seconds, together = cpu_timed(partial(model.predict_proba, grown))
    is_same = near.argmax(axis=1) == together[old:].argmax(axis=1)

    margins = np.diff(np.sort(near)[:, -2:]).ravel()
    again = np.lexsort([margins, is_same])[: math.ceil(_ASKED_AGAIN * given.requests) * _A_REQUEST]
    (_, near_again), (exact_seconds, exact) = ask(new[again]), ask(new[again], exact=True)
    is_same[again] = near_again.argmax(axis=1) == exact.argmax(axis=1)
    differences = abs(near_again - exact).max(axis=1)
    return {
        "Same label": f"{is_same.mean():.1%}",
        "Difference, mean and largest": f"{differences.mean():.4f}, {differences.max():.4f}",
        "Closest call not asked again": f"{np.delete(margins, again).min(initial=1):.3f}",
        "Request": f"{seconds:.2f}",
        "Whole pass": f"{whole_seconds:.1f}",
        "Times faster": f"{whole_seconds / seconds:.0f}",
        "With exact": f"{exact_seconds:.1f}",
        "First request": f"{first_seconds:.1f}",
        "Record, MB": f"{predictor.record.size / 1e6:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, help=f"One graph of {_NODES:,} nodes, in place of the four.")
    parser.add_argument("--dataset", help="In place of the generated graphs.")
    parser.add_argument("--labels", type=int, default=2000, help="With --edges or --dataset.")
    most = _TAKEN_OUT // _A_REQUEST
    parser.add_argument("--requests", type=int, default=40, choices=range(1, most + 1), metavar=f"1..{most}")
    parser.add_argument("--reach", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100, help="Of the split and the fit.")
    parser.add_argument(
        "--models", type=Path, help="A folder that keeps the fits, which are most of the time."
    )
    given = parser.parse_args()
    rows = []
    for edges, labels in [(given.edges, given.labels)] if given.edges or given.dataset else _GRAPHS:
        whole = load_dataset(given.dataset) if given.dataset else generate(_NODES, edges, _CLASSES)
        rows.append({"Graph": given.dataset or f"{edges:,} edges", **measure(whole, labels, given)})
        print(rows[-1], file=sys.stderr)
    print(markdown_table([list(rows[0]), *(list(row.values()) for row in rows)], padded=True))


if __name__ == "__main__":
    main()
