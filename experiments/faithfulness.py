"""How faithful the reasons of ``explain`` and of the report are, and how long they take.

python -m experiments.faithfulness planted
python -m experiments.faithfulness removal --dataset cora
python -m experiments.faithfulness seconds --dataset pubmed
python -m experiments.faithfulness page --dataset cora
python -m experiments.faithfulness result --result out/shop
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn import explain, load_dataset, make_model
from pyro_gsnn.commands.recall import recall_for_model
from pyro_gsnn.commands.saved_model import add_loading_flags, load_named_model
from pyro_gsnn.commands.source import add_source_flags, read_source
from pyro_gsnn.evaluation.tasks import task_of
from pyro_gsnn.explanation.estimates.of_graph import GraphEstimator
from pyro_gsnn.explanation.explainer import Explainer
from pyro_gsnn.explanation.question import Questions
from pyro_gsnn.explanation.reasons import Explanation, Reason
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


def estimated(model: Any, graph: Graph, most: int = 6) -> list[list[Reason]]:
    """The reasons of every node, as the report makes them."""
    task, answers, rows = task_of(model), model.predict_distribution(graph), np.arange(graph.num_nodes)
    estimator = GraphEstimator(Explainer(model, task, graph), answers)
    return estimator.reasons(rows, Questions.of(task, answers), most).by_node(len(rows))


def agreement(shown: list[list[str]], found: list[Explanation]) -> dict[str, float]:
    """The share of the nodes at which the first reason of ``explain`` is among the first that are shown."""
    pairs = [(ours, str(each.reasons[0])) for ours, each in zip(shown, found, strict=True) if each.reasons]
    return {
        f"explain's first among the first {most}": float(
            np.mean([first in ours[:most] for ours, first in pairs])
        )
        for most in (1, 3, 6)
    }


def page_figures(model: Any, graph: Graph, count: int) -> dict[str, float]:
    """How the report's reasons agree with those of ``explain``, and what removing them does."""
    started = time.process_time()
    reasons = estimated(model, graph)
    figures = {"CPU seconds for all nodes": time.process_time() - started}
    rows = np.random.default_rng(0).choice(graph.known_split.test, count, replace=False)
    figures |= agreement([list(map(str, reasons[row])) for row in rows], explain(model, graph, rows))
    return figures | removal_drops(model, graph, count, reasons)


def _model_and_graph(result: Path) -> tuple[Any, Graph]:
    """As ``pyro-gsnn explain OUT`` reads them."""
    parser = argparse.ArgumentParser()
    add_loading_flags(parser)
    add_source_flags(parser, split=False)
    arguments = parser.parse_args([], argparse.Namespace(result=str(result), model=None))
    recall_for_model(arguments, later=False)
    model = load_named_model(arguments)
    return model, read_source(arguments, model.encoding_).graph


def result_figures(result: Path, count: int) -> dict[str, float]:
    """How the reasons in a result's own report.html agree with ``explain``, at unlabelled nodes."""
    model, graph = _model_and_graph(result)
    page = (result / "report.html").read_text(encoding="utf-8")
    data = json.loads(page.split('id="data">')[1].split("</script>")[0])
    unlabelled = [at for at in range(data["listed"]) if data["columns"]["given"]["values"][at] is None]
    places = np.random.default_rng(0).permutation(unlabelled)[:count]
    texts, pairs = data["reasons"]["texts"], data["reasons"]["nodes"]
    # With times, an id ends in its date, and the unlabelled examples are the latest.
    nodes = [data["ids"][at].rsplit(" @ ")[0] if graph.timeline else data["ids"][at] for at in places]
    found = explain(model, graph, nodes)
    figures = agreement([[texts[text] for text in pairs[at][::2]] for at in places], found)
    if not graph.timeline:
        started = time.process_time()
        estimated(model, graph)
        figures["CPU seconds for all nodes"] = time.process_time() - started
    return figures


def removal_drops(
    model: Any, graph: Graph, count: int, of_all: list[list[Reason]] | None = None
) -> dict[str, float]:
    """The mean fall in confidence on removing a node's best three words and links, or three others.

    The best are those of ``explain``, unless the reasons ``of_all`` nodes are given.
    """
    rng, drops, claims = np.random.default_rng(0), [], []
    rows = rng.choice(graph.known_split.test, count, replace=False)
    for row, found in zip(rows, explain(model, graph, rows), strict=True):
        reasons = found.reasons if of_all is None else of_all[row]
        best = [reason for reason in reasons if reason.effect > 0 and _is_own(reason)][:_REMOVED]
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
    parser.add_argument("study", choices=("planted", "removal", "seconds", "page", "result"))
    parser.add_argument("--result", type=Path, default="out", help="The folder of a fit.")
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
    elif arguments.study == "result":
        figures = result_figures(arguments.result, arguments.nodes)
    else:
        graph = load_dataset(arguments.dataset)
        study = {"removal": removal_drops, "seconds": cpu_seconds, "page": page_figures}[arguments.study]
        started = time.process_time()
        model = make_model(arguments.model).fit(graph)
        figures = {"CPU seconds of the fit": time.process_time() - started}
        figures |= study(model, graph, arguments.nodes)
    for name, value in figures.items():
        print(f"{name:<36}{value:.3f}")


if __name__ == "__main__":
    main()
