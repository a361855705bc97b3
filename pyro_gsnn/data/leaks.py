"""Finds features that give the label away."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from pyro_gsnn.graph import Block, Graph
from pyro_gsnn.graph.normalise import unit_sum_rows

_MOST_ROWS = 2000  # a leak shows in a sample, which bounds the cost
_FEWEST_MISSES = 5  # of always guessing the commonest class; below that, anything can look perfect
_FEWEST_IN_CLASS = 10  # a smaller class matches some feature by chance
_TOLERANCE = 0.03  # a leaking column may disagree with a few mistyped labels
_MOST_WARNINGS = 3  # more would bury the other warnings
_FALSE_ALARMS = 0.02  # the most that chance alone may be expected to give, over all columns
# A column that errs on one node in 20 often lines up a few dozen labels without error. So with fewer misses
# to avoid than this, the classes must also lie far apart: within them is at most this share of its variance.
_MISSES_THAT_CONVINCE = 60
_MOST_VARIANCE_WITHIN = 0.05  # a column that explains 95% of a number is likely its copy


def _columns_that_sort(features: sp.csc_array, labels: np.ndarray, misses: int) -> Iterator[int]:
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
        if np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")])) > allowed:
            continue
        means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
        within = np.var(values - means[labels])
        if misses >= _MISSES_THAT_CONVINCE or within <= _MOST_VARIANCE_WITHIN * values.var():
            yield int(column)


def _columns_that_mark_a_class(features: sp.csc_array, members: sp.csr_array) -> list[int]:
    hits = (members @ (features != 0)).tocoo()
    sizes = members.sum(axis=1)[hits.row]
    exact = (hits.data == sizes) & (np.diff(features.indptr)[hits.col] == sizes)
    return hits.col[exact & (sizes >= _FEWEST_IN_CLASS)].tolist()


def _categories_tell(indicators: sp.csc_array, members: sp.csr_array, misses: int) -> bool:
    """Whether a node's class is that of the other nodes in its category."""
    if (indicators != 0).sum(axis=1).max() > 1:  # tags, of which a node has several
        return False
    largest = (members @ (indicators != 0)).max(axis=0).toarray()
    return bool(members.shape[1] - largest[largest > 1].sum() <= _TOLERANCE * misses)


def _title(block: Block, at: int) -> str:
    if block.names is None:
        return f"Feature {at}"
    whole_columns = block.kind == "numbers" or block.name.startswith(f"{block.names[0]} ... ")
    return f"Column {block.names[at].removesuffix(' is missing') if whole_columns else block.name!r}"


def _features_at(graph: Graph, rows: np.ndarray) -> Iterator[tuple[sp.csc_array, Sequence[Block]]]:
    """The nodes' own features, and the means of the columns of their edges."""
    if graph.features is not None:
        yield sp.csc_array(graph.features[rows]), graph.blocks
    for relation in graph.relations:
        if (events := relation.events) is None or events.features is None:
            continue
        named = [replace(b, kind="numbers", names=(b.name,) * (b.stop - b.start)) for b in events.blocks]
        for kind, incidence in zip((relation.source, relation.target), events.incidence, strict=True):
            if kind == graph.kind:
                means = sp.csc_array(unit_sum_rows(incidence[rows]) @ events.features)
                means.data = np.nan_to_num(means.data)
                yield means, named


def _telling(
    features: sp.csc_array, blocks: Sequence[Block], labels: np.ndarray, misses: int
) -> Iterator[str]:
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    columns = {*_columns_that_sort(features, labels, misses), *_columns_that_mark_a_class(features, members)}
    for block in blocks:
        yield from (
            _title(block, at - block.start) for at in sorted(columns) if block.start <= at < block.stop
        )
        if block.kind == "categories" and _categories_tell(
            features[:, block.start : block.stop], members, misses
        ):
            yield f"Column {block.name!r}"


def leak_warnings(graph: Graph) -> list[str]:
    """By all the graph's classes, so the caller leaves it only the labels that a fit may see."""
    if graph.task != "class":
        return []
    rows = np.random.default_rng(0).permutation(np.flatnonzero(graph.known))[:_MOST_ROWS]
    labels = graph.labels[rows]
    if (misses := len(rows) - int(np.bincount(labels, minlength=1).max())) < _FEWEST_MISSES:
        return []
    names = [name for part in _features_at(graph, rows) for name in _telling(*part, labels, misses)]
    return [
        f"{name} gives the label away: alone, it picks out a class almost without error among {len(rows):,} "
        "labels. If it is made from the label, or isn't known for unlabelled nodes, leave it out"
        + (" with --ignore-columns." if name.startswith("Column") else ".")
        for name in list(dict.fromkeys(names))[:_MOST_WARNINGS]
    ]
