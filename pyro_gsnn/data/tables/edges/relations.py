"""From rows of edges to relations: their types, and what is merged or dropped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import coded, composed, listed, natural_order
from pyro_gsnn.data.tables.edges.features import TIME_ADVICE
from pyro_gsnn.data.tables.labels.class_checks import variant_warnings
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Events, Relation
from pyro_gsnn.graph.events import NO_NODE

_MOST_TYPES = 1000  # each relation costs memory for every node; knowledge graphs have a few hundred
_MANY_REPEATS, _FEWEST_REPEATS = 0.1, 10  # of the rows, and in all; fewer are likelier to be slips
NO_TYPE = "(no type)"


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """The rows of one table or type of edge, from the kind ``source`` to ``target``."""

    name: str
    source: str
    target: str
    events: Events


def by_type(types: Column, reading: Reading) -> Iterator[tuple[str, np.ndarray]]:
    """Each type of edge with its rows, in the natural order of the types."""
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
        yield names[code], groups[code]


def _merges(events: Events, relation: Relation) -> dict[str, int]:
    """How many rows were merged or dropped, by the sentence that says so."""
    weighted, within = events.weight is not None, relation.source == relation.target
    whole = (events.source != NO_NODE) & (events.target != NO_NODE)
    loops = whole & (events.source == events.target) & within
    weightless = whole & ~loops & (events.weight is not None and events.weight == 0)
    pattern = relation.edges.astype(bool)
    duplicates = "Merged {} duplicate edge(s)" + (", adding their weights." if weighted else ".")
    mutual = "Where direction is not used, {} pair(s) linked in both directions count once"
    mutual += ", at the larger weight." if weighted else "."
    return {
        "Dropped {} self-loop(s).": int(loops.sum()),
        "Dropped {} edge(s) of weight 0.": int(weightless.sum()),
        duplicates: int((whole & ~loops & ~weightless).sum()) - pattern.nnz,
        mutual: pattern.multiply(pattern.T).nnz // 2 if within else 0,
    }


def _note_repeats(events: Events, relation: Relation, repeats: int, reading: Reading) -> None:
    """Many rows for one pair are a history, of which one edge keeps little."""
    if repeats >= max(_FEWEST_REPEATS, _MANY_REPEATS * len(events)):
        advice = TIME_ADVICE.format(flag="--time-column")
        reading.notes.append(
            f"{repeats:,} of the {len(events):,} rows of {relation.name!r} repeat a pair of nodes, as events "
            f"do, and their order is not used. {advice}"
        )


def make_relations(parts: Sequence[EdgeRows], sizes: dict[str, int], reading: Reading) -> list[Relation]:
    """Parts with one name, as when later edges come in two files, make one relation.

    Args:
        sizes: the number of nodes of each kind, once all tables have named theirs.
    """
    by_name: dict[str, list[EdgeRows]] = {}
    for rows in parts:
        by_name.setdefault(rows.name, []).append(rows)
    relations, counts = [], Counter[str]()
    for first, *others in by_name.values():
        events = replace(first.events, shape=(sizes[first.source], sizes[first.target]))
        events = events.followed_by([each.events for each in others])
        relations.append(Relation.from_events(first.name, events, first.source, first.target))
        merges = _merges(events, relations[-1])
        counts.update(merges)
        repeats = next(count for sentence, count in merges.items() if sentence.startswith("Merged"))
        _note_repeats(events, relations[-1], repeats, reading)
    reading.notes += [sentence.format(f"{count:,}") for sentence, count in counts.items() if count]
    return relations


def undirected(relation: Relation) -> Relation:
    """Within a kind, the relation with every edge in both directions."""
    if relation.source != relation.target:
        return relation
    events = None if relation.events is None else relation.events.both_ways()
    return replace(relation, edges=relation.symmetric, events=events)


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
