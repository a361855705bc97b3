"""Finds features that give the label away."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from pyro_gsnn.graph import UNKNOWN, Graph

_MOST_ROWS = 2000
_FEWEST_MISSES = 5  # of always guessing the commonest class; below that, anything can look perfect
_FEWEST_IN_CLASS = 10
_TOLERANCE = 0.03
_MOST_WARNINGS = 3
_FALSE_ALARMS = 0.02


def _columns_that_sort(features: sp.csc_array, labels: np.ndarray) -> Iterator[int]:
    """Columns by whose values the classes line up in runs. The rows are shuffled, so ties don't."""
    shares = np.bincount(labels) / len(labels)
    allowed = np.count_nonzero(shares) - 1 + _TOLERANCE * len(labels) * (1 - (shares**2).sum())
    candidates = np.flatnonzero(np.diff(features.indptr) >= len(labels) / 4)
    # With a label or two a class, some column of noise lines them up too.
    counts = np.unique(labels, return_counts=True)[1]
    log_chance = gammaln(len(counts) + 1) + gammaln(counts + 1).sum() - gammaln(len(labels) + 1)
    if len(candidates) * np.exp(log_chance) > _FALSE_ALARMS:
        return
    for column in candidates:
        values = np.zeros(len(labels))
        stored = slice(*features.indptr[column : column + 2])
        values[features.indices[stored]] = features.data[stored]
        if np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")])) <= allowed:
            yield int(column)


def _columns_that_mark_a_class(features: sp.csc_array, members: sp.csr_array) -> list[int]:
    hits = (members @ (features != 0)).tocoo()
    sizes = members.sum(axis=1)[hits.row]
    exact = (hits.data == sizes) & (np.diff(features.indptr)[hits.col] == sizes)
    return hits.col[exact & (sizes >= _FEWEST_IN_CLASS)].tolist()


def _categories_tell(indicators: sp.csc_array, members: sp.csr_array, misses: int) -> bool:
    """Whether a node's class is that of the other nodes in its category."""
    largest = (members @ (indicators != 0)).max(axis=0).toarray()
    return bool(members.shape[1] - largest[largest > 1].sum() <= _TOLERANCE * misses)


def leak_warnings(graph: Graph, labels: np.ndarray) -> list[str]:
    """Judged on ``labels``, which the caller limits to those that a fit may see."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNKNOWN))[:_MOST_ROWS]
    labels = labels[rows]
    misses = len(rows) - int(np.bincount(labels, minlength=1).max())
    if graph.features is None or misses < _FEWEST_MISSES:
        return []
    features = sp.csc_array(graph.features[rows])
    members = sp.csr_array((np.ones(len(rows)), (labels, np.arange(len(rows)))))
    columns = {*_columns_that_sort(features, labels), *_columns_that_mark_a_class(features, members)}
    blocks = (graph.encoding or {}).get("blocks") or [{"kind": "matrix", "width": graph.num_features}]
    names, start = [], 0
    for block in blocks:
        stop = start + block["width"]
        inside = sorted(column - start for column in columns if start <= column < stop)
        if block["kind"] == "matrix":
            names += [f"Feature {at}" for at in inside]
        elif block["kind"] == "numbers":
            owners = [*range(len(block["columns"])), *block["scaling"].get("flagged", ())]
            names += [f"Column {block['columns'][owners[at]]['name']!r}" for at in inside]
        elif inside or (
            block["kind"] == "category" and _categories_tell(features[:, start:stop], members, misses)
        ):
            names.append(f"Column {block['columns'][0]['name']!r}")
        start = stop
    cure = "leave it out with --ignore-columns" if graph.encoding else "leave it out"
    return [
        f"{name} gives the label away: alone, it picks out a class almost without error. "
        f"If it is made from the label, or isn't known for unlabelled nodes, {cure}."
        for name in list(dict.fromkeys(names))[:_MOST_WARNINGS]
    ]
