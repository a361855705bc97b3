"""Which paths a model reads: those, and those directions, that the labels show to be of use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.columns import Supervision
from pyro_gsnn.features.evidence import evidence, unit_energy
from pyro_gsnn.features.meta_path import FAR_HOPS, MetaPath, Of
from pyro_gsnn.features.signals import Encoded
from pyro_gsnn.features.steps import Path, Step

_MOST_PATHS = 32  # each adds up to two hundred columns to the table
_CLEAR = 3.0  # nats: twenty to one
_BEYOND_DOUBT = 10.0  # nats; among a dozen views of a random relation, one is now and then "clear"
_SHARE_OF_BEST = 0.2  # with few labels nothing is clear, so a path is also judged beside the best one
_WORTH_SAYING = 0.05  # of the evidence without direction; with many labels or classes, chance gains a little
_LEADING_COMPONENTS = 16  # later ones are mostly noise
_CHANCE_CORRELATION = 6.0  # over the root of the nodes: four standard errors, as each pair counts twice


class Choice(NamedTuple):
    """The fields of ``TableEncoder`` that have these names."""

    routes: tuple[MetaPath, ...]
    unused: list[str]
    direction_helps: list[str]
    cut: list[str]


@dataclass(frozen=True, eq=False)
class _Judge:
    """``views`` gives a path's views, and ``own`` is the nodes' own components."""

    views: Callable[[MetaPath, Aggregator], dict[Of, Tensor]]
    own: Encoded
    labels: Supervision

    def _of_others(self, meta_path: MetaPath, aggregator: Aggregator, columns: slice = slice(None)) -> Tensor:
        """A walk there and back finds a node's own columns, which say nothing for the relation."""
        mean, own = meta_path.mean(aggregator, self.own, columns), self.own.values[:, columns]
        return mean - aggregator.return_chance(meta_path.path[0]) * own if _returns(meta_path.path) else mean

    def tables(self, meta_path: MetaPath, aggregator: Aggregator) -> dict[Of, Tensor]:
        views = self.views(meta_path, aggregator)
        if _returns(meta_path.path):
            views.pop("columns", None)
            views["components"] = self._of_others(meta_path, aggregator)
        return {of: values[self.labels.index] for of, values in views.items()}

    def needs(self, meta_path: MetaPath, aggregator: Aggregator) -> float:
        """The nats that make a path clear: more if it joins nodes that are as unlike as random pairs."""
        if aggregator.end(meta_path.path):
            return _CLEAR
        leading = slice(_LEADING_COMPONENTS)
        own = self.own.values[:, leading].contiguous()
        correlation = (
            torch.cosine_similarity(own, self._of_others(meta_path, aggregator, leading), dim=0).abs().max()
        )
        return _CLEAR if correlation > _CHANCE_CORRELATION * len(own) ** -0.5 else _BEYOND_DOUBT

    def nats(self, *tables: Tensor) -> float:
        return evidence(torch.cat([unit_energy(table) for table in tables], dim=1), self.labels.targets).nats

    def best_view(self, meta_path: MetaPath, aggregator: Aggregator) -> float:
        """The nats of a path's most informative view."""
        return max(map(self.nats, self.tables(meta_path, aggregator).values()))

    def gains(
        self, ways: list[MetaPath], either: MetaPath, aggregator: Aggregator
    ) -> Iterator[tuple[float, float]]:
        """For each view, what direction gains, and over what: the better of none and random directions."""
        plain, shuffled = self.tables(either, aggregator), aggregator.shuffled(either.path[0])
        real = [self.tables(way, aggregator) for way in ways]
        drawn = [self.tables(way, shuffled) for way in _ways(either.path[0], shuffled)]
        for of in real[0]:
            without = max(self.nats(plain[of], *(way[of] for way in drawn)), self.nats(plain[of]), 0)
            yield self.nats(plain[of], *(way[of] for way in real)) - without, without


def _returns(path: Path) -> bool:
    return len(path) == 2 and path[0] == path[1].reverse


def _paths(aggregator: Aggregator) -> list[Path]:
    """Each relation of the kind to label; then each again, or on from the other kind that it reaches."""
    first = list(aggregator.steps_from(0))
    second = [
        (step, then)
        for step in first
        for then in ([step] if step.way == "both" else aggregator.steps_from(aggregator.end((step,))))
    ]
    return [*((step,) for step in first), *second]


def _most_informative(paths: list[Path], judge: _Judge, aggregator: Aggregator) -> list[Path]:
    """At most ``_MOST_PATHS``, in their order. They are screened without positions, which are dear."""
    if len(paths) <= _MOST_PATHS:
        return paths
    nats = {
        path: judge.best_view(MetaPath.fit(aggregator, path, positions=False), aggregator) for path in paths
    }
    best = set(sorted(paths, key=nats.__getitem__, reverse=True)[:_MOST_PATHS])
    return [path for path in paths if path in best]


def _ways(step: Step, aggregator: Aggregator) -> list[MetaPath]:
    """Positions take ten passes over the graph, which a large one is spared for each direction."""
    steps = step._replace(way="out"), step._replace(way="in")
    return [MetaPath.fit(aggregator, (each,), not aggregator.is_large) for each in steps]


def choose_paths(
    aggregator: Aggregator,
    views: Callable[[MetaPath, Aggregator], dict[Of, Tensor]],
    own: Encoded,
    labels: Supervision,
    directed: str,
) -> Choice:
    """A sole relation is always read: the members' weights then decide what it is worth."""
    judge, unused, direction_helps = _Judge(views, own, labels), [], []
    candidates = _paths(aggregator)
    paths = _most_informative(candidates, judge, aggregator)
    cut = [aggregator.describe(path) for path in candidates if path not in paths]
    chosen = [MetaPath.fit(aggregator, path, len(path) == 1 or aggregator.end(path) > 0) for path in paths]
    if aggregator.graph.is_linked:
        found = {meta_path: judge.best_view(meta_path, aggregator) for meta_path in chosen}
        near_best = _SHARE_OF_BEST * max(judge.nats(own.values[labels.index]), *found.values(), 0)
        chosen = [
            meta_path
            for meta_path in found
            if found[meta_path] >= min(judge.needs(meta_path, aggregator), near_best)
        ]
        # A step that only leads on to something useful is not useless.
        leading = {meta_path.path[:1] for meta_path in chosen}
        unused = [
            meta_path.name for meta_path in found if meta_path not in chosen and meta_path.path not in leading
        ]
    for meta_path in [
        meta_path for meta_path in chosen if len(meta_path.path) == 1 and meta_path.path[0].way == "both"
    ]:
        chosen.append(MetaPath(meta_path.steps, meta_path.name, far=True, hops=FAR_HOPS))
        (step,) = meta_path.path
        if (
            directed == "no"
            or not aggregator.is_directed(step)
            or (directed == "auto" and aggregator.follows_row_order(step))
        ):
            continue
        trial = Aggregator.of(aggregator.graph, aggregator.device)  # so that its operators are freed
        ways = _ways(step, trial)
        clear = [(gain, over) for gain, over in judge.gains(ways, meta_path, trial) if gain > _CLEAR]
        if any(gain > _WORTH_SAYING * over for gain, over in clear):
            direction_helps.append(step.relation)
        if clear or directed == "yes":
            chosen += ways
    return Choice(tuple(chosen), unused, direction_helps, cut)
