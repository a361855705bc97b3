"""What was understood of the input, for showing before a fit."""

import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from pyro_gsnn.data.affinity import Affinity, along_edges, label_vectors, through_neighbours
from pyro_gsnn.data.leaks import leak_warnings
from pyro_gsnn.data.timeline_facts import timeline_facts
from pyro_gsnn.errors import ReadingWarning
from pyro_gsnn.graph import Graph, Relation

if TYPE_CHECKING:
    from pyro_gsnn.data.own_columns import OwnColumns

_MOST_LISTED = 30  # lines; about a screen
_FEWEST_EDGES_TO_JUDGE = 30  # a correlation over fewer is mostly noise
_SLIGHT = 0.1  # a correlation below this is conventionally none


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
    """A graph, how it was read, and the columns to copy to the output (name -> text of each node).

    ``reader_warnings`` are those of the reading that the graph itself no longer shows.
    ``own_columns`` holds the cells of each kind of node, by its name, if tables were read.
    """

    graph: Graph
    reading: Reading
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    reader_warnings: tuple[str, ...] = ()
    own_columns: dict[str, "OwnColumns"] = field(default_factory=dict)


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    width = min(max((len(name) for name, _ in pairs), default=0), 40)
    return [f"{name:<{width}}  {value}" for name, value in pairs]


def _isolated(graph: Graph) -> int:
    """Nodes to label that no relation reaches."""
    linked = np.diff(graph.adjacency.indptr) > 0
    for relation in graph.relations:
        if relation.source == graph.kind != relation.target:
            linked |= np.diff(relation.edges.indptr) > 0
        elif relation.target == graph.kind != relation.source:
            linked[relation.edges.indices] = True
    return int((~linked).sum())


def _edge_count(relation: Relation) -> str:
    edges, weighted = relation.edges, ", weighted" if (relation.edges.data != 1).any() else ""
    if relation.source != relation.target:
        return f"{edges.nnz:,} from {relation.source} to {relation.target}{weighted}"
    pairs = relation.symmetric.nnz // 2
    if not relation.directed:
        return f"{pairs:,} undirected{weighted}"
    return f"{pairs:,} linked pairs, {2 * pairs - edges.nnz:,} of them given one way only{weighted}"


def _sizes(graph: Graph) -> list[tuple[str, str]]:
    if graph.timeline:
        return timeline_facts(graph.timeline)
    isolated, kind = _isolated(graph), f" of the kind {graph.kind}" if graph.other_kinds else ""
    facts = [
        ("Nodes", f"{graph.num_nodes:,}{kind}" + (f" ({isolated:,} without an edge)" if isolated else ""))
    ]
    for each in graph.other_kinds:
        features = "no" if each.features is None else f"{each.features.shape[1]:,}"
        facts.append((f"Kind {each.name}", f"{each.size:,} nodes, {features} features"))
    if graph.is_linked:
        total = sum(relation.num_edges for relation in graph.relations)
        facts.append(("Edges", f"{total:,} in {len(graph.relations):,} relation(s)"))
        facts += [(f"Relation {each.name}", _edge_count(each)) for each in graph.relations[:_MOST_LISTED]]
    else:
        facts.append(("Edges", _edge_count(graph.relations[0]) if graph.relations else "0"))
    features = (
        "none; the graph's structure stands in" if graph.features is None else f"{graph.num_features:,}"
    )
    return [*facts, ("Features", features)]


def _label_count(graph: Graph, known: np.ndarray, counts: np.ndarray) -> str:
    if graph.task == "number":
        least, median, most = np.quantile(graph.labels[known], [0, 0.5, 1])
        return f"{len(known):,} numbers from {least:,.6g} to {most:,.6g}, median {median:,.6g}"
    classes = (
        f"{len(known):,} in {np.count_nonzero(counts):,} class{'' if np.count_nonzero(counts) == 1 else 'es'}"
    )
    return classes + (f", {counts.sum() / len(known):.1f} a node" if graph.task == "multi-label" else "")


def _affinity_text(affinity: Affinity | None, task: str, pairs: str) -> str:
    if affinity is None:
        return f"unknown: there are no {pairs}"
    over = f"over {affinity.pairs:,} {pairs}"
    if task == "class":
        return f"{affinity.observed:.2f} {over} ({affinity.chance:.2f} by chance)"
    correlation = affinity.correlation
    return "unknown: their labels are the same" if correlation is None else f"{correlation:.2f} {over}"


def _add_affinities(graph: Graph, known: np.ndarray, reading: Reading) -> None:
    """Only a graph of one relation is judged: in others, longer paths may carry what single edges don't."""
    vectors, pairs = label_vectors(graph, known), "edges between labelled nodes"
    title = "Edge homophily" if graph.task == "class" else "Label correlation"
    if graph.is_linked:
        for each in graph.relations[:_MOST_LISTED]:
            if each.source == each.target == graph.kind:
                text = _affinity_text(
                    along_edges(each.symmetric[known][:, known], vectors), graph.task, pairs
                )
            elif graph.kind in (each.source, each.target):
                own = each.source == graph.kind
                found = through_neighbours((each.edges if own else each.edges.T.tocsr())[known], vectors)
                sharing = f"pairs of labelled nodes with the same {each.target if own else each.source}"
                text = _affinity_text(found, graph.task, sharing)
            else:
                continue
            reading.facts.append((f"{title.removeprefix('Edge ').capitalize()} in {each.name}", text))
        return
    affinity = along_edges(graph.adjacency[known][:, known], vectors)
    reading.facts.append((title, _affinity_text(affinity, graph.task, pairs)))
    if affinity is None or affinity.pairs < _FEWEST_EDGES_TO_JUDGE or affinity.correlation is None:
        return
    figure = f"correlation {affinity.correlation:.2f}"
    if graph.task == "class":
        figure = f"homophily {affinity.observed:.2f}, against {affinity.chance:.2f}"
    if affinity.correlation <= -_SLIGHT:
        reading.notes.append(f"Linked nodes are less alike in their labels than by chance ({figure}).")
    elif affinity.correlation < _SLIGHT and graph.features is not None and not graph.relations[0].events:
        reading.warnings.append(
            f"Linked nodes are about as alike in their labels as by chance ({figure}), so the edges may "
            "not help. Compare the result with the features-only baseline."
        )


def describe(graph: Graph) -> Reading:
    """The size of any graph, its labels and how alike linked nodes are, without its test labels."""
    seen = graph.for_fitting()
    known = np.flatnonzero(seen.known)
    counts = (
        np.zeros(0, int) if graph.task == "number" else label_vectors(seen, known).sum(axis=0).astype(int)
    )
    reading = Reading(_sizes(graph), class_counts=dict(zip(graph.class_names, counts.tolist(), strict=True)))
    if not len(known):
        return reading
    reading.facts.append(("Labels", _label_count(seen, known, counts)))
    if graph.split:
        sizes = (f"{len(rows):,} {role}" for role, rows in graph.split.parts().items() if len(rows))
        reading.facts.append(("Split", ", ".join(sizes)))
    if graph.task == "class" and np.count_nonzero(counts) == 1:
        only = graph.class_names[int(counts.argmax())]
        reading.notes.append(
            f"Every label is {only!r}. That serves only --positive, which ranks by one class."
        )
    elif not graph.timeline:
        _add_affinities(seen, known, reading)
    if untaught := [name for name, count in reading.class_counts.items() if count == 0]:
        reading.warnings.append(
            f"{len(untaught):,} class(es), such as {untaught[0]!r}, have no label that the fit may see."
        )
    reading.warnings += leak_warnings(seen)
    return reading


def described(graph: Graph, reading: Reading, kept: dict[str, np.ndarray] | None = None) -> LoadedGraph:
    """The graph with its description, after what a reader noted in ``reading``."""
    whole = describe(graph)
    notes, found = reading.notes + whole.notes, reading.warnings + whole.warnings
    whole = replace(whole, columns=reading.columns, notes=notes, warnings=found)
    return LoadedGraph(graph, whole, kept or {}, tuple(reading.warnings))


def passed_on(loaded: LoadedGraph) -> Graph:
    """The graph alone, for a public function. Its caller gets the reader's warnings as Python's."""
    for text in loaded.reader_warnings:
        warnings.warn(text, ReadingWarning, stacklevel=3)
    return loaded.graph
