"""The graph that every reader makes and every model takes."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.blocks import Block, blocks_of
from pyro_gsnn.graph.events import Events
from pyro_gsnn.graph.keys import id_keys
from pyro_gsnn.graph.labels import UNKNOWN, Task, checked_labels, known_mask, only_at
from pyro_gsnn.graph.limits import check_size
from pyro_gsnn.graph.matrices import Features, checked_features, compact_csr, read_only, row_blocks
from pyro_gsnn.graph.parts import NODE, Kind, Relation
from pyro_gsnn.graph.remote import RemoteEdges
from pyro_gsnn.graph.split import Split
from pyro_gsnn.graph.timeline import Timeline

_CSR_PARTS = ("indptr", "indices", "data")


@dataclass(frozen=True, eq=False, init=False)
class Graph:
    """The nodes to label, with their edges and optional features, labels and split.

    Give either an ``adjacency``, which becomes the one relation, or ``relations`` with ``num_nodes``.
    Nodes of ``other_kinds`` serve as evidence alone: every row of the other fields is a node of ``kind``.

    Attributes:
        adjacency: the edges within ``kind`` as symmetric float32 CSR, with an empty diagonal. A pair that is
            linked both ways, or by several relations, keeps the largest weight.
        features: float32 CSR or dense rows; None if the graph has none.
        labels: for the task "class", positions in ``classes``, and -1 is unknown; else see graph/labels.py.
        classes: the class names, or 0, 1, ... when labels came as numbers. Empty for the task "number".
        node_ids: the user's ids as text; None means row numbers.
        encoding: how a reader turned columns into features, as JSON data. It is saved with a model.
        relations: every edge as it was given, by type and with its direction.
        blocks: where the feature columns came from.
        timeline: with times, each row is an example, a node at a time, and this holds the tables.
        remote_edges: set by ``replace``, where the rows are some nodes of a graph that lies on a cluster.
    """

    adjacency: sp.csr_array
    features: Features | None
    labels: np.ndarray
    classes: tuple[str | int, ...]
    node_ids: np.ndarray | None
    split: Split | None
    name: str
    encoding: Mapping[str, Any] | None
    task: Task
    relations: tuple[Relation, ...]
    kind: str
    other_kinds: tuple[Kind, ...]
    blocks: tuple[Block, ...]
    timeline: Timeline | None
    _keys: list[np.ndarray] = dataclasses.field(repr=False)
    remote_edges: RemoteEdges | None = None

    def __init__(
        self,
        adjacency: Any = None,
        features: Any = None,
        labels: ArrayLike | None = None,
        *,
        classes: Any = None,
        node_ids: Any = None,
        split: Split | None = None,
        name: str = "graph",
        encoding: Mapping[str, Any] | None = None,
        task: Task = "class",
        relations: Sequence[Relation] | None = None,
        num_nodes: int | None = None,
        kind: str = NODE,
        other_kinds: Sequence[Kind] = (),
        blocks: Sequence[Block] = (),
        timeline: Timeline | None = None,
    ) -> None:
        if (relations is None) != (num_nodes is None) or (relations is None) == (adjacency is None):
            raise InputError("Give a Graph either an adjacency, or relations and num_nodes.")
        edges = {"adjacency": adjacency} if relations is None else {"relations": relations}
        given = {"features": features, "labels": labels, "classes": classes, "node_ids": node_ids}
        given |= {"split": split, "name": name, "encoding": encoding, "task": task, "blocks": blocks}
        given |= {"kind": kind, "other_kinds": tuple(other_kinds), "timeline": timeline}
        self._assign(given | edges, num_nodes)

    def _assign(self, changes: dict[str, Any], num_nodes: int | None = None) -> None:
        """Check and store the changed fields alone, so that relabelling a large graph is cheap."""
        state = self.__dict__
        state.update(changes)
        if changes.keys() & {"node_ids", "adjacency"} or num_nodes is not None:
            state["_keys"] = []
        if "adjacency" in changes:
            own = Relation("edges", self.adjacency, self.kind, self.kind)
            if not own.edges.shape[0]:
                raise InputError("The adjacency has shape (0, 0). A graph needs some nodes.")
            across = [each for each in state.get("relations", ()) if not self._is_within(each)]
            state["relations"], state["adjacency"] = (own, *across), own.symmetric
        elif "relations" in changes:
            state["relations"] = tuple(self.relations)
            state["adjacency"] = self._merged_edges(self.num_nodes if num_nodes is None else num_nodes)
        if "features" in changes:
            state["features"] = checked_features(self.features, self.num_nodes)
        if changes.keys() & {"features", "blocks"}:
            state["blocks"] = blocks_of(self.features, tuple(changes.get("blocks", ())))
        if changes.keys() & {"labels", "task"}:
            width = 0 if state["classes"] is None else len(self.classes)
            state["labels"] = checked_labels(self.labels, self.task, self.num_nodes, width)
        if "classes" in changes:
            names = range(self._classes_needed()) if state["classes"] is None else self.classes
            state["classes"] = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
        if changes.get("node_ids") is not None:
            state["node_ids"] = read_only(np.array([str(node) for node in changes["node_ids"]], dtype=object))
            if len(set(state["node_ids"])) != len(state["node_ids"]):
                raise InputError("Some node ids repeat. Give each node its own id.")
        self._check_consistent()

    def _is_within(self, relation: Relation) -> bool:
        return relation.source == relation.target == self.kind

    def _merged_edges(self, num_nodes: int) -> sp.csr_array:
        check_size("nodes", num_nodes)
        sizes = {kind.name: kind.size for kind in self.other_kinds} | {self.kind: num_nodes}
        if len(sizes) <= len(self.other_kinds) or not num_nodes:
            raise InputError(f"Each kind needs a name of its own, and {self.kind!r} needs some nodes.")
        if len({relation.name for relation in self.relations}) < len(self.relations):
            raise InputError("Two relations have the same name. Give each its own.")
        for relation in self.relations:
            if (wanted := (sizes.get(relation.source), sizes.get(relation.target))) != relation.edges.shape:
                raise InputError(
                    f"The relation {relation.name!r} has shape {relation.edges.shape}, but its kinds "
                    f"{relation.source!r} and {relation.target!r} have {wanted[0]} and {wanted[1]} nodes."
                )
        within = [relation.symmetric for relation in self.relations if self._is_within(relation)]
        merged = within[0] if within else compact_csr(sp.csr_array((num_nodes, num_nodes)))
        for edges in within[1:]:
            merged = compact_csr(merged.maximum(edges))
        return merged

    def _classes_needed(self) -> int:
        if self.task == "class":
            return int(self.labels.max()) + 1
        return self.labels.shape[1] if self.task == "multi-label" else 0

    def _check_consistent(self) -> None:
        for what in ("features", "labels", "node_ids"):
            value = getattr(self, what)
            if value is not None and value.shape[0] != self.num_nodes:
                raise InputError(f"There are {value.shape[0]} rows of {what} for {self.num_nodes} nodes.")
        if self.timeline and len(self.timeline.examples) != self.num_nodes:
            raise InputError(f"There are {len(self.timeline.examples)} examples for {self.num_nodes} rows.")
        needed = self._classes_needed()
        enough = needed <= self.num_classes if self.task == "class" else needed == self.num_classes
        if not enough or len(set(self.class_names)) != self.num_classes:
            raise InputError(f"The labels need {needed} distinct classes; got {self.classes}.")
        for role, rows in self.split.parts().items() if self.split else ():
            if rows.size and rows[-1] >= self.num_nodes:
                raise InputError(
                    f"The {role} nodes include row {rows[-1]}, but there are {self.num_nodes} nodes."
                )
            if role != "test" and (unlabelled := rows[~known_mask(self.labels[rows])]).size:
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
        """Build from row numbers. A repeated unweighted edge counts once; repeated weights add up.

        Args:
            sources: (edges,) the row number of each edge's first node.
            targets: (edges,) that of its second.
            num_nodes: how many nodes there are, with or without an edge.
            weights: (edges,) numbers that are not negative.
            rest: other arguments of the constructor, such as ``features`` and ``labels``.
        """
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
        events = Events(rows, columns, (num_nodes, num_nodes), None if weights is None else values)
        return cls(events.matrix(), **rest)

    @classmethod
    def from_timeline(cls, timeline: Timeline, labels: ArrayLike | None = None, **rest: Any) -> Self:
        """A graph with a row for each example. A model makes their features, each as of its time.

        Args:
            labels: one for each example, as in the constructor.
            rest: other arguments of the constructor, such as ``classes``, ``task`` and ``split``.
        """
        return cls(
            labels=labels,
            relations=[],
            num_nodes=len(timeline.examples),
            node_ids=timeline.example_ids,
            kind=timeline.examples.kind,
            timeline=timeline,
            **rest,
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed; the others are shared."""
        if unknown := set(changes) - {field.name for field in dataclasses.fields(self)}:
            raise TypeError(f"Graph has no field {sorted(unknown)[0]!r}")
        return self._copy(changes)

    def _copy(self, changes: dict[str, Any], num_nodes: int | None = None) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        copy._assign(changes, num_nodes)
        return copy

    def for_fitting(self) -> Self:
        """The graph as a fit may see it: labels outside training and validation are gone."""
        split = self.known_split
        seen = Split(split.train, split.val, chosen=split.chosen)
        return self.replace(labels=only_at(self.labels, split.visible), split=seen)

    def subgraph(self, rows: np.ndarray) -> Self:
        """The graph on these rows, in their order, without a split. Other kinds keep all their nodes."""

        def narrowed(relation: Relation) -> Relation:
            edges = relation.edges[rows] if relation.source == self.kind else relation.edges
            edges = edges[:, rows] if relation.target == self.kind else edges
            if relation.events is None:
                return dataclasses.replace(relation, edges=edges)
            ends = zip((relation.source, relation.target), relation.edges.shape, strict=True)
            kept = (np.arange(size)[rows if kind == self.kind else slice(None)] for kind, size in ends)
            return dataclasses.replace(relation, edges=edges, events=relation.events.among(*kept))

        labels = self.labels[rows]
        changes = {
            "relations": map(narrowed, self.relations),
            "features": None if self.features is None else self.features[rows],
            "blocks": self.blocks,
            "labels": labels,
            "node_ids": None if self.node_ids is None else self.node_ids[rows],
            "split": None,
            "timeline": self.timeline and self.timeline.take(rows),
        }
        return self._copy(changes, len(labels))

    @property
    def known(self) -> np.ndarray:
        """A mask of the nodes that have a label."""
        return known_mask(self.labels)

    @property
    def strata(self) -> np.ndarray:
        """What splits and folds are balanced by: each node's class, 0 in the other tasks, -1 if unknown."""
        return self.labels if self.task == "class" else np.where(self.known, 0, UNKNOWN)

    @property
    def known_split(self) -> Split:
        """The split; without one, every known label is a training label."""
        return self.split or Split(np.flatnonzero(self.known))

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Every kind of node, the one to label first."""
        own = object.__new__(Kind)  # its features were checked already, and that reads all of them
        own.__dict__.update(name=self.kind, size=self.num_nodes, features=self.features)
        own.__dict__.update(blocks=self.blocks, node_ids=self.node_ids, keys=self.keys)
        return (own, *self.other_kinds)

    @property
    def keys(self) -> np.ndarray:
        """A hash of each node's id. Copies with the same nodes share the work."""
        if not self._keys:
            self._keys.append(id_keys(self.node_ids, self.num_nodes))
        return self._keys[0]

    @property
    def is_linked(self) -> bool:
        """Whether it has several kinds or relations."""
        return bool(self.other_kinds) or len(self.relations) > 1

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

    def fingerprint(self, directions: bool = False) -> str:
        """A short hash of the edges and features. The direction of a sole relation counts only if asked."""
        digest = hashlib.sha256(self.timeline.fingerprint() if self.timeline else b"")
        relations: list[Any] = [relation.edges for relation in self.relations if directions or self.is_linked]
        for events in (relation.events for relation in self.relations if relation.events):
            relations += [events.features, np.stack([events.source, events.target])]
        for matrix in (self.adjacency, self.features, *relations, *(k.features for k in self.other_kinds)):
            if matrix is not None:
                digest.update(repr(matrix.shape).encode())
                dense = isinstance(matrix, np.ndarray)
                for part in row_blocks(matrix) if dense else [getattr(matrix, name) for name in _CSR_PARTS]:
                    digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        return (
            f"Graph({self.name!r}, nodes={self.num_nodes}, edges={self.num_edges}, "
            f"features={self.num_features}, classes={self.num_classes})"
        )
