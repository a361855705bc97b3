"""The one fitted encoder from a graph to a table with a row for each node to label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.columns import ColumnEncoder, Supervision
from pyro_gsnn.features.evidence import MOST_ROWS
from pyro_gsnn.features.routes import choose_routes
from pyro_gsnn.features.structural import is_structural
from pyro_gsnn.features.views import COLUMNS_A_PASS, Of, Route, Voters
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import Graph, Kind

_WIDTH_AT_A_STEP = 64  # components; half as many further on, and a quarter on a large graph
_MOST_LABEL_COLUMNS = 48
_COMPONENTS_SENT = 8
_ROWS_A_CHUNK = 16_384  # they then stay in the cache from one member to the next

Rows = list[int] | slice


class View(NamedTuple):
    """Columns of the table. ``route`` is their place in the encoder's routes; -1 for a node's own."""

    of: Of
    route: int
    span: slice


@dataclass(frozen=True, eq=False)
class Table:
    """A row for each node to label. The first view is a node's own components.

    Each view's values stay a part of their own, since joining them would double a large graph's memory.
    """

    parts: list[Tensor]
    views: list[View]

    def rows(self, which: Rows) -> Tensor:
        return torch.cat([part[which] for part in self.parts], dim=1)

    def chunks(self, which: Rows = slice(None)) -> Iterator[Tensor]:
        for pieces in zip(*(part[which].split(_ROWS_A_CHUNK) for part in self.parts), strict=True):
            yield torch.cat(pieces, dim=1)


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
    """Each node's own columns, and its views along the routes that the labels speak for.

    Attributes:
        kinds: those with features, the one to label first.
        unused: the paths that the labels showed to be of no use, in the user's names.
        direction_helps: the relations whose direction the labels showed to matter.
        has_own_columns: whether the kind to label came with features.
        centre, codes: take targets to what voters send.
    """

    kinds: tuple[KindEncoder, ...]
    routes: tuple[Route, ...]
    unused: list[str]
    direction_helps: list[str]
    has_own_columns: bool
    width: int
    centre: Tensor
    codes: Tensor
    rate: float

    @classmethod
    def fit(cls, walks: Walks, targets: Tensor, folds: np.ndarray, rank: int, directed: str) -> Self:
        """``targets`` and ``folds`` have an entry for each training node."""
        graph, train, device = walks.graph, walks.graph.known_split.train, walks.device
        sample = torch.randperm(len(train), device="cpu")[:MOST_ROWS].numpy()
        labels = Supervision(
            train[sample], targets[sample.tolist()], partial(_around, walks, train[sample].tolist())
        )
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
        width = _WIDTH_AT_A_STEP // (4 if walks.is_large else 1)
        every = cls(
            kinds,
            (),
            [],
            [],
            not is_structural(graph.blocks),
            width,
            targets.mean(0),
            codes,
            len(train) / graph.num_nodes,
        )
        own = every.own(graph)
        voters = every.voters(graph, targets, folds, own[0][0])

        def views(route: Route, along: Walks) -> dict[Of, Tensor]:
            return dict(every.along(route, along, own, voters))

        return replace(every, **choose_routes(walks, views, own[0][0], labels, directed)._asdict())

    @property
    def columns(self) -> ColumnEncoder:
        """Of the kind to label."""
        return self.kinds[0].columns

    def voters(self, graph: Graph, targets: Tensor, folds: np.ndarray, own: Tensor) -> Voters:
        """The graph's training nodes, and ``own`` components.

        With a number they send those too: a regression on both then finds what the neighbours' own columns
        leave unexplained, which is what a node shares with them.
        """
        train = graph.known_split.train
        sent = (targets - self.centre) @ self.codes
        if graph.task == "number":
            sent = torch.cat([sent, own[train.tolist(), :_COMPONENTS_SENT]], dim=1)
        return Voters(graph.num_nodes, train, sent, folds, self.rate)

    def own(self, graph: Graph) -> dict[int, tuple[Tensor, Tensor]]:
        """The components and plain columns of each kind with features, by its place in ``graph.kinds``."""
        names, found = [kind.name for kind in graph.kinds], {}
        for at, encoder in enumerate(self.kinds):
            kind = encoder.features_in(graph, is_own=at == 0)
            found[names.index(kind.name)] = (
                encoder.columns.embed(kind.features),
                encoder.columns.standardised(kind.features),
            )
        return found

    def table(self, walks: Walks, targets: Tensor, folds: np.ndarray) -> Table:
        own = self.own(walks.graph)
        voters = self.voters(walks.graph, targets, folds, own[0][0])
        parts: list[tuple[Of, int, Tensor]] = [("components", -1, own[0][0]), ("columns", -1, own[0][1])]
        for at, route in enumerate(self.routes):
            parts += [(of, at, values) for of, values in self.along(route, walks, own, voters)]
        parts = [part for part in parts if part[2].shape[1]]
        stops = np.cumsum([0, *(values.shape[1] for _, _, values in parts)]).tolist()
        views = [View(of, route, slice(stops[at], stops[at + 1])) for at, (of, route, _) in enumerate(parts)]
        return Table([values for _, _, values in parts], views)

    def along(
        self, route: Route, walks: Walks, own: dict[int, tuple[Tensor, Tensor]], voters: Voters
    ) -> Iterator[tuple[Of, Tensor]]:
        if (end := walks.end(route.path)) in own:
            components, plain = own[end]
            width = self.width // len(route.steps)
            if plain.shape[1] < components.shape[1]:  # else the components only rotate the plain columns
                yield "components", route.mean(walks, components[:, :width].contiguous())
            if plain.shape[1]:
                yield "columns", route.mean(walks, plain[:, :width].contiguous())
        if not route.far:
            yield "degrees", route.degrees(walks)
        if route.positions is not None:
            yield "identities", route.identities(walks)
        yield "labels", route.labels(walks, voters)


def _around(walks: Walks, rows: list[int], values: Tensor) -> Tensor:
    """At these rows, the values plus their means over one and two steps of each relation within the kind."""
    totals = []
    for part in values.split(COLUMNS_A_PASS, dim=1):
        total = part[rows]
        for step in (step for step in walks.steps_from(0) if step.way == "both"):
            once = walks.mean((step,), part)
            total += once[rows] + walks.mean((step,), once)[rows]
        totals.append(total)
    return torch.cat(totals, dim=1)
