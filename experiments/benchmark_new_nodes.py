"""New nodes from their surroundings against a whole pass: ``python -m experiments.benchmark_new_nodes``.

The last nodes of a generated graph are taken out, and come back in requests of ten. Times are CPU times.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmark_scale import generate
from pyro_gsnn import GSNN, Graph, NewNodePredictor, draw_split, load_dataset
from pyro_gsnn.evaluation.paired import markdown_table

_NODES, _CLASSES, _A_REQUEST = 100_000, 10, 10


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


def measure(whole: Graph, labels: int, requests: int, reaches: list[int]) -> list[list[str]]:
    """The whole pass is one for all requests: their nodes are too few to change each other's answers much."""
    old = whole.num_nodes - requests * _A_REQUEST
    graph = whole.subgraph(np.arange(old))
    graph = graph.replace(split=draw_split(graph.labels, label_rate=labels / old))
    model, new = GSNN(device="cpu").fit(graph), np.arange(old, whole.num_nodes)
    grown = NewNodePredictor(model, graph).grown(**request_for(whole, new, old))
    whole_seconds, labelled = cpu_timed(partial(model.predict, grown))
    exact, truth = labelled[old:], model.classes_[whole.labels[old:]]
    rows = [["whole graph", f"{whole_seconds:.3f}", "1", "100.0", f"{100 * np.mean(exact == truth):.1f}"]]
    for reach in reaches:
        predictor = NewNodePredictor(model, graph, reach=reach)
        asked = [
            partial(predictor.predict, **request_for(whole, part, old)) for part in np.split(new, requests)
        ]
        asked[-1]()  # the first request also indexes the graph
        seconds, answers = zip(*map(cpu_timed, asked), strict=True)
        near, mean = np.concatenate([answer["label"] for answer in answers]), np.mean(seconds)
        shares = (f"{100 * np.mean(near == other):.1f}" for other in (exact, truth))
        rows.append([f"reach {reach}", f"{mean:.3f}", f"{whole_seconds / mean:.0f}", *shares])
    return [["The model sees", "CPU s", "Times faster", "Same label %", "Accuracy %"], *rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000, help=f"Among {_NODES:,} nodes.")
    parser.add_argument("--dataset", help="In place of the generated graph.")
    parser.add_argument("--labels", type=int, default=2000)
    parser.add_argument("--requests", type=int, default=50)
    parser.add_argument("--reach", type=int, nargs="+", default=[400])
    given = parser.parse_args()
    whole = load_dataset(given.dataset) if given.dataset else generate(_NODES, given.edges, _CLASSES)
    print(markdown_table(measure(whole, given.labels, given.requests, given.reach), padded=True))


if __name__ == "__main__":
    main()
