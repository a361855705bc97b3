"""What the verdict says of labels that are pure noise, on graphs whose shapes invite a leak.

python -m experiments.noise [--seeds 20] [--table noise.csv]     Repeat the command to resume.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from experiments.grid import HOME
from pyro_gsnn import GSNN, Graph, Split, load_dataset
from pyro_gsnn.core.files import write_text
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.verdict import Verdict
from pyro_gsnn.graph import Kind, Relation
from pyro_gsnn.job.assess import assess
from pyro_gsnn.job.inputs import as_loaded

NODES, LABELS = 600, 400
FIRST_SEED = 300  # lower ones were used in development
Shape = Callable[[np.random.Generator], Graph]


def _membership(groups: np.ndarray) -> sp.csr_array:
    return sp.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))


def _features(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(NODES, 4))


def cliques(rng: np.random.Generator, size: int, features: bool = True) -> Graph:
    """Households."""
    homes = _membership(np.arange(NODES) // size)
    return Graph(homes @ homes.T, _features(rng) if features else None)


def stars(rng: np.random.Generator) -> Graph:
    """Each with four leaves."""
    nodes = np.arange(NODES)
    return Graph.from_edges(nodes, nodes // 5 * 5, NODES, features=_features(rng))


def shared_values(rng: np.random.Generator, features_of_others: bool) -> Graph:
    """Each node has a device and a card, which about four others share: link columns, or linked tables."""
    size, kinds, relations = NODES // 5, [], []
    for name in ("device", "card"):
        kinds.append(Kind(name, size, rng.normal(size=(size, 3)) if features_of_others else None))
        relations.append(Relation(name, _membership(rng.permutation(NODES) % size), "node", name))
    return Graph(features=_features(rng), relations=relations, num_nodes=NODES, other_kinds=kinds)


def duplicates(rng: np.random.Generator) -> Graph:
    """Each node of a random graph three times, with the same features and neighbours."""
    originals, copies = NODES // 3, _membership(np.arange(NODES) // 3)
    edges = sp.random_array((originals, originals), density=2 / originals, random_state=rng).sign()
    return Graph(copies @ edges @ copies.T, copies @ rng.normal(size=(originals, 4)))


def real(rng: np.random.Generator, name: str) -> Graph:
    return load_dataset(name).replace(split=None, labels=None)


GENERATED: dict[str, Shape] = {
    "pairs": partial(cliques, size=2),
    "cliques of 4": partial(cliques, size=4),
    "cliques of 5, no features": partial(cliques, size=5, features=False),
    "cliques of 20": partial(cliques, size=20),
    "stars": stars,
    "link columns": partial(shared_values, features_of_others=False),
    "linked tables": partial(shared_values, features_of_others=True),
    "duplicated nodes": duplicates,
}
SHAPES = GENERATED | {f"{name}, random labels": partial(real, name=name) for name in ("cora", "citeseer")}


def with_coin_flips(shape: Shape, seed: int) -> Graph:
    """A graph of that shape, with a fair coin's label on some of its nodes."""
    rng = np.random.default_rng(seed)
    graph = shape(rng)
    labels, train = np.full(graph.num_nodes, -1), rng.choice(graph.num_nodes, LABELS, replace=False)
    labels[train] = rng.integers(2, size=LABELS)
    return graph.replace(labels=labels, classes=("heads", "tails"), split=Split(train))


def verdict_of(classifier: Classifier[Any], graph: Graph, positive: str | None = None) -> Verdict | None:
    """The one that the fit command would print; none if the edges look poisoned."""
    with warnings.catch_warnings(action="ignore"):
        classifier.fit(graph, positive=positive)
    return assess(classifier, as_loaded(graph), RunOptions(positive=positive), None, None).verdict


def _row(shape: str, seed: int) -> dict[str, Any]:
    coins = seed * len(SHAPES) + list(SHAPES).index(shape)  # so that no two fits share their labels
    if (verdict := verdict_of(GSNN(seed=seed), with_coin_flips(SHAPES[shape], coins))) is None:
        return {"shape": shape, "seed": seed, "estimate": np.nan, "clearly_better": False}
    estimate, claims = 100 * verdict.model.scores["accuracy"], "clearly better" in verdict.headline
    return {"shape": shape, "seed": seed, "estimate": round(estimate, 2), "clearly_better": claims}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--table", type=Path, default=HOME / "noise.csv")
    arguments = parser.parse_args()
    rows = pd.read_csv(arguments.table).to_dict("records") if arguments.table.exists() else []
    done = {(row["shape"], row["seed"]) for row in rows}
    for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
        for shape in SHAPES:
            if (shape, seed) not in done:
                rows.append(_row(shape, seed))
                write_text(arguments.table, pd.DataFrame(rows).to_csv(index=False))
    table = pd.DataFrame(rows)
    groups = pd.concat([table, table.assign(shape="all")]).groupby("shape", sort=False)
    print(groups.agg({"estimate": ["count", "mean", "std"], "clearly_better": "sum"}).round(1))


if __name__ == "__main__":
    main()
