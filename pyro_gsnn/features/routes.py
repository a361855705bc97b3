"""Which paths a model reads: those, and those directions, that the labels speak for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pyro_gsnn.features.columns import Supervision
from pyro_gsnn.features.evidence import evidence, unit_energy
from pyro_gsnn.features.views import Of, Route
from pyro_gsnn.features.walks import Path, Step, Walks

_MOST_PATHS = 32
_CLEAR = 3.0  # nats: twenty to one
_BEYOND_DOUBT = 10.0  # nats; among a dozen views of a random relation, one is now and then "clear"
_SHARE_OF_BEST = 0.2  # with few labels nothing is clear, so a route is also judged beside the best one
_WORTH_SAYING = 0.05  # of the evidence without direction; with many labels or classes, chance gains a little
_LEADING_COMPONENTS = 16
_CHANCE_CORRELATION = 6.0  # over the root of the nodes: four standard errors, as each pair counts twice


class Choice(NamedTuple):
    """``unused`` names the useless paths, and ``direction_helps`` the relations whose direction matters."""

    routes: tuple[Route, ...]
    unused: list[str]
    direction_helps: list[str]


@dataclass(frozen=True, eq=False)
class _Judge:
    """``views`` gives a route's views, and ``own`` is the nodes' own components."""

    views: Callable[[Route, Walks], dict[Of, Tensor]]
    own: Tensor
    labels: Supervision

    def _of_others(self, route: Route, walks: Walks, own: Tensor) -> Tensor:
        """A walk there and back finds a node's own columns, which say nothing for the relation."""
        mean = route.mean(walks, own)
        return mean - walks.return_chance(route.path[0]) * own if _returns(route.path) else mean

    def tables(self, route: Route, walks: Walks) -> dict[Of, Tensor]:
        views = self.views(route, walks)
        if _returns(route.path):
            views.pop("columns", None)
            views["components"] = self._of_others(route, walks, self.own)
        return {of: values[self.labels.rows.tolist()] for of, values in views.items()}

    def needs(self, route: Route, walks: Walks) -> float:
        """The nats that make a route clear: more if it joins nodes that are as unlike as random pairs."""
        if walks.end(route.path):
            return _CLEAR
        own = self.own[:, :_LEADING_COMPONENTS].contiguous()
        correlation = torch.cosine_similarity(own, self._of_others(route, walks, own), dim=0).abs().max()
        return _CLEAR if correlation > _CHANCE_CORRELATION * len(own) ** -0.5 else _BEYOND_DOUBT

    def nats(self, *tables: Tensor) -> float:
        return evidence(torch.cat([unit_energy(table) for table in tables], dim=1), self.labels.targets).nats

    def gains(self, ways: list[Route], either: Route, walks: Walks) -> Iterator[tuple[float, float]]:
        """For each view, what direction gains, and over what: the better of none and random directions."""
        plain, shuffled = self.tables(either, walks), walks.shuffled(either.path[0])
        real = [self.tables(way, walks) for way in ways]
        drawn = [self.tables(way, shuffled) for way in _ways(either.path[0], shuffled)]
        for of in real[0]:
            without = max(self.nats(plain[of], *(way[of] for way in drawn)), self.nats(plain[of]), 0)
            yield self.nats(plain[of], *(way[of] for way in real)) - without, without


def _returns(path: Path) -> bool:
    return len(path) == 2 and path[0] == path[1].reverse


def _paths(walks: Walks) -> list[Path]:
    """Each relation of the kind to label; then each again, or on from the other kind that it reaches."""
    first = list(walks.steps_from(0))
    second = [
        (step, then)
        for step in first
        for then in ([step] if step.way == "both" else walks.steps_from(walks.end((step,))))
    ]
    return [*((step,) for step in first), *second][:_MOST_PATHS]


def _ways(step: Step, walks: Walks) -> list[Route]:
    """Positions take ten passes over the graph, which a large one is spared for each direction."""
    steps = step._replace(way="out"), step._replace(way="in")
    return [Route.fit(walks, (each,), not walks.is_large) for each in steps]


def choose_routes(
    walks: Walks,
    views: Callable[[Route, Walks], dict[Of, Tensor]],
    own: Tensor,
    labels: Supervision,
    directed: str,
) -> Choice:
    """A sole relation is always read: the members' weights then decide what it is worth."""
    judge, unused, direction_helps = _Judge(views, own, labels), [], []
    routes = [Route.fit(walks, path, len(path) == 1 or walks.end(path) > 0) for path in _paths(walks)]
    if walks.graph.is_linked:
        found = {route: max(map(judge.nats, judge.tables(route, walks).values())) for route in routes}
        near_best = _SHARE_OF_BEST * max(judge.nats(own[labels.rows.tolist()]), *found.values(), 0)
        routes = [route for route in found if found[route] >= min(judge.needs(route, walks), near_best)]
        # A step that only leads on to something useful is not useless.
        leading = {route.path[:1] for route in routes}
        unused = [route.name for route in found if route not in routes and route.path not in leading]
    for route in [route for route in routes if len(route.path) == 1 and route.path[0].way == "both"]:
        routes.append(Route(route.steps, route.name, far=True))
        (step,) = route.path
        if (
            directed == "no"
            or not walks.is_directed(step)
            or (directed == "auto" and walks.follows_row_order(step))
        ):
            continue
        trial = replace(walks)  # so that its operators are freed
        ways = _ways(step, trial)
        clear = [(gain, over) for gain, over in judge.gains(ways, route, trial) if gain > _CLEAR]
        if any(gain > _WORTH_SAYING * over for gain, over in clear):
            direction_helps.append(step.relation)
        if clear or directed == "yes":
            routes += ways
    return Choice(tuple(routes), unused, direction_helps)
