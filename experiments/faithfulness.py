"""How faithful the reasons of ``explain`` are, and how long they take.

python -m experiments.faithfulness planted
python -m experiments.faithfulness removal --dataset cora
python -m experiments.faithfulness seconds --dataset pubmed
"""

import argparse
import time
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn import explain, load_dataset, make_model
from pyro_gsnn.explanation.reasons import Reason
from pyro_gsnn.graph import Block, Graph, Split

DECIDERS = ("column", "word", "neighbour")
_REMOVED = 3


def planted(decider: str, nodes: int = 600, seed: int = 0) -> tuple[Graph, list[str]]:
    """A graph in which one input decides each node's class, and that input's name for each node.

    Every graph has random links, 8 numbers and 60 words. The first half of the nodes is labelled.
    """
    rng, half = np.random.default_rng(seed), nodes // 2
    numbers, words = rng.standard_normal((nodes, 8)), rng.random((nodes, 60)) < 0.1
    ends, labels = rng.integers(nodes, size=(2, 2 * nodes)), rng.integers(3, size=nodes)
    if decider == "column":
        numbers[:, 5] += np.sign(numbers[:, 5]) / 2
        labels, truth = (numbers[:, 5] > 0).astype(int), ["x5"] * nodes
    elif decider == "word":
        words[:, :3] = labels[:, None] == np.arange(3)
        truth = [f"w{label}" for label in labels]
    else:  # Each node follows one of 30 labelled leaders, and has random links to other followers.
        leaders = np.append(np.arange(30), rng.integers(30, size=nodes - 30))
        ends = np.hstack([ends[:, (ends >= 30).all(axis=0)][:, :nodes], [np.arange(nodes), leaders]])
        labels, truth = leaders % 3, list(map(str, leaders))
    blocks = [
        Block("numbers", "numbers", 0, 8, tuple(f"x{at}" for at in range(8))),
        Block("text", "text", 8, 68, tuple(f"w{at}" for at in range(60))),
    ]
    split = Split(np.arange(half), test=np.arange(half, nodes))
    features = sp.csr_array(np.hstack([numbers, words]))
    return Graph.from_edges(
        ends[0], ends[1], nodes, features=features, blocks=blocks, labels=labels, split=split
    ), truth


def first_reason_is_right(model: Any, graph: Graph, truth: list[str], decider: str, count: int) -> float:
    rows = graph.known_split.test[:count]
    firsts = [found.reasons[:1] for found in explain(model, graph, rows)]
    return float(
        np.mean(
            [
                [(r.kind, r.name) for r in first] == [(decider, truth[row])]
                for row, first in zip(rows, firsts, strict=True)
            ]
        )
    )


def without(graph: Graph, node: int, reasons: list[Reason]) -> Graph:
    """The whole graph without some of a node's words and links. It shares no code with ``explain``."""
    features, links = sp.csr_array(graph.features, copy=True), graph.adjacency.copy()
    for reason in reasons:
        if reason.kind == "neighbour":
            links[node, int(reason.name)] = links[int(reason.name), node] = 0
        else:
            features[node, int(reason.name)] = 0
    return graph.replace(features=features, adjacency=links)


def _is_own(reason: Reason) -> bool:
    return reason.kind in ("neighbour", "column") and not reason.via and reason.value != "absent"


def removal_drops(model: Any, graph: Graph, count: int) -> dict[str, float]:
    """The mean fall in confidence on removing a node's best three words and links, or three others."""
    rng, drops, claims = np.random.default_rng(0), [], []
    rows = rng.choice(graph.known_split.test, count, replace=False)
    for row, found in zip(rows, explain(model, graph, rows), strict=True):
        best = [reason for reason in found.reasons if reason.effect > 0 and _is_own(reason)][:_REMOVED]
        inputs = {
            "neighbour": graph.adjacency[[row]].indices,
            "column": sp.csr_array(graph.features)[[row]].indices,
        }
        every = [Reason(kind, str(name)) for kind, names in inputs.items() for name in names]  # type: ignore[arg-type]
        shuffled = [every[at] for at in rng.permutation(len(every))]
        alike = [
            reason
            for kind in inputs
            for reason in [r for r in shuffled if r.kind == kind][: sum(r.kind == kind for r in best)]
        ]
        position, confidence = graph.class_names.index(str(found.label)), found.confidence or 0
        choices = best, shuffled[:_REMOVED], alike, best[:1]
        drops.append(
            [confidence - model.predict_proba(without(graph, row, each))[row, position] for each in choices]
        )
        claims.append(best[0].effect if best else 0)
    top, random, same_kinds, first = np.transpose(drops)
    return {
        "top three": top.mean(),
        "three at random": random.mean(),
        "three at random, of the same kinds": same_kinds.mean(),
        "first reason, as stated": float(np.mean(claims)),
        "first reason, on the whole graph": first.mean(),
        "mean difference of those two": abs(first - claims).mean(),
    }


def cpu_seconds(model: Any, graph: Graph, count: int) -> dict[str, float]:
    rows, seconds = graph.known_split.test[:count], []
    for nodes in (rows[:1], rows[1:2], rows):
        started = time.process_time()
        explain(model, graph, nodes)
        seconds.append((time.process_time() - started) / len(nodes))
    return dict(
        zip(("first call, one node", "second call, one node", f"each of {count}"), seconds, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=("planted", "removal", "seconds"))
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--model", default="gsnn")
    parser.add_argument("--nodes", type=int, default=40)
    arguments = parser.parse_args()
    figures = {}
    if arguments.study == "planted":
        for decider in DECIDERS:
            graph, truth = planted(decider)
            model = make_model(arguments.model).fit(graph)
            figures[f"{decider}: accuracy"] = (model.predict(graph) == graph.labels)[
                graph.known_split.test
            ].mean()
            figures[f"{decider}: first"] = first_reason_is_right(
                model, graph, truth, decider, arguments.nodes
            )
    else:
        graph = load_dataset(arguments.dataset)
        study = removal_drops if arguments.study == "removal" else cpu_seconds
        figures = study(make_model(arguments.model).fit(graph), graph, arguments.nodes)
    for name, value in figures.items():
        print(f"{name:<36}{value:.3f}")


if __name__ == "__main__":
    main()
