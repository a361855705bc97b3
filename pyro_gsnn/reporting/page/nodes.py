"""The table of nodes as data for the page's script: which nodes it lists, their columns and neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.reporting.page.charts import Json, rounded

MOST_NEIGHBOURS = 12  # lines of a picture that fits beside the table


@dataclass(frozen=True, eq=False)
class Column:
    """A value for every node.

    Attributes:
        kind: "class" holds positions (-1 for none), "classes" a row of 0 and 1 (NaN for none).
        place: each of "card", "table" and "filter" shows it in one more place.
    """

    title: str
    kind: Literal["class", "classes", "share", "number", "count", "text"]
    values: np.ndarray
    place: Literal["table", "filter", "card", "nowhere"] = "card"

    def at(self, rows: np.ndarray) -> list[Any]:
        """As JSON values; None is blank."""
        values = self.values[rows]
        if self.kind == "classes":
            return [None if np.isnan(row[0]) else np.flatnonzero(row).tolist() for row in values]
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
    """``columns`` must have "predicted" and "given", which also describe the neighbours."""

    graph: Graph
    columns: dict[str, Column]
    views: dict[str, View]

    @cached_property
    def _links(self) -> sp.csr_array:
        return merged_adjacency(self.graph)

    def _listed(self, count: int, first: np.ndarray) -> np.ndarray:
        """``first``, then the heads of the views, then a random sample. The views get two thirds at most."""
        size = self.graph.num_nodes
        if count >= size:
            return np.arange(size)
        wanted = in_turns([view.rows[:count] for view in self.views.values()])[: 2 * count // 3]
        sample = np.random.default_rng(0).choice(size, count, replace=False)
        return np.sort(in_turns([np.concatenate([first, wanted, sample])])[:count])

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

    def _names(self, nodes: np.ndarray) -> tuple[list[str], list[str]]:
        """The ids of sorted nodes, counted through all kinds, and the kind of each."""
        ids, kinds, start = [], [], 0
        for kind in self.graph.kinds:
            rows = nodes[(nodes >= start) & (nodes < start + kind.size)] - start
            ids += kind.ids_at(rows)
            kinds += [kind.name] * len(rows)
            start += kind.size
        return ids, kinds

    def as_json(self, count: int, first: np.ndarray) -> Json:
        """Up to ``count`` nodes. Their neighbours follow them in ``ids``, those of other kinds last."""
        listed = self._listed(count, first)
        neighbours, counts = self._neighbours(listed)
        others = np.setdiff1d(neighbours, listed)
        nodes = np.concatenate([listed, others])
        own = nodes[nodes < self.graph.num_nodes]
        place = np.full(self._links.shape[0], -1)
        place[nodes] = np.arange(len(nodes))
        other_ids, other_kinds = self._names(others)
        degrees = Column("Neighbours", "count", np.diff(self._links.indptr), "table")
        columns = self.columns if self.graph.timeline else self.columns | {"degree": degrees}
        return {
            "rowTitle": "Example" if self.graph.timeline else "Node",
            "listed": len(listed),
            "ids": self._names(listed)[0] + other_ids,
            "otherKinds": other_kinds[len(own) - len(listed) :],
            "neighbours": [part.tolist() for part in np.split(place[neighbours], counts.cumsum()[:-1])],
            "columns": {
                key: {"title": column.title, "kind": column.kind, "place": column.place}
                | {"values": column.at(own if key in ("predicted", "given") else listed)}
                for key, column in columns.items()
            },
            "views": {
                key: {"title": view.title, "total": len(view.rows), "columns": view.columns}
                | {"nodes": place[view.rows[np.isin(view.rows, listed)]].tolist()}
                for key, view in self.views.items()
                if len(view.rows)
            },
        }
