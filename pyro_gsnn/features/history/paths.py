"""The paths that a database's links offer, nearest first."""

from collections.abc import Iterator

from pyro_gsnn.features.history.specs import LABELS, Path, Step
from pyro_gsnn.graph.database import Database

_FURTHEST = 3.0  # in the units of ``distance``; further rows say little about the node
# How many of the latest children lead on to their other parents. All would cost a hub's degree squared.
_LATEST = (1, 16)
_LATEST_TWICE = (4, 8)


def distance(path: Path) -> float:
    """A step to children counts 1, and one to a parent half that, as it blurs nothing."""
    return sum(1.0 if step.way == "children" else 0.5 for step in path.steps)


def paths_from(database: Database, start: str) -> list[Path]:
    """Every path from the table ``start`` that is near enough, in an order that no row affects."""
    paths = [
        Path(start, lookups, joins)
        for lookups in _lookups(database, start)
        for joins in _joins(database, Path(start, lookups), ())
    ]
    paths += _to_labels_of_peers(database, start)
    return sorted(set(paths), key=lambda path: (distance(path), path))


def _up(database: Database, table: str, last: Step | None) -> Iterator[Step]:
    """Steps to the parents, but not back to the one just left."""
    for link in database.tables[table].links:
        if last is None or last.way == "parent" or last.link != link:
            yield _step(database, table, link)._replace(way="parent")


def _down(database: Database, table: str) -> list[Step]:
    return [_step(database, child.name, link) for child, link in database.children(table)]


def _step(database: Database, child: str, link: str) -> Step:
    parents = [each.parent for each in database.tables[child].links.values()]
    parent = database.tables[child].links[link].parent
    return Step("children", child, link, parent, is_one_of_several=parents.count(parent) > 1)


def _across(database: Database, table: str, latest: int) -> Iterator[tuple[Step, Step]]:
    """To the latest children, and on to another parent of theirs."""
    for down in _down(database, table):
        for up in _up(database, down.child, down):
            if latest > 1 or database.tables[down.child].time is not None:
                yield down._replace(way="latest", latest=latest), up


def _lookups(database: Database, start: str) -> Iterator[tuple[Step, ...]]:
    yield ()
    for up in _up(database, start, None):
        yield (up,)
        yield from ((up, further) for further in _up(database, up.end, up))
    for latest in _LATEST:
        yield from _across(database, start, latest)


def _joins(database: Database, path: Path, joins: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    """These joins and all that extend them. After a step to a parent, only such steps may follow."""
    extended = path._replace(joins=joins)
    if distance(extended) > _FURTHEST:
        return
    if joins or all(step.way == "parent" for step in path.lookups):  # else joins give the same, of all rows
        yield joins
    steps = [] if joins and joins[-1].way == "parent" else _down(database, extended.end)
    steps += _up(database, extended.end, joins[-1]) if joins else []
    for step in steps:
        yield from _joins(database, path, (*joins, step))


def _to_labels_of_peers(database: Database, start: str) -> Iterator[Path]:
    """Such as from a user by logins to devices, and by their logins to the labels of other users."""
    to_labels = tuple(step for step in _down(database, start) if step.child == LABELS)
    for there in _across(database, start, _LATEST_TWICE[0]):
        for back in _across(database, there[-1].end, _LATEST_TWICE[1]):
            if back[-1].end == start and back[0].child == there[0].child:
                yield Path(start, (*there, *back), to_labels)
