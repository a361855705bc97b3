"""A part of a database: some rows of one table, and all that some paths reach from them."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyro_gsnn.cluster.database.stored import StoredTable
from pyro_gsnn.features.history.specs import Step, Value
from pyro_gsnn.graph.database import NO_ROW, Database, Link

Steps = tuple[Step, ...]

_SAMPLED_A_PARTITION = 1000  # links; the parts then differ in size by about 3%


class Part(NamedTuple):
    """``rows`` has, for each table of the ``database``, its rows' numbers in the whole table."""

    database: Database
    rows: Mapping[str, np.ndarray]

    def places(self, table: str, rows: np.ndarray) -> np.ndarray:
        """The numbers here of these rows of the whole table, or ``NO_ROW``."""
        return pd.Index(self.rows[table]).get_indexer(rows)


def _distinct(rows: np.ndarray) -> np.ndarray:
    return np.sort(pd.unique(rows[rows != NO_ROW]))


@dataclass(frozen=True, eq=False)
class Reach:
    """What is read from a row on. Each path starts with the same step, down to children.

    Attributes:
        values: those that are read, by their table.
    """

    tables: Mapping[str, StoredTable]
    paths: Collection[Steps]
    values: Mapping[str, Collection[Value]] = field(default_factory=dict)

    @property
    def first(self) -> Step:
        return next(iter(self.paths))[0]

    def divide(self, rows: np.ndarray) -> list[np.ndarray]:
        """The positions in ``rows`` for each part, so that none reaches much more than a partition holds."""
        children = self.tables[self.first.child]
        partitions = max(table.partitions.count for table in self.tables.values())
        size = min(children.size, _SAMPLED_A_PARTITION * partitions)
        sample = np.sort(np.random.default_rng(0).choice(children.size, size, replace=False))
        parents = children.parent_rows(self.first.link, sample)
        reached = np.sort(parents[np.isin(parents, rows)])
        count = math.ceil(partitions * len(reached) / max(size, 1))
        owners = np.searchsorted(reached[np.arange(1, count) * len(reached) // max(count, 1)], rows, "right")
        order = np.argsort(owners, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)

    def _followed(self, step: Step, rows: np.ndarray) -> np.ndarray:
        child = self.tables[step.child]
        if step.way == "parent":
            return _distinct(child.parent_rows(step.link, rows))
        return child.children(step.link, rows, self.tables[step.parent].size)

    def part(self, start: np.ndarray) -> Part:
        """From these rows. Rows keep their order, and with it the one that counts as the latest in a tie."""
        reached: dict[Steps, np.ndarray] = {(): _distinct(start)}
        by_table = defaultdict(list, {self.first.parent: [reached[()]]})
        for steps in dict.fromkeys(path[: at + 1] for path in self.paths for at in range(len(path))):
            reached[steps] = self._followed(steps[-1], reached[steps[:-1]])
            by_table[steps[-1].end].append(reached[steps])
        rows = {name: _union(found) for name, found in by_table.items()}
        part, tables = Part(Database({}), rows), {}
        for name, own in rows.items():
            stored, values = self.tables[name], self.values.get(name, ())
            links = {
                link: Link(parent, part.places(parent, stored.parent_rows(link, own)))
                for link, parent in {
                    s.link: s.parent for p in self.paths for s in p if s.child == name
                }.items()
            }
            columns = {value.column for value in values if value.reading != "id"}
            with_ids = any(value.reading == "id" for value in values)
            tables[name] = replace(stored.take(own, columns, with_ids), links=links)
        return Part(Database(tables), rows)


def _union(rows: Sequence[np.ndarray]) -> np.ndarray:
    return rows[0] if len(rows) == 1 else _distinct(np.concatenate(rows))
