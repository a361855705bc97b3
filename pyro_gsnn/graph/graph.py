"""The graph that every reader makes and every model takes."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.split import Split

UNKNOWN = -1
Features: TypeAlias = sp.csr_array | np.ndarray
_ROWS_A_BLOCK = 65_536
_CSR_PARTS = ("indptr", "indices", "data")


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _compact_csr(matrix: Any) -> sp.csr_array:
    """A canonical float32 copy, with 32-bit indices where they fit."""
    result = sp.csr_array(matrix, dtype=np.float32, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    if max(result.nnz, *result.shape) < 2**31:
        result.indices = result.indices.astype(np.int32, copy=False)
        result.indptr = result.indptr.astype(np.int32, copy=False)
    return result


def _undirected(matrix: Any) -> sp.csr_array:
    shape = np.shape(matrix)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise InputError(
            f"The adjacency has shape {shape}; it must be square. For edges, use Graph.from_edges."
        )
    check_size("nodes", shape[0])
    adjacency = _compact_csr(matrix)
    bad = ~(np.isfinite(adjacency.data) & (adjacency.data >= 0))
    if bad.any():
        raise InputError(
            f"An edge has weight {adjacency.data[bad][0]}; weights must be finite and not negative."
        )
    if (loops := adjacency.diagonal()).any():
        adjacency = adjacency - sp.diags_array(loops)
    return _compact_csr(adjacency.maximum(adjacency.T))


def _checked_features(features: Any, num_nodes: int) -> Features | None:
    if features is None:
        return None
    try:
        # A memory-mapped float32 array stays mapped.
        matrix = (
            _compact_csr(features) if sp.issparse(features) else np.asanyarray(features, dtype=np.float32)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"The features are not numbers ({error}). Use read_tables for text.") from error
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        raise InputError(
            f"The features have shape {matrix.shape}; give one row for each of {num_nodes} nodes."
        )
    check_size("features", matrix.shape[1])
    values = matrix.data if sp.issparse(matrix) else matrix
    if not all(
        np.isfinite(values[at : at + _ROWS_A_BLOCK]).all() for at in range(0, len(values), _ROWS_A_BLOCK)
    ):
        raise InputError("The features hold NaN or infinity. Fill them in, or use read_tables, which does.")
    if matrix.shape[1] == 0:
        return None
    return matrix if sp.issparse(matrix) else _read_only(matrix)


def _checked_labels(labels: ArrayLike | None, num_nodes: int) -> np.ndarray:
    values = np.full(num_nodes, UNKNOWN) if labels is None else np.asarray(labels)
    if values.shape != (num_nodes,):
        raise InputError(f"The labels have shape {values.shape}; give one for each of {num_nodes} nodes.")
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), UNKNOWN, values)
    if values.dtype.kind not in "biuf" or (values % 1 != 0).any() or values.min() < UNKNOWN:
        raise InputError(
            "Labels must be class numbers from 0, or -1 for unknown. Use as_graph for text labels."
        )
    check_size("classes", int(values.max()) + 1)
    return _read_only(values.astype(np.int64))


@dataclass(frozen=True, eq=False, init=False)
class Graph:
    """An undirected, weighted graph with optional features, labels and split.

    Self-loops are dropped, and a pair linked both ways keeps the larger weight.

    Attributes:
        adjacency: symmetric float32 CSR with an empty diagonal.
        features: float32 CSR or dense rows; None if the graph has none.
        labels: positions in ``classes``; -1 is unknown.
        classes: the class names, or 0, 1, ... when labels came as numbers.
        node_ids: the user's ids as text; None means row numbers.
        encoding: how a reader turned columns into features, as JSON data. It is saved with a model.
    """

    adjacency: sp.csr_array
    features: Features | None
    labels: np.ndarray
    classes: tuple[str | int, ...]
    node_ids: np.ndarray | None
    split: Split | None
    name: str
    encoding: Mapping[str, Any] | None

    def __init__(
        self,
        adjacency: Any,
        features: Any = None,
        labels: ArrayLike | None = None,
        *,
        classes: Any = None,
        node_ids: Any = None,
        split: Split | None = None,
        name: str = "graph",
        encoding: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"adjacency": adjacency, "features": features, "labels": labels, "classes": classes}
        self._assign(given | {"node_ids": node_ids, "split": split, "name": name, "encoding": encoding})

    def _assign(self, changes: dict[str, Any]) -> None:
        """Check and store the changed fields alone, so that relabelling a large graph is cheap."""
        state = self.__dict__
        state.update(changes)
        if "adjacency" in changes:
            state["adjacency"] = _undirected(self.adjacency)
        if "features" in changes:
            state["features"] = _checked_features(self.features, self.num_nodes)
        if "labels" in changes:
            state["labels"] = _checked_labels(self.labels, self.num_nodes)
        if "classes" in changes:
            names = range(self.labels.max() + 1) if state["classes"] is None else self.classes
            state["classes"] = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
        if changes.get("node_ids") is not None:
            state["node_ids"] = _read_only(
                np.array([str(node) for node in changes["node_ids"]], dtype=object)
            )
            if len(set(state["node_ids"])) != len(state["node_ids"]):
                raise InputError("Some node ids repeat. Give each node its own id.")
        self._check_consistent()

    def _check_consistent(self) -> None:
        for what in ("features", "labels", "node_ids"):
            value = getattr(self, what)
            if value is not None and value.shape[0] != self.num_nodes:
                raise InputError(f"There are {value.shape[0]} rows of {what} for {self.num_nodes} nodes.")
        if self.labels.max() >= self.num_classes or len(set(self.class_names)) != self.num_classes:
            raise InputError(f"The labels need {self.labels.max() + 1} distinct classes; got {self.classes}.")
        for role, rows in self.split.parts().items() if self.split else ():
            if rows.size and rows[-1] >= self.num_nodes:
                raise InputError(
                    f"The {role} nodes include row {rows[-1]}, but there are {self.num_nodes} nodes."
                )
            if role != "test" and (unlabelled := rows[self.labels[rows] == UNKNOWN]).size:
                node = self.ids[unlabelled[0]]
                raise InputError(f"Node {node!r} is a {role} node but has no label. Label it or take it out.")

    @classmethod
    def from_edges(
        cls,
        sources: ArrayLike,
        targets: ArrayLike,
        num_nodes: int,
        weights: ArrayLike | None = None,
        **rest: Any,
    ) -> Self:
        """Build from row numbers. A repeated unweighted edge counts once; repeated weights add up."""
        check_size("nodes", num_nodes)
        ends = np.asarray(sources), np.asarray(targets)
        for end in ends:
            if end.size and (end.dtype.kind not in "iu" or end.min() < 0 or end.max() >= num_nodes):
                raise InputError(f"Edge ends must be whole row numbers from 0 to {num_nodes - 1}.")
        values = np.ones(len(ends[0]), np.float32) if weights is None else np.asarray(weights, np.float32)
        if not ends[0].shape == ends[1].shape == values.shape:
            raise InputError(
                "Sources, targets and weights differ in length. Give one of each for every edge."
            )
        if (values < 0).any():
            raise InputError(f"An edge has weight {values.min()}; weights must not be negative.")
        rows, columns = (end.astype(np.int32, copy=False) for end in ends)
        adjacency = sp.csr_array((values, (rows, columns)), shape=(num_nodes, num_nodes))
        if weights is None:
            adjacency.data[:] = 1
        return cls(adjacency, **rest)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed; the others are shared."""
        if unknown := set(changes) - {field.name for field in dataclasses.fields(self)}:
            raise TypeError(f"Graph has no field {sorted(unknown)[0]!r}")
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        copy._assign(changes)
        return copy

    def for_fitting(self) -> Self:
        """The graph as a fit may see it: labels outside training and validation are gone."""
        split = self.known_split
        labels = np.full(self.num_nodes, UNKNOWN)
        labels[split.visible] = self.labels[split.visible]
        return self.replace(labels=labels, split=Split(split.train, split.val))

    def subgraph(self, rows: np.ndarray) -> Self:
        """The graph on these rows, in their order, without a split."""
        return self.replace(
            adjacency=self.adjacency[rows][:, rows],
            features=None if self.features is None else self.features[rows],
            labels=self.labels[rows],
            node_ids=None if self.node_ids is None else self.node_ids[rows],
            split=None,
        )

    @property
    def known_split(self) -> Split:
        """The split; without one, every known label is a training label."""
        return self.split or Split(np.flatnonzero(self.labels != UNKNOWN))

    @property
    def num_nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def num_edges(self) -> int:
        """Distinct undirected pairs."""
        return self.adjacency.nnz // 2

    @property
    def num_features(self) -> int:
        return 0 if self.features is None else self.features.shape[1]

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes]

    @property
    def ids(self) -> np.ndarray:
        """Every node's id as text."""
        return (
            np.arange(self.num_nodes).astype(str).astype(object) if self.node_ids is None else self.node_ids
        )

    def fingerprint(self) -> str:
        """A short hash of the edges and features, without labels or split."""
        digest = hashlib.sha256()
        for matrix in (self.adjacency, self.features):
            if matrix is not None:
                digest.update(repr(matrix.shape).encode())
                dense = isinstance(matrix, np.ndarray)
                for part in [matrix] if dense else [getattr(matrix, name) for name in _CSR_PARTS]:
                    digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        return (
            f"Graph({self.name!r}, nodes={self.num_nodes}, edges={self.num_edges}, "
            f"features={self.num_features}, classes={self.num_classes})"
        )
