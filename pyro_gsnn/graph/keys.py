"""Hashes of node ids, under which a saved model remembers nodes without holding their ids."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

_COPY = "\x1e"  # no id that a user can type holds it
_LAST_BITS = 2**16 - 1  # a table of that size stays in the cache


def copy_ids(ids: Sequence[str], copies: Iterable[int]) -> np.ndarray:
    """Distinct ids for each numbered copy of these nodes, which a model takes for the nodes themselves."""
    return np.array([f"{node}{_COPY}{copy}" for copy in copies for node in ids], dtype=object)


def are_copies(node_ids: np.ndarray | None) -> bool:
    return node_ids is not None and _COPY in node_ids[0]


def copy_numbers(node_ids: np.ndarray | None) -> np.ndarray | None:
    """Which copy each node is in, if the ids are from ``copy_ids``."""
    if node_ids is None or not are_copies(node_ids):
        return None
    return np.array([int(node.rpartition(_COPY)[2]) for node in node_ids])


def id_keys(node_ids: np.ndarray | None, size: int) -> np.ndarray:
    """A 64-bit key for each node's id. The id "7" and row 7 of a graph without ids have the same key."""
    return np.arange(size) if node_ids is None else np.fromiter(map(_key, node_ids), np.int64, size)


def _key(node: str) -> int:
    node = node.partition(_COPY)[0]
    if len(node) < 18 and node.isascii() and node.isdigit() and str(int(node)) == node:
        return int(node)
    digest = hashlib.blake2b(node.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _possibly_among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The places of the keys whose last bits one of the ``others`` has. It spares sorting the rest."""
    if others.size > _LAST_BITS:
        return np.arange(len(keys))
    is_taken = np.zeros(_LAST_BITS + 1, bool)
    is_taken[others & _LAST_BITS] = True
    return np.flatnonzero(is_taken[keys & _LAST_BITS])


def rows_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of ``wanted`` stands in ``keys``; -1 if it doesn't."""
    candidates = _possibly_among(keys, wanted)
    if not len(candidates):
        return np.full(wanted.shape, -1)
    order = candidates[np.argsort(keys[candidates])]
    rows = order[np.searchsorted(keys[order], wanted).clip(max=len(order) - 1)]
    return np.where(keys[rows] == wanted, rows, -1)


def rows_of_pairs(keys: np.ndarray, copies: np.ndarray | None, pairs: np.ndarray) -> np.ndarray:
    """The (2, pairs) keys as rows, where both ends are present; with ``copies``, once in each copy."""
    import pandas as pd  # here, since it would double the time that importing a Graph takes

    if copies is None:
        ends = rows_of(keys, pairs[:, _possibly_among(pairs[0], keys)])
        return ends[:, (ends >= 0).all(axis=0)]
    nodes = pd.DataFrame({"key": keys, "copy": copies, "row": np.arange(len(keys))})
    ends = pd.DataFrame({"key": pairs[0], "other": pairs[1]}).merge(nodes)
    return ends.merge(nodes.rename(columns={"key": "other", "row": "end"}))[["row", "end"]].to_numpy().T
