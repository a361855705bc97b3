"""The one fitted encoder from a graph to a table with a row for each node to label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.columns import ColumnEncoder, Supervision
from pyro_gsnn.features.evidence import MOST_ROWS, log_bayes_factor, unit_energy
from pyro_gsnn.features.structural import is_structural
from pyro_gsnn.features.views import Route, Voters
from pyro_gsnn.features.walks import Path, Walks
from pyro_gsnn.graph import Graph, Kind

_WIDTH_AT_A_STEP = 64  # components; half as many further on, where means are smoother
_LARGE = 200_000  # nodes, past which those widths are quartered to bound the memory
_MOST_PATHS = 32
_MOST_LABEL_COLUMNS = 48
_CLEAR = 3.0  # nats: twenty to one
_SHARE_OF_BEST = 0.2  # with few labels nothing is clear, so a route is also judged beside the best one


Of = Literal["components", "columns", "degrees", "identities", "labels"]


class View(NamedTuple):
    """Columns of the table. ``route`` is their place in the encoder's routes; -1 for a node's own."""

    of: Of
    route: int
    span: slice


class Table(NamedTuple):
    """A row for each node to label. The first view is a node's own components."""

    values: Tensor
    views: list[View]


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
            train[sample], targets[sample.tolist()], lambda v: _around(walks, v)[train[sample].tolist()]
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
        width = _WIDTH_AT_A_STEP // (4 if graph.num_nodes > _LARGE else 1)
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
        return _with_routes(every, walks, every.voters(graph, targets, folds), labels, directed)

    @property
    def columns(self) -> ColumnEncoder:
        """Of the kind to label."""
        return self.kinds[0].columns

    def voters(self, graph: Graph, targets: Tensor, folds: np.ndarray) -> Voters:
        """The graph's training nodes."""
        sent = (targets - self.centre) @ self.codes
        return Voters(graph.num_nodes, graph.known_split.train, sent, folds, self.rate)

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
        own, voters = self.own(walks.graph), self.voters(walks.graph, targets, folds)
        parts: list[tuple[Of, int, Tensor]] = [("components", -1, own[0][0]), ("columns", -1, own[0][1])]
        for at, route in enumerate(self.routes):
            parts += [(of, at, values) for of, values in self.along(route, walks, own, voters)]
        parts = [part for part in parts if part[2].shape[1]]
        stops = np.cumsum([0, *(values.shape[1] for _, _, values in parts)]).tolist()
        views = [View(of, route, slice(stops[at], stops[at + 1])) for at, (of, route, _) in enumerate(parts)]
        return Table(torch.cat([values for _, _, values in parts], dim=1), views)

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


def _around(walks: Walks, values: Tensor) -> Tensor:
    """The mean over one and two steps of each relation within the kind."""
    total = values.clone()
    for step in (step for step in walks.steps_from(0) if step.way == "both"):
        once = walks.mean((step,), values)
        total += once + walks.mean((step,), once)
    return total


def _paths(walks: Walks) -> list[Path]:
    """Each relation of the kind to label; then each again, or on from the other kind that it reaches."""
    first = list(walks.steps_from(0))
    second = [
        (step, then)
        for step in first
        for then in ([step] if step.way == "both" else walks.steps_from(walks.end((step,))))
    ]
    return [*((step,) for step in first), *second][:_MOST_PATHS]


def _with_routes(
    encoder: TableEncoder, walks: Walks, voters: Voters, labels: Supervision, directed: str
) -> TableEncoder:
    own, rows, graph = encoder.own(walks.graph), labels.rows.tolist(), walks.graph

    def tables(route: Route) -> dict[Of, Tensor]:
        """A walk there and back finds a node's own columns, which say nothing for the relation."""
        returns = len(route.steps) == 2 and route.path[0] == route.path[1].reverse
        views = encoder.along(route, walks, {} if returns else own, voters)
        return {of: values[rows] for of, values in views}

    def evidence(*parts: Tensor) -> float:
        return log_bayes_factor(torch.cat([unit_energy(part) for part in parts], dim=1), labels.targets)

    routes = [Route.fit(walks, path, len(path) == 1 or walks.end(path) > 0) for path in _paths(walks)]
    unused = []
    if graph.is_linked:
        found = [max(map(evidence, tables(route).values())) for route in routes]
        enough = min(
            _CLEAR, _SHARE_OF_BEST * max(log_bayes_factor(own[0][0][rows], labels.targets), *found, 0)
        )
        unused = [route.name for route, nats in zip(routes, found, strict=True) if nats < enough]
        routes = [route for route, nats in zip(routes, found, strict=True) if nats >= enough]
    direction_helps = []
    for route in [route for route in routes if route.steps == [[route.path[0].relation, "both"]]]:
        routes.append(Route(route.steps, route.name, far=True))
        if directed != "no" and walks.is_directed(step := route.path[0]):
            ways = [
                Route.fit(walks, (each,), True)
                for each in (step._replace(way="out"), step._replace(way="in"))
            ]
            out, back = map(tables, ways)
            gains = [evidence(t, out[of], back[of]) - max(evidence(t), 0) for of, t in tables(route).items()]
            direction_helps += [step.relation] * (max(gains) > _CLEAR)
            routes += ways * (directed == "yes" or max(gains) > _CLEAR)
    return replace(encoder, routes=tuple(routes), unused=unused, direction_helps=direction_helps)
