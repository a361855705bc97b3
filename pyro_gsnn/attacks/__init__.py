"""Poisoning attacks on a graph's edges: Graph in, Graph out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from pyro_gsnn.attacks.meta import meta_flips
from pyro_gsnn.attacks.min_max import min_max_flips
from pyro_gsnn.attacks.pairs import FlippableGraph
from pyro_gsnn.attacks.random_flips import random_flips
from pyro_gsnn.attacks.surrogate import Knowledge
from pyro_gsnn.core.options.attack import AttackOptions
from pyro_gsnn.core.runtime import isolated, resolve_device, within_memory
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Graph, Split

__all__ = ["attack"]


def attack(graph: Any, *, on_progress: Callable[[int, int], object] | None = None, **options: Any) -> Graph:
    """A copy of the graph with some pairs flipped: edges added or removed.

    Only training labels are looked at. The result keeps the features and labels, and carries the split that
    it was made for; without a given split, every known label is a training label.

    Args:
        graph: a Graph, or anything that ``as_graph`` takes.
        on_progress: called with the steps done and their total.
        options: the fields of ``AttackOptions``: ``method``, ``budget`` (a share of the edges), ``seed``, ...
    """
    settings = AttackOptions.resolve(**options)
    device = resolve_device(settings.device)
    graph = as_graph(graph)
    if graph.task != "class" or graph.is_linked:
        cause = "a graph of several kinds or relations" if graph.is_linked else f"--task {graph.task}"
        raise InputError(f"The attacks can't serve {cause}. Give one table of edges, and one class a node.")
    if graph.split is None and (known := np.flatnonzero(graph.labels != UNKNOWN)).size:
        graph = graph.replace(split=Split(known))
    budget, total = settings.flips(graph.num_edges), settings.steps(graph.num_edges)
    flippable = FlippableGraph(graph.adjacency)

    def report(done: int) -> None:
        if on_progress:
            on_progress(done, total)

    def chosen_on(device: torch.device) -> np.ndarray:
        choose = min_max_flips if settings.method == "min-max" else meta_flips
        with isolated(settings.seed, device), torch.no_grad():
            return choose(flippable, Knowledge.of(graph, device), budget, settings, report)

    if settings.method == "random" or budget == 0:
        flips = random_flips(graph.num_nodes, budget, settings.seed)
        report(total)
    else:
        on_cpu = partial(chosen_on, torch.device("cpu")) if settings.device == "auto" else None
        cure = "Use --device cpu. A meta attack also needs less with fewer training labels."
        flips = within_memory(partial(chosen_on, device), device, on_cpu, cure)
    name = f"{graph.name}_{settings.method}_{settings.budget:g}"
    return graph.replace(adjacency=flippable.flipped(flips), name=name)
