"""What was understood of the input, for showing before a fit."""

from dataclasses import dataclass, field

import numpy as np

from pyro_gsnn.data.leaks import leak_warnings
from pyro_gsnn.graph import UNKNOWN, Graph

_MOST_LISTED = 30
_FEWEST_EDGES_TO_JUDGE = 30


@dataclass
class Reading:
    """Facts about a graph and how it was read. Nothing here depends on a test label.

    Attributes:
        facts: (name, value) pairs, such as the number of nodes.
        columns: (column, how it was read) pairs.
        class_counts: the labels of each class that a fit may see.
        notes: what was merged, dropped or guessed.
        warnings: what may spoil the result.
    """

    facts: list[tuple[str, str]] = field(default_factory=list)
    columns: list[tuple[str, str]] = field(default_factory=list)
    class_counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """The reading as plain text."""
        lines = _aligned(self.facts)
        counts = [(name, f"{count:,}") for name, count in self.class_counts.items()]
        for title, pairs in (("Columns", self.columns), ("Labels for each class", counts)):
            if pairs:
                lines += [f"{title}:", *(f"  {line}" for line in _aligned(pairs[:_MOST_LISTED]))]
            if len(pairs) > _MOST_LISTED:
                lines.append(f"  and {len(pairs) - _MOST_LISTED:,} more")
        return lines + [f"Note: {note}" for note in self.notes] + [f"Warning: {w}" for w in self.warnings]


@dataclass(frozen=True, eq=False)
class LoadedGraph:
    """A graph, how it was read, and the columns to copy to the output (name -> text of each node)."""

    graph: Graph
    reading: Reading
    kept: dict[str, np.ndarray] = field(default_factory=dict)


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    width = min(max((len(name) for name, _ in pairs), default=0), 40)
    return [f"{name:<{width}}  {value}" for name, value in pairs]


def _homophily(graph: Graph, labels: np.ndarray) -> tuple[int, int]:
    """Edges between labelled nodes: those within a class, and all."""
    known = np.flatnonzero(labels != UNKNOWN)
    edges = graph.adjacency[known][:, known].tocoo()
    return int((labels[known][edges.row] == labels[known][edges.col]).sum()) // 2, edges.nnz // 2


def describe(graph: Graph) -> Reading:
    """The size of any graph, its labels for each class and its edge homophily, without its test labels."""
    labels = graph.for_fitting().labels
    counts = np.bincount(labels[labels != UNKNOWN], minlength=graph.num_classes)
    isolated = int((np.diff(graph.adjacency.indptr) == 0).sum())
    weighted = bool((graph.adjacency.data != 1).any())
    features = (
        "none; the graph's structure stands in" if graph.features is None else f"{graph.num_features:,}"
    )
    reading = Reading(class_counts=dict(zip(graph.class_names, counts.tolist(), strict=True)))
    reading.facts += [
        ("Nodes", f"{graph.num_nodes:,}" + (f" ({isolated:,} without an edge)" if isolated else "")),
        ("Edges", f"{graph.num_edges:,} undirected" + (", weighted" if weighted else "")),
        ("Features", features),
    ]
    if not counts.any():
        return reading
    reading.facts.append(("Labels", f"{counts.sum():,} in {np.count_nonzero(counts):,} classes"))
    if graph.split:
        sizes = (f"{len(rows):,} {role}" for role, rows in graph.split.parts().items() if len(rows))
        reading.facts.append(("Split", ", ".join(sizes)))
    alike, linked = _homophily(graph, labels)
    chance = float(((counts / counts.sum()) ** 2).sum())
    homophily = "unknown: no edge joins two labelled nodes"
    if linked:
        homophily = (
            f"{alike / linked:.2f} over {linked:,} edges between labelled nodes ({chance:.2f} by chance)"
        )
    reading.facts.append(("Edge homophily", homophily))
    if linked >= _FEWEST_EDGES_TO_JUDGE and alike / linked < chance + 0.1 * (1 - chance):
        reading.warnings.append(
            "Linked nodes share a class hardly more often than by chance, so the edges may not help. "
            "Compare the result with the features-only baseline."
        )
    if untaught := [name for name, count in reading.class_counts.items() if count == 0]:
        reading.warnings.append(
            f"{len(untaught):,} class(es), such as {untaught[0]!r}, have no label that the fit may see."
        )
    reading.warnings += leak_warnings(graph, labels)
    return reading
