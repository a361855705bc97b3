"""The executor of the history on a cluster. Each task runs the function of one process on a part."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pyro_gsnn.cluster.database.linking import SortedTable
from pyro_gsnn.cluster.database.parts import Reach, Steps
from pyro_gsnn.cluster.database.stored import StoredTable
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.data.database.link_paths import NodeRows, NumberColumn, node_rows
from pyro_gsnn.data.database.tables import as_table
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.features.history.aggregate import Specs, reduce_joined
from pyro_gsnn.features.history.joins import Anchors, across_latest
from pyro_gsnn.features.history.specs import Step, Value
from pyro_gsnn.graph.database import Database, DatabaseTable

T = TypeVar("T")


def _across(reach: Reach, files: Partitions, at: int) -> tuple[np.ndarray, np.ndarray]:
    [(down, up)], (rows, times) = reach.paths, files.load("given", at)
    part = reach.part(rows)
    source, found = across_latest(part.database, (down, up), part.places(down.parent, rows), times)
    return source, part.rows[up.parent][found]


def _reduce(specs: Specs, reach: Reach, files: Partitions, at: int) -> list[int]:
    """Files the values one spec after another, as all may not fit in memory. Returns that order."""
    rows, times = files.load("given", at)
    part, order = reach.part(rows), []
    each = np.arange(len(rows))
    anchors = Anchors(part.places(reach.first.parent, rows), times, each, each)
    with atomic_file(files.path("values", at)) as draft, draft.open("wb") as file:
        for position, values in reduce_joined(part.database, anchors, specs):
            values.astype(np.float64, copy=False).tofile(file)
            order.append(position)
    return order


def _node_rows(
    table: SortedTable,
    numbers: tuple[str, Callable[[Column], np.ndarray]] | None,
    reach: Reach,
    files: Partitions,
    at: int,
) -> bool:
    """Whether the rows have times, and so were filed. ``numbers`` has a column's name and its reader."""
    [steps], name, key = reach.paths, table.rows.name, table.rows.roles.key
    part, column = reach.part(files.load("given", at)[0]), None
    if numbers:
        frame = table.rows.frame(table.stored.cells("rows", part.rows[name], {numbers[0], *key}))
        column = NumberColumn(as_table(name, frame, key).require(numbers[0], "--forecast"), numbers[1])
    found = node_rows(part.database, name, tuple(step.link for step in reversed(steps)), column)
    for rows in found:
        files.save("node", at, part.rows[reach.first.parent][rows.node])
        files.save("time", at, rows.time)
        if rows.values is not None:
            files.save("values", at, rows.values)
    return bool(found)


@dataclass(frozen=True, eq=False)
class _FiledNodeRows(Sequence[NodeRows]):
    """Each is mapped anew when it is asked for, so that the client holds one at a time."""

    files: Partitions
    has_values: bool

    def __len__(self) -> int:
        return self.files.count

    def __getitem__(self, at: Any) -> Any:
        load = partial(self.files.load, partition=range(len(self))[at])
        return NodeRows(load("node"), load("time"), load("values") if self.has_values else None)


@dataclass(frozen=True, eq=False)
class PartitionedDatabase:
    """A ``RemoteDatabase``. ``sorted`` are the tables that only the workers read."""

    workers: Workers
    sorted: Mapping[str, SortedTable]
    _filed: WeakKeyDictionary[DatabaseTable, StoredTable] = field(default_factory=WeakKeyDictionary)

    def stored(self, table: DatabaseTable) -> StoredTable:
        """One that the client holds is filed when a task first needs it."""
        if table.name in self.sorted:
            return self.sorted[table.name].stored
        if table not in self._filed:
            self._filed[table] = StoredTable.of(table, self.workers.new_folder())
        return self._filed[table]

    def _reach(
        self, database: Database, paths: Collection[Steps], values: Mapping[str, set[Value]] | None = None
    ) -> Reach:
        names = {name for path in paths for step in path for name in (step.child, step.parent)}
        return Reach({name: self.stored(database.tables[name]) for name in names}, paths, values or {})

    def _over_parts(
        self, title: str, task: Callable[[Reach, Partitions, int], T], reach: Reach, *given: np.ndarray
    ) -> tuple[Partitions, list[np.ndarray], list[T]]:
        """``given`` are the rows to start from, and anything else of each. A task finds its share filed.

        Returns the tasks' files, each one's positions in ``given``, and their results.
        """
        members = reach.divide(given[0])
        files = Partitions(self.workers.new_folder(), len(members))
        for at, positions in enumerate(members):
            files.save("given", at, np.stack([each[positions] for each in given]))
        title = f"{title} {reach.first.child} by {reach.first.link}"
        return files, members, self.workers.map(title, partial(task, reach, files), files.count)

    def node_rows(
        self, database: Database, table: str, path: Sequence[str], column: NumberColumn | None
    ) -> Sequence[NodeRows]:
        steps, parent = list[Step](), table
        for link in path:
            child, parent = parent, database.tables[parent].links[link].parent
            steps.insert(0, Step("children", child, link, parent))
        task = partial(_node_rows, self.sorted[table], (column.cells.name, column.read) if column else None)
        nodes = np.arange(database.tables[parent].size)
        files, _, timed = self._over_parts("Grouping", task, self._reach(database, [tuple(steps)]), nodes)
        return _FiledNodeRows(files, column is not None) if all(timed) else []

    def across_latest(
        self, database: Database, steps: tuple[Step, Step], rows: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        reach = self._reach(database, [steps])
        files, members, found = self._over_parts("Finding the latest", _across, reach, rows, times)
        shutil.rmtree(files.folder, ignore_errors=True)
        source = np.concatenate([own[places] for own, (places, _) in zip(members, found, strict=True)])
        # That of one process, so that even the rounding is the same.
        order = np.argsort(source, kind="stable")
        return source[order], np.concatenate([parents for _, parents in found])[order]

    def reduce_joined(
        self, database: Database, anchors: Anchors, specs: Specs
    ) -> Iterator[tuple[int, np.ndarray]]:
        values = defaultdict(set)
        for spec in specs.values():
            if spec.value:
                values[spec.path.end].add(spec.value)
        reach = self._reach(database, list(dict.fromkeys(spec.path.joins for spec in specs.values())), values)
        task = partial(_reduce, specs)
        files, members, orders = self._over_parts("Summing", task, reach, anchors.rows, anchors.time)
        for turn, position in enumerate(orders[0]):
            column = np.empty(len(anchors.rows))
            for at, own in enumerate(members):
                offset = turn * len(own) * column.itemsize
                column[own] = np.fromfile(files.path("values", at), count=len(own), offset=offset)
            yield position, column
        shutil.rmtree(files.folder, ignore_errors=True)
