"""Hashes of node ids, under which a saved model remembers nodes without holding their ids."""

import hashlib

import numpy as np

from pyro_gsnn.graph.graph import Graph


def id_keys(graph: Graph) -> np.ndarray:
    """A 64-bit key for each node's id. The id "7" and row 7 of a graph without ids have the same key."""
    if graph.node_ids is None:
        return np.arange(graph.num_nodes)
    return np.fromiter(map(_key, graph.node_ids), np.int64, graph.num_nodes)


def _key(node: str) -> int:
    if len(node) < 18 and node.isascii() and node.isdigit() and str(int(node)) == node:
        return int(node)
    digest = hashlib.blake2b(node.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
