"""From rows of edges to relations: their types, and what is merged or dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import coded, composed, listed, natural_order
from pyro_gsnn.data.tables.labels.class_checks import variant_warnings
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Relation
from pyro_gsnn.graph.limits import check_size

_MOST_TYPES = 1000  # each relation costs memory for every node; knowledge graphs have a few hundred
NO_TYPE = "(no type)"


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """The edges of one table, as rows of two kinds. -1 marks the end of a dropped edge."""

    name: str
    source: str
    target: str
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None


def by_type(rows: EdgeRows, types: Column, prefix: str, reading: Reading) -> Iterator[EdgeRows]:
    """The edges of each type, in the natural order of the types."""
    codes, distinct = coded(composed(types.text))
    names = [name or NO_TYPE for name in distinct.to_pylist()]
    if len(names) > _MOST_TYPES:
        raise InputError(
            f"{types.table.source}, column {types.name!r}, has {len(names):,} types of edge "
            f"({listed(names[:3])}, ...); the limit is {_MOST_TYPES:,}. Check --edge-type-column."
        )
    reading.warnings += variant_warnings(names, "types of edge", "relations")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for code in sorted(range(len(names)), key=lambda at: natural_order(names[at])):
        chosen = groups[code]
        ends = rows.sources[chosen], rows.targets[chosen]
        weights = None if rows.weights is None else rows.weights[chosen]
        yield EdgeRows(prefix + names[code], rows.source, rows.target, *ends, weights)


def _matrix(rows: EdgeRows, shape: tuple[int, int], counts: dict[str, int]) -> sp.csr_array:
    """Adds to ``counts`` what it merges and drops."""
    check_size("edges", len(rows.sources))
    sources, targets, weighted = rows.sources, rows.targets, rows.weights is not None
    within = rows.source == rows.target
    known = (sources >= 0) & (targets >= 0)
    loops = known & (sources == targets) & within
    values = np.ones(len(sources), np.float32) if rows.weights is None else rows.weights
    keep = known & ~loops & (values > 0)
    links = sp.csr_array((values[keep], (sources[keep], targets[keep])), shape=shape)
    pattern = links.astype(bool)
    duplicates = "Merged {} duplicate edge(s)" + (", adding their weights." if weighted else ".")
    mutual = "Where direction is not used, {} pair(s) linked in both directions count once"
    for sentence, count in {
        "Dropped {} self-loop(s).": loops.sum(),
        "Dropped {} edge(s) of weight 0.": (known & ~loops).sum() - keep.sum(),
        duplicates: keep.sum() - links.nnz,
        mutual + (", at the larger weight." if weighted else "."): within
        and pattern.multiply(pattern.T).nnz // 2,
    }.items():
        counts[sentence] = counts.get(sentence, 0) + int(count)
    return links if weighted else pattern.astype(np.float32)


def make_relations(parts: Sequence[EdgeRows], sizes: dict[str, int], reading: Reading) -> list[Relation]:
    """Parts with one name, as when later edges come in two files, make one relation."""
    relations: dict[str, Relation] = {}
    counts: dict[str, int] = {}
    for rows in parts:
        edges = _matrix(rows, (sizes[rows.source], sizes[rows.target]), counts)
        if before := relations.get(rows.name):
            edges = edges.maximum(before.edges)
        relations[rows.name] = Relation(rows.name, edges, rows.source, rows.target)
    reading.notes += [sentence.format(f"{count:,}") for sentence, count in counts.items() if count]
    return list(relations.values())


def as_fitted(
    relations: Sequence[Relation], saved: Sequence[Sequence[str]], sizes: dict[str, int], reading: Reading
) -> list[Relation]:
    """The fit's relations (name, source, target) in the fit's order, whichever have edges this time."""
    found = {relation.name: relation for relation in relations}
    fitted = [
        found.pop(name, Relation(name, sp.csr_array((sizes[source], sizes[target])), source, target))
        for name, source, target in saved
    ]
    if found:
        reading.warnings.append(
            f"The model has no relation {listed(list(found))}, so "
            f"{sum(each.edges.nnz for each in found.values()):,} edge(s) count for nothing. "
            "Fit again to use them."
        )
    if empty := [relation.name for relation in fitted if not relation.edges.nnz]:
        reading.warnings.append(
            f"The model was fitted with edges of {listed(empty)}, but these tables have none."
        )
    return fitted
