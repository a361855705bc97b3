"""The feature plan: the one fitted encoder from a graph to a table with a row for each node to label.

An ``Aggregator`` executes it, in one process or on a cluster.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.columns import ColumnEncoder, Supervision
from pyro_gsnn.features.evidence import MOST_ROWS
from pyro_gsnn.features.hop_filter import HopFilter
from pyro_gsnn.features.meta_path import MetaPath, Of
from pyro_gsnn.features.path_choice import choose_paths
from pyro_gsnn.features.signals import Encoded, Own
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph import Graph, Kind
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.row_sets import distinct
from pyro_gsnn.graph.rows import Rows, as_index
from pyro_gsnn.graph.sparse import SparseMatrix

_WIDTH_AT_A_STEP = 64  # components; half as many further on, and a quarter on a large graph
_MOST_LABEL_COLUMNS = 48  # more classes are projected at random, since each column costs passes
_COMPONENTS_BESIDE_A_NUMBER = 8  # they carry most of what columns explain
_ROWS_A_CHUNK = 16_384  # they then stay in the cache from one member to the next
# Past about this many nodes the diffusion member trains on sampled walks, which miss faint signals.
_DIFFUSED_ABOVE = 50_000


class View(NamedTuple):
    """Columns of the table. ``path`` is their place in the encoder's paths; -1 for a node's own."""

    of: Of
    path: int
    span: slice


@dataclass(frozen=True, eq=False)
class Table:
    """A row for each node to label. The first view is a node's own components.

    Each view's values stay a part of their own, since joining them would double a large graph's memory.
    There the parts along paths are also kept in half precision; ``rows`` and ``chunks`` give float32.
    """

    parts: list[Tensor]
    views: list[View]

    @property
    def width(self) -> int:
        return self.views[-1].span.stop

    @property
    def components(self) -> Tensor:
        """(nodes, up to rank) the principal components of the nodes' own features."""
        return self.parts[0]

    def rows(self, which: Rows) -> Tensor:
        """(rows, width)."""
        index = as_index(which, self.components.device)
        return torch.cat([part[index] for part in self.parts], dim=1)

    def chunks(self, which: Rows = slice(None), columns: np.ndarray | None = None) -> Iterator[Tensor]:
        """The same rows, a few at a time. ``columns``, in rising order, are those of some whole views."""
        index, parts = as_index(which, self.components.device), self.parts
        if columns is not None:
            parts = [part for part, view in zip(parts, self.views, strict=True) if view.span.start in columns]
        for pieces in zip(*(part[index].split(_ROWS_A_CHUNK) for part in parts), strict=True):
            yield torch.cat(pieces, dim=1).float()


@dataclass(frozen=True, eq=False)
class KindEncoder:
    name: str
    width: int
    columns: ColumnEncoder

    def features_in(self, graph: Graph, is_own: bool) -> Kind:
        kind = graph.kinds[0] if is_own else next((k for k in graph.other_kinds if k.name == self.name), None)
        if kind is None or kind.features is None or kind.features.shape[1] != self.width:
            raise InputError(
                f"The model reads {self.width} features of the kind {self.name!r}, which this graph lacks. "
                "Give the fit's tables, with encoding=model.encoding_."
            )
        return kind


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Each node's own columns, and its views along the paths that the labels showed to be of use.

    Attributes:
        kinds: those with features, the one to label first.
        routes: the paths.
        unused: the paths that the labels showed to be of no use, in the user's names.
        direction_helps: the relations whose direction the labels showed to matter.
        has_own_columns: whether the kind to label came with features.
        width: the components that are averaged over one step.
        centre, codes: (outputs,) and (outputs, columns); label features average (target - centre) @ codes.
        rate: the share of the nodes that were training nodes.
        cut: the paths that were left out because there were too many, in the user's names.
    """

    kinds: tuple[KindEncoder, ...]
    routes: tuple[MetaPath, ...]
    unused: list[str]
    direction_helps: list[str]
    has_own_columns: bool
    width: int
    centre: Tensor
    codes: Tensor
    rate: float
    cut: list[str] = field(default_factory=list)

    @classmethod
    def fit(
        cls, aggregator: Aggregator, targets: Tensor, folds: np.ndarray, rank: int, directed: str
    ) -> Self:
        """``targets`` and ``folds`` have an entry for each training node."""
        graph, train, device = aggregator.graph, aggregator.graph.known_split.train, aggregator.device
        sample = torch.randperm(len(train), device="cpu")[:MOST_ROWS].numpy()
        around = partial(_around, aggregator, train[sample])
        labels = Supervision(train[sample], targets[as_index(sample, device)], around)
        kinds = tuple(
            KindEncoder(
                kind.name,
                kind.features.shape[1],
                ColumnEncoder.fit(kind, rank, device, None if at else labels),
            )
            for at, kind in enumerate(graph.kinds)
            if kind.features is not None
        )
        outputs = targets.shape[1]
        codes = torch.linalg.qr(torch.randn(outputs, min(outputs, _MOST_LABEL_COLUMNS), device=device)).Q
        codes = torch.eye(outputs, device=device) if outputs <= _MOST_LABEL_COLUMNS else codes
        width = _WIDTH_AT_A_STEP // (4 if aggregator.is_large else 1)
        every = cls(
            kinds,
            (),
            [],
            [],
            any(block.kind not in ("structure", "edges") for block in graph.blocks),
            width,
            targets.mean(0),
            codes,
            len(train) / aggregator.num_nodes,
        )
        own = every.own(graph)
        components = own[0].components
        training = every.training_labels(graph, targets, folds, components.values)

        def views(meta_path: MetaPath, along: Aggregator) -> dict[Of, Tensor]:
            found = dict(every._without_labels(meta_path, along, own))
            found["labels"] = meta_path.labels(along, training)
            return found

        def with_filter(meta_path: MetaPath) -> MetaPath:
            if not meta_path.far:
                return meta_path
            chosen = HopFilter.fit(aggregator, meta_path.path[0], components, labels, meta_path.hops)
            return replace(meta_path, filter=chosen)

        choice = choose_paths(aggregator, views, components, labels, directed)
        if every.has_own_columns and (graph.num_nodes > _DIFFUSED_ABOVE or not aggregator.has_edges):
            choice = choice._replace(routes=tuple(map(with_filter, choice.routes)))
        return replace(every, **choice._asdict())

    @property
    def columns(self) -> ColumnEncoder:
        """Of the kind to label."""
        return self.kinds[0].columns

    @property
    def mean_hop(self) -> float | None:
        """The mean length of the walks of the diffused components; None if there are none."""
        hops = [each.filter.mean_hop for each in self.routes if each.filter]
        return float(np.mean(hops)) if hops else None

    def embed(self, aggregator: Aggregator) -> Tensor:
        """(nodes, width) label-free points: a node's own components.

        Without the edges the caller can't diffuse those, so it gets the node's surroundings.
        """
        assert aggregator.graph.features is not None
        components = Encoded.of(self.columns, "components", aggregator.graph.features)
        far = next((meta_path for meta_path in self.routes if meta_path.far), None)
        if aggregator.has_edges or far is None:
            return components.values
        if far.filter:
            return far.filter(aggregator, far.path[0], components)
        if self.has_own_columns:
            return components.values / far.hops + far.mean(aggregator, components)
        return self.routes[0].degrees(aggregator)

    def training_labels(
        self, graph: Graph, targets: Tensor, folds: np.ndarray, own: Tensor
    ) -> TrainingLabels:
        """What the label features average, from the training targets and all nodes' ``own`` components.

        With a number they average the training nodes' leading components too. A regression on both then finds
        what the neighbours' own columns leave unexplained, which is what a node shares with them.
        """
        train = graph.known_split.train
        values, centre = targets @ self.codes, self.centre @ self.codes
        if graph.task == "number":
            leading = own[as_index(train, own.device), :_COMPONENTS_BESIDE_A_NUMBER]
            values = torch.cat([values, leading], dim=1)
            centre = pad(centre, (0, values.shape[1] - len(centre)))
        return TrainingLabels(graph.num_nodes, train, values, folds, self.rate, centre)

    def own(self, graph: Graph) -> dict[int, Own]:
        """The components and plain columns of each kind with features, by its place in ``graph.kinds``."""
        names, found = [kind.name for kind in graph.kinds], {}
        for at, encoder in enumerate(self.kinds):
            kind = encoder.features_in(graph, is_own=at == 0)
            assert kind.features is not None
            found[names.index(kind.name)] = Own(
                Encoded.of(encoder.columns, "components", kind.features),
                Encoded.of(encoder.columns, "columns", kind.features),
            )
        return found

    def tables(
        self, aggregator: Aggregator, fits: Sequence[Callable[[Tensor], TrainingLabels]]
    ) -> list[Table]:
        """One for each fit. They share all parts but the label features.

        Args:
            fits: each gives its labels from the nodes' own components. The first has all of them.
        """
        own = self.own(aggregator.graph)
        labels = [labels_of(own[0].components.values) for labels_of in fits]
        parts: list[tuple[Of, int, list[Tensor]]] = []
        # Far paths come last, and take most memory to make, so they are made first.
        for at, meta_path in reversed(list(enumerate(self.routes))):
            of_path = []
            for of, values in self._without_labels(meta_path, aggregator, own):
                of_path.append((of, at, [_as_stored(values, aggregator)] * len(fits)))
                del values  # before the next is made
            by_fit = [_as_stored(each, aggregator) for each in meta_path.labels_of_fits(aggregator, labels)]
            parts = [*of_path, ("labels", at, by_fit), *parts]
        parts = [*((each.name, -1, [each.values] * len(fits)) for each in own[0]), *parts]
        parts = [part for part in parts if part[2][0].shape[1]]
        stops = np.cumsum([0, *(by_fit[0].shape[1] for _, _, by_fit in parts)]).tolist()
        views = [
            View(of, meta_path, slice(stops[at], stops[at + 1]))
            for at, (of, meta_path, _) in enumerate(parts)
        ]
        return [Table([by_fit[fit] for _, _, by_fit in parts], views) for fit in range(len(fits))]

    def _without_labels(
        self, meta_path: MetaPath, aggregator: Aggregator, own: dict[int, Own]
    ) -> Iterator[tuple[Of, Tensor]]:
        if (end := aggregator.end(meta_path.path)) in own:
            components, plain = own[end]
            leading = slice(self.width // len(meta_path.steps))
            if plain.width < components.width:  # else the components only rotate the plain columns
                yield "components", meta_path.mean(aggregator, components, leading)
            if plain.width:
                yield "columns", meta_path.mean(aggregator, plain, leading)
            if meta_path.filter:
                yield "diffused", meta_path.filter(aggregator, meta_path.path[0], components)
        if not meta_path.far:
            yield "degrees", meta_path.degrees(aggregator)
        if meta_path.positions is not None:
            yield "identities", meta_path.identities(aggregator)


def _as_stored(values: Tensor, aggregator: Aggregator) -> Tensor:
    """Three digits are far more than a mean over neighbours is sure of."""
    if not aggregator.is_large:
        return values
    largest = torch.finfo(torch.half).max
    return values.half().clamp_(-largest, largest)


def _around(aggregator: Aggregator, rows: np.ndarray, values: Tensor) -> Tensor:
    """At these rows, the values plus their means over one and two steps of each relation within the kind."""
    index = as_index(rows, aggregator.device)
    total = values[index]
    if not aggregator.has_edges:  # every block of columns would cost a cluster passes of its own
        return total
    for step in (step for step in aggregator.steps_from(0) if step.way == "both"):
        edges = aggregator.edges(step)[rows]
        first, neighbours = unit_sum_rows(edges), distinct(edges.indices)
        second = unit_sum_rows(aggregator.edges(step)[neighbours])
        at_neighbours = SparseMatrix(second, aggregator.device) @ values
        at_neighbours += values[as_index(neighbours, aggregator.device)]
        total += SparseMatrix(first[:, neighbours], aggregator.device) @ at_neighbours
    return total
