"""The columns of edges as features of their nodes: each node's count of rows, and their means and sums."""

import itertools
import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.errors import FitWarning
from pyro_gsnn.graph import Block, Events, Features, Graph, Kind, Relation

_MOST_A_KIND = 256  # aggregates are dense, so this bounds their memory at 1 kB a node
_KNEE_QUANTILE = 0.5  # amounts span decades, so those above the median go on a log scale

Reduction = Literal["mean", "count", "sum"]


class Aggregate(NamedTuple):
    """One feature of a node: ``(asinh(value / knee) - centre) / scale``.

    Attributes:
        end: 0 for the rows of the relation that start at the node, and 1 for those that end there.
        column: the feature of those rows, such as "amount" or "channel = web"; empty for their count.
        usual: its mean over the fit's rows, which stands in for a node that has no value.
    """

    name: str
    kind: str
    relation: str
    end: int
    column: str
    reduction: Reduction
    usual: float = 0.0
    knee: float = 1.0
    centre: float = 0.0
    scale: float = 1.0


def _columns(events: Events) -> dict[str, bool]:
    """The name of each feature of the rows, and whether it is a number rather than a category."""
    return {
        name if block.kind == "numbers" else f"{block.name} = {name}": block.kind == "numbers"
        for block in events.blocks
        for name in block.names or ()
    }


def _rows_of(relation: Relation) -> Events:
    """Where a later graph has only the matrix, each of its edges is a row without values."""
    if relation.events is not None:
        return relation.events
    if relation.edges.nnz:
        warnings.warn(
            f"The model was fitted on the columns of the edges {relation.name!r}, which this graph lacks. "
            "Their usual values stand in.",
            FitWarning,
            stacklevel=2,
        )
    pairs = relation.edges.tocoo()
    return Events(pairs.row, pairs.col, relation.edges.shape)


class _Totals:
    """Over the rows of a relation at one end: each node's count, and the sum of each column's values."""

    def __init__(self, events: Events, end: int) -> None:
        incidence = events.incidence[end]
        features = sp.csr_array((len(events), 0)) if events.features is None else events.features
        gaps, values = features.astype(np.float64), features.astype(np.float64)
        gaps.data = np.isnan(gaps.data).astype(np.float64)
        values.data = np.nan_to_num(values.data)
        self.places = {name: at for at, name in enumerate(_columns(events))}
        self.counts = np.diff(incidence.indptr).astype(np.float64)
        self._sums, self._gaps = (incidence @ values).tocsc(), (incidence @ gaps).tocsc()

    def _of(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """(nodes,) the sum of the values, and how many there are."""
        if column not in self.places:
            return np.zeros_like(self.counts), np.zeros_like(self.counts)
        at = [self.places[column]]
        return self._sums[:, at].toarray().ravel(), self.counts - self._gaps[:, at].toarray().ravel()

    def usual(self, column: str) -> float:
        sums, present = self._of(column)
        return float(sums.sum() / max(present.sum(), 1))

    def values(self, aggregate: Aggregate) -> np.ndarray:
        """(nodes,) unscaled. In a sum, a missing value counts as the node's mean."""
        if aggregate.reduction == "count":
            return self.counts
        sums, present = self._of(aggregate.column)
        means = np.divide(sums, present, out=np.full_like(sums, aggregate.usual), where=present > 0)
        return means * self.counts if aggregate.reduction == "sum" else means


def _candidates(relation: Relation, end: int, events: Events) -> Iterator[Aggregate]:
    way = ("outgoing ", "incoming ")[end] if relation.source == relation.target else ""
    rows, place = way + relation.name, ((relation.source, relation.target)[end], relation.name, end)
    yield Aggregate(f"number of {rows}", *place, "", "count")
    for column, is_number in _columns(events).items():
        name = f"mean {column} of {rows}" if is_number else f"share of {rows} with {column}"
        yield Aggregate(name, *place, column, "mean")
    for column, is_number in _columns(events).items():
        if is_number:
            yield Aggregate(f"total {column} of {rows}", *place, column, "sum")


def _fit_kind(kind: str, relations: Sequence[Relation]) -> Iterator[Aggregate]:
    """Those that vary and copy no other, as the two ends of undirected edges would. Large relations first."""
    seen = set()
    for relation in sorted(relations, key=lambda each: -len(each.events or ())):
        for end, name in enumerate((relation.source, relation.target)):
            if name != kind or not relation.events:
                continue
            totals = _Totals(relation.events, end)
            for each in _candidates(relation, end, relation.events):
                each = each._replace(usual=totals.usual(each.column))
                values = totals.values(each)
                rounded = values.astype(np.float32)
                if np.ptp(rounded) == 0 or (mark := hash(rounded.tobytes())) in seen:
                    continue
                seen.add(mark)
                knee = float(np.quantile(abs(values[values != 0]), _KNEE_QUANTILE))
                values = np.arcsinh(values / knee)
                yield each._replace(knee=knee, centre=float(values.mean()), scale=float(values.std()))


def _appended(features: Features | None, more: Features) -> Features:
    if features is None:
        return more
    if sp.issparse(features):
        return sp.hstack([features, sp.csr_array(more)], format="csr")
    return np.hstack([features, more.toarray() if isinstance(more, sp.csr_array) else more])


def with_blocks(kind: Kind, donor: Kind) -> Kind:
    """The kind with the donor's blocks of edge columns after its own features."""
    features, blocks = kind.features, list(kind.blocks)
    for block in donor.blocks:
        if block.kind == "edges" and donor.features is not None:
            start = 0 if features is None else features.shape[1]
            features = _appended(features, donor.features[:, block.start : block.stop])
            blocks.append(replace(block, start=start, stop=features.shape[1]))
    return kind if features is kind.features else replace(kind, features=features, blocks=tuple(blocks))


@dataclass(frozen=True, eq=False)
class EdgeColumnFeatures:
    """The aggregates that a fit chose, with their scaling. They read no label."""

    aggregates: tuple[Aggregate, ...] = ()

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        chosen = (itertools.islice(_fit_kind(k.name, graph.relations), _MOST_A_KIND) for k in graph.kinds)
        return cls(tuple(itertools.chain.from_iterable(chosen)))

    def added_to(self, graph: Graph) -> Graph:
        """The graph with a block of the kind "edges" after each kind's features, in place of its events.

        A graph that has such blocks keeps them, so that a part cut from it keeps the values of the whole.
        """
        if self.aggregates and not any(block.kind == "edges" for k in graph.kinds for block in k.blocks):
            own, *others = (self._with_aggregates(kind, graph) for kind in graph.kinds)
            graph = graph.replace(features=own.features, blocks=own.blocks, other_kinds=tuple(others))
        if any(relation.events is not None for relation in graph.relations):
            graph = graph.replace(relations=[replace(each, events=None) for each in graph.relations])
        return graph

    def _with_aggregates(self, kind: Kind, graph: Graph) -> Kind:
        if not (aggregates := [each for each in self.aggregates if each.kind == kind.name]):
            return kind
        relations, columns = {relation.name: relation for relation in graph.relations}, []
        for (name, end), group in itertools.groupby(aggregates, lambda each: (each.relation, each.end)):
            nothing = Events(np.empty(0, int), np.empty(0, int), (kind.size, kind.size))
            totals = _Totals(_rows_of(relations[name]) if name in relations else nothing, end)
            for each in group:
                scaled = (np.arcsinh(totals.values(each) / each.knee) - each.centre) / each.scale
                columns.append(scaled.astype(np.float32))
        block = Block("edge columns", "edges", 0, len(columns), tuple(each.name for each in aggregates))
        return with_blocks(kind, Kind(kind.name, kind.size, np.column_stack(columns), (block,)))

    def state(self) -> np.ndarray:
        """JSON as bytes, since a model's state is made of arrays."""
        return np.frombuffer(
            json.dumps([each._asdict() for each in self.aggregates]).encode(), np.uint8
        ).copy()

    @classmethod
    def from_state(cls, state: np.ndarray) -> Self:
        return cls(tuple(Aggregate(**each) for each in json.loads(state.tobytes())))
