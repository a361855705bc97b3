"""Hashes of node ids, under which a saved model remembers nodes without holding their ids."""

import hashlib

import numpy as np


def id_keys(node_ids: np.ndarray | None, size: int) -> np.ndarray:
    """A 64-bit key for each node's id. The id "7" and row 7 of a graph without ids have the same key."""
    return np.arange(size) if node_ids is None else np.fromiter(map(_key, node_ids), np.int64, size)


def _key(node: str) -> int:
    if len(node) < 18 and node.isascii() and node.isdigit() and str(int(node)) == node:
        return int(node)
    digest = hashlib.blake2b(node.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def rows_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of ``wanted`` stands in ``keys``; -1 if it doesn't."""
    if not len(keys):
        return np.full(wanted.shape, -1)
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, -1)
