"""How often the verdict says that labels don't represent the graph, by how they were sampled.

python -m experiments.skewed_labels cora citeseer path/to/graph.npz
"""

import argparse
from collections.abc import Callable

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from pyro_gsnn import Graph, draw_split, load_dataset, make_model, read_npz
from pyro_gsnn.evaluation.representative import selection_signs
from pyro_gsnn.graph.split import picked_evenly
from pyro_gsnn.uncertainty.embedding import embed_nodes

SAMPLES = 20
Sampler = Callable[[int], np.ndarray]


def samplers(graph: Graph) -> dict[str, Sampler]:
    """Each takes a seed and gives the rows to label."""
    edges, nodes, rng = graph.adjacency, graph.num_nodes, np.random.default_rng
    size, known = min(200, nodes // 5), np.flatnonzero(graph.known)
    found = nx.community.louvain_communities(nx.from_scipy_sparse_array(edges), seed=0, resolution=0.5)
    communities = sorted(map(list, found), key=len)[::-1][:5]

    def snowball(seed: int) -> np.ndarray:
        starts = rng(seed).integers(nodes, size=nodes)
        walks = (breadth_first_order(edges, start)[0] for start in starts)
        return next(walk for walk in walks if len(walk) >= size)[:size]

    def hubs(seed: int) -> np.ndarray:
        return np.argsort(-np.diff(edges.indptr) - rng(seed).random(nodes))[: size // 4 + seed * size // 20]

    def community(seed: int) -> np.ndarray:
        members = communities[seed % len(communities)]
        return rng(seed).permutation(members)[: min(size, len(members) // 2) if seed % 2 else size]

    def at_random(count: int) -> Sampler:
        return lambda seed: rng(seed).choice(known, count, replace=False)

    def evenly(count: int) -> Sampler:
        return lambda seed: draw_split(graph.labels, labels_per_class=count, seed=seed).train

    return (
        {"breadth-first": snowball, "highest degrees": hubs, "one community": community}
        | {f"{count} at random": at_random(count) for count in (30, size, nodes // 2, nodes * 9 // 10)}
        | {f"{count} a class": evenly(count) for count in (5, 20, 100)}
    )


def warnings(graph: Graph) -> dict[str, int]:
    """For each way to sample, how many of the samples get the warning."""
    scaler = make_model("mlp", epochs=1).fit(graph)  # only its features are used
    points = embed_nodes(scaler, graph.replace(labels=None), graph.adjacency).points

    def warns(rows: np.ndarray) -> bool:
        rows = np.sort(rows[graph.known[rows]])
        even = picked_evenly(np.unique(graph.labels[rows], return_counts=True)[1])
        return any(
            selection_signs(
                graph.adjacency, points, rows, rows, np.delete(np.arange(len(points)), rows), even
            )
        )

    return {name: sum(warns(draw(seed)) for seed in range(SAMPLES)) for name, draw in samplers(graph).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="Data sets or .npz files.")
    for source in parser.parse_args().sources:
        whole = read_npz(source) if source.endswith(".npz") else load_dataset(source)
        print(source, warnings(whole.replace(split=None)), flush=True)
