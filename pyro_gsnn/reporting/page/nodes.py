"""The table of nodes as data for the page's script: which nodes it lists, their columns and neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph import Graph, Kind
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.reporting.page.charts import Json, rounded

MOST_NEIGHBOURS = 12  # lines of a picture that fits beside the table
_MOST_STEPS = 3  # from a listed node, through other kinds, to one that can still be opened
_FEWEST_OTHERS = 5000  # nodes of other kinds that may have a card, however few are listed


@dataclass(frozen=True, eq=False)
class Column:
    """A value for every node.

    Attributes:
        kind: "class" holds positions (-1 for none), "classes" a row of 0 and 1 (NaN for none), and
            "interval" a row of the two ends.
        place: each of "card", "table" and "filter" shows it in one more place.
    """

    title: str
    kind: Literal["class", "classes", "share", "number", "interval", "count", "text"]
    values: np.ndarray
    place: Literal["table", "filter", "card", "nowhere"] = "card"

    def at(self, rows: np.ndarray) -> list[Any]:
        """As JSON values; None is blank."""
        values = self.values[rows]
        if self.kind == "classes":
            return [None if np.isnan(row[0]) else np.flatnonzero(row).tolist() for row in values]
        if self.kind == "interval":
            return list(zip(rounded(values[:, 0], 6), rounded(values[:, 1], 6), strict=True))
        if self.kind in ("class", "count"):
            return [None if value < 0 else value for value in values.tolist()]
        return values.tolist() if self.kind == "text" else rounded(values, 3 if self.kind == "share" else 6)


@dataclass(frozen=True, eq=False)
class View:
    """Nodes worth a look, the most important first, and the columns that the table adds for them."""

    title: str
    rows: np.ndarray
    columns: tuple[str, ...] = ()


def in_turns(lists: list[np.ndarray]) -> np.ndarray:
    """The first of each list, then the second of each, and so on, with no row twice."""
    rows = np.concatenate([np.empty(0, np.int64), *lists])
    turns = np.concatenate([np.empty(0, np.int64), *(np.arange(len(each)) for each in lists)])
    rows = rows[np.argsort(turns, kind="stable")]
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The columns and views of all nodes, of which a page takes some.

    Attributes:
        columns: they must have "predicted" and "given", which also describe the neighbours.
        answers: the keys of those that answer the question, which a card shows first.
    """

    graph: Graph
    columns: dict[str, Column]
    views: dict[str, View]
    answers: tuple[str, ...] = ()

    @cached_property
    def _links(self) -> sp.csr_array:
        return merged_adjacency(self.graph)

    def listed(self, count: int) -> np.ndarray:
        """The sorted rows of up to ``count`` nodes: the heads of the views, then a random sample."""
        size = self.graph.num_nodes
        if count >= size:
            return np.arange(size)
        # The views get two thirds at most.
        wanted = in_turns([view.rows[:count] for view in self.views.values()])[: 2 * count // 3]
        sample = np.random.default_rng(0).choice(size, count, replace=False)
        return np.sort(in_turns([np.concatenate([wanted, sample])])[:count])

    def _neighbours(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some neighbours of each row, end to end, and how many each has. Labels and heavy links go first."""
        links = self._links[rows]
        degrees = np.diff(links.indptr)
        labelled = np.zeros(links.shape[1], bool)
        labelled[: self.graph.num_nodes] = known_mask(self.columns["given"].values)
        owners = np.repeat(np.arange(len(rows)), degrees)
        order = np.lexsort((-links.data, ~labelled[links.indices], owners))
        early = np.arange(links.nnz) - links.indptr[owners] < MOST_NEIGHBOURS
        return links.indices[order[early]], degrees.clip(max=MOST_NEIGHBOURS)

    def _by_kind(self, nodes: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
        """Each kind, with its own rows among sorted nodes that are counted through all kinds."""
        start = 0
        for kind in self.graph.kinds:
            yield kind, nodes[(nodes >= start) & (nodes < start + kind.size)] - start
            start += kind.size

    def opened(self, listed: np.ndarray) -> np.ndarray:
        """The sorted nodes that have a card: the ``listed``, and nodes of other kinds near them."""
        others, frontier = np.empty(0, np.int64), listed
        for _ in range(_MOST_STEPS if self.graph.other_kinds else 0):
            reached = self._neighbours(frontier)[0]
            frontier = np.setdiff1d(reached[reached >= self.graph.num_nodes], others)
            # Those that link most nodes go first.
            frontier = frontier[np.argsort(-np.diff(self._links.indptr)[frontier], kind="stable")]
            frontier = frontier[: max(len(listed), _FEWEST_OTHERS) - len(others)]
            others = np.union1d(others, frontier)
        return np.concatenate([listed, others])

    def rows_by_kind(self, opened: np.ndarray) -> dict[str, np.ndarray]:
        """The ``opened`` nodes as rows of their own kinds, in the same order."""
        return {kind.name: rows for kind, rows in self._by_kind(opened)}

    def as_json(self, opened: np.ndarray) -> Json:
        """The ``opened`` nodes, then their other neighbours. ``runs`` has each stretch's kind and end."""
        size, (neighbours, counts) = self.graph.num_nodes, self._neighbours(opened)
        listed, named = opened[opened < size], np.setdiff1d(neighbours, opened)
        nodes = np.concatenate([opened, named])
        place = np.full(self._links.shape[0], -1)
        place[nodes] = np.arange(len(nodes))
        runs = [*self._by_kind(opened), *self._by_kind(named)]
        ends = np.cumsum([len(rows) for _, rows in runs]).tolist()

        def values(key: str, column: Column) -> list[Any]:
            if key == "degree":
                return column.at(opened)
            if key not in ("predicted", "given"):
                return column.at(listed)
            return column.at(listed) + [None] * (len(opened) - len(listed)) + column.at(named[named < size])

        degrees = Column("Neighbours", "count", np.diff(self._links.indptr), "table")
        columns = self.columns if self.graph.timeline else self.columns | {"degree": degrees}
        return {
            "rowTitle": "Example" if self.graph.timeline else "Node",
            "listed": len(listed),
            "rows": listed.tolist() if len(listed) < size else None,
            "ids": [name for kind, rows in runs for name in kind.ids_at(rows)],
            "runs": [[kind.name, end] for (kind, _), end in zip(runs, ends, strict=True)],
            "neighbours": [part.tolist() for part in np.split(place[neighbours], counts.cumsum()[:-1])],
            "answers": self.answers,
            "columns": {
                key: {
                    "title": each.title,
                    "kind": each.kind,
                    "place": each.place,
                    "values": values(key, each),
                }
                for key, each in columns.items()
            },
            "views": {
                key: {"title": view.title, "total": len(view.rows), "columns": view.columns}
                | {"nodes": place[view.rows[np.isin(view.rows, listed)]].tolist()}
                for key, view in self.views.items()
                if len(view.rows)
            },
        }
