"""The labels that a model was given, kept with it so that a later graph needs none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyro_gsnn.graph.completion import of_whole
from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.labels import UNKNOWN
from pyro_gsnn.graph.split import Split

_ROLES = ("train", "val", "calibration")
_SIGNATURE_WIDTH = 8  # numbers a node: enough to tell other features apart, and small to save
_MOST_SIGNATURES = 1000  # a sample is enough to recognise a graph


def _signatures(graph: Graph, rows: np.ndarray, width: int) -> np.ndarray:
    """A fixed projection of the features. Sines, as numpy's random streams may change between releases."""
    if graph.features is None or not width:
        return np.zeros((len(rows), 0), np.float32)
    angles = np.outer(np.arange(1.0, graph.num_features + 1) ** 1.5, np.sqrt(np.arange(width) + 1.5))
    for block in graph.blocks:
        if block.kind == "edges":  # a model adds these, and they change as the graph grows
            angles[block.start : block.stop] = 0
    return np.asarray(graph.features[rows] @ np.sin(angles), np.float32)


def labels_among(classes: Sequence[Any] | np.ndarray, graph: Graph) -> np.ndarray:
    """The graph's labels in terms of ``classes``, matched by name.

    Any other class is unknown, or in a set of classes is left out.
    """
    if graph.task == "number":
        return graph.labels
    known = {str(name): position for position, name in enumerate(classes)}
    positions = np.array([*(known.get(name, UNKNOWN) for name in graph.class_names), UNKNOWN])
    if graph.task == "class":
        return positions[graph.labels]
    labels, shared = np.zeros((graph.num_nodes, len(known)), np.float32), np.flatnonzero(positions >= 0)
    labels[:, positions[shared]] = graph.labels[:, shared]
    labels[~graph.known] = np.nan
    return labels


@dataclass(frozen=True, eq=False)
class GivenLabels:
    """A hash of each labelled node's id, with its class and role.

    The features of a sample (``signed``) tell the same nodes from another graph's that reuse their ids.
    """

    keys: np.ndarray
    labels: np.ndarray
    roles: np.ndarray
    signed: np.ndarray
    signatures: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> Self:
        parts = [getattr(graph.known_split, role) for role in _ROLES]
        rows, roles = np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
        signed = np.arange(0, len(rows), math.ceil(len(rows) / _MOST_SIGNATURES))
        signatures = _signatures(graph, rows[signed], _SIGNATURE_WIDTH)
        return cls(graph.keys[rows], graph.labels[rows], roles.astype(np.int8), signed, signatures)

    @property
    def training_keys(self) -> np.ndarray:
        return self.keys[self.roles == _ROLES.index("train")]

    def restored(self, graph: Graph, classes: np.ndarray) -> Graph:
        """The graph with these labels and roles in place of its own; with none if it is another graph."""
        slots = rows_of(self.keys, graph.keys)  # Copies of a node share its key.
        rows, first = np.flatnonzero(slots >= 0), np.full(len(self.keys), -1)
        first[slots[rows[::-1]]] = rows[::-1]
        rows = rows if of_whole(self._same_nodes(graph, first[self.signed])) else rows[:0]
        unknown = np.nan if self.labels.dtype.kind == "f" else UNKNOWN
        labels = np.full((graph.num_nodes, *self.labels.shape[1:]), unknown, self.labels.dtype)
        labels[rows] = self.labels[slots[rows]]
        split = Split(**{role: rows[self.roles[slots[rows]] == at] for at, role in enumerate(_ROLES)})
        return graph.replace(labels=labels, classes=classes, split=split)

    def _same_nodes(self, graph: Graph, rows: np.ndarray) -> bool:
        """Whether most lie much nearer to where they were than two nodes lie to each other."""
        now, then = _signatures(graph, rows[rows >= 0], self.signatures.shape[1]), self.signatures[rows >= 0]
        if not now.size:
            return True
        moved = np.median(((now - then) ** 2).sum(axis=1))
        usual = np.median(((self.signatures - np.roll(self.signatures, 1, axis=0)) ** 2).sum(axis=1))
        return bool(moved <= 0.2 * usual + 1e-9)
