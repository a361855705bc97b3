"""The data sets that ``--dataset`` names."""

import json
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.options.source import ATTACK_RATES, DATASETS
from pyro_gsnn.data.download import Progress, fetch
from pyro_gsnn.data.npz import read_npz
from pyro_gsnn.data.planetoid import planetoid_files, read_planetoid
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Split, draw_split, hold_out

_DIGIT_NEIGHBOURS = 10  # the usual k of a nearest-neighbour graph


def _with_fixed_split(graph: Graph) -> Graph:
    """A stratified 10/10/80 split that is the same on every call."""
    drawn = draw_split(graph.labels, label_rate=0.2, seed=0)
    train, val = hold_out(graph.labels, drawn.train, 0.5, seed=0)
    return graph.replace(split=Split(train, val, drawn.test))


def _largest_component(path: Path, name: str) -> Graph:
    """Unweighted, with the nodes in their original order, as the attack literature has it."""
    from scipy.sparse.csgraph import connected_components

    graph = read_npz(path)
    _, component = connected_components(graph.adjacency, directed=False)
    largest = graph.subgraph(np.flatnonzero(component == np.bincount(component).argmax()))
    return largest.replace(adjacency=largest.adjacency.sign(), name=name)


def _digits() -> Graph:
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    # Whole-number distances and a stable sort give the same neighbours on every machine, ties included.
    lengths = (pixels**2).sum(axis=1)
    nearest = [
        np.argsort(lengths - 2 * block @ pixels.T, axis=1, kind="stable")[:, : _DIGIT_NEIGHBOURS + 1].copy()
        for block in np.array_split(pixels, 8)
    ]
    sources = np.repeat(np.arange(len(pixels)), _DIGIT_NEIGHBOURS + 1)  # the graph drops each self-match
    return Graph.from_edges(
        sources, np.vstack(nearest).ravel(), len(pixels), features=pixels / 16, labels=labels, name="digits"
    )


def _attack_benchmark(family: str, rate: float, progress: Progress | None) -> Graph:
    """A graph of Jin et al. (2020) with its own split: clean at rate 0, otherwise poisoned."""
    clean_files = planetoid_files(family) if family == "pubmed" else [f"npz/{family}.npz"]
    split_file = f"prognn/splits/{family}_prognn_splits.json"
    poisoned_files = [f"prognn/meta/{family}_meta_adj_{rate:g}.npz"] if rate else []
    folder = fetch([*clean_files, split_file, *poisoned_files], progress)
    if family == "pubmed":
        graph = read_planetoid(folder, family)
    else:
        graph = _largest_component(folder / clean_files[0], f"{family}-lcc")
    rows = json.loads((folder / split_file).read_text())
    graph = graph.replace(split=Split(rows["idx_train"], rows["idx_val"], rows["idx_test"]))
    if not rate:
        return graph
    poisoned = sp.load_npz(folder / poisoned_files[0])
    return graph.replace(adjacency=poisoned, name=f"{graph.name}_published_{rate:g}")


def load_dataset(name: str, *, attack_rate: float | None = None, progress: Progress | None = None) -> Graph:
    """A named graph with its labels and split, downloaded on first use.

    Args:
        name: cora, citeseer, pubmed, cora-lcc, citeseer-lcc, polblogs or digits.
        attack_rate: selects the published poisoned Cora, Citeseer (both largest components) or Pubmed,
            with the split that it comes with. 0 gives the clean graph with that split.
        progress: ``progress(description, total)`` gives a context whose value takes the bytes received.
    """
    key = str(name).strip().lower().replace("_", "-")
    if key not in DATASETS:
        raise InputError(f"--dataset is {name!r}; choose from {', '.join(DATASETS)}.")
    if attack_rate is not None:
        if key in ("polblogs", "digits"):
            raise InputError(f"No poisoned {key} graph is published. Make one with the attack command.")
        if attack_rate not in ATTACK_RATES:
            rates = ", ".join(f"{rate:g}" for rate in ATTACK_RATES)
            raise InputError(f"--attack-rate is {attack_rate!r}; the published rates are {rates}.")
    if attack_rate is not None or key.endswith("-lcc"):
        return _attack_benchmark(key.removesuffix("-lcc"), attack_rate or 0, progress)
    if key == "digits":
        return _with_fixed_split(_digits())
    if key == "polblogs":
        path = "npz/polblogs.npz"
        return _with_fixed_split(_largest_component(fetch([path], progress) / path, key))
    return read_planetoid(fetch(planetoid_files(key), progress), key)
