"""A graph that lies in partitions, and the few of its nodes that the client holds."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from pyro_gsnn.cluster.aggregator import ClusterEdges, RemoteRelation
from pyro_gsnn.cluster.edge_rows import RelationName, SentEdges, edge_origins, implied_kind
from pyro_gsnn.cluster.edges import PartitionedRelation, link_relations
from pyro_gsnn.cluster.inputs import Inputs
from pyro_gsnn.cluster.nodes import ANY, GIVEN, MOST_GATHERED, TESTED, PartitionedNodes
from pyro_gsnn.cluster.partitions import Partitions, keys_of, lots_of
from pyro_gsnn.cluster.passes import PartitionedKind, Passes, total_edge_counts
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import LoadedGraph, Reading
from pyro_gsnn.data.tables.cells import texts
from pyro_gsnn.data.tables.edges.links import Link
from pyro_gsnn.data.tables.schema import as_schema
from pyro_gsnn.errors import InputError

_NONE = np.empty(0, np.int64)
_OF_THE_GATHERED = (
    "Nodes",
    "Edges",
    "Kind ",
    "Relation ",
    "Edge homophily",
    "Homophily",
    "Label correlation",
)
_UNSERVED_ADVICE = re.compile(r" To keep [^.]*, give --unknown-nodes add.*")
_MOST_LISTED = 12  # relations; a knowledge graph has hundreds
_NEARLY_ALL = 0.9  # of a link's values are ids of a table, as when one process takes it for a foreign key


def _spread_nodes(inputs: Inputs, count: int, draws: bool, workers: Workers) -> dict[str, PartitionedNodes]:
    nodes = {
        kind: PartitionedNodes.spread(replace(table, split=[]) if draws else table, count, workers)
        for kind, table in inputs.nodes.items()
    }
    if draws and (own := nodes[inputs.specs.kind]).shares[GIVEN] < 1:
        raise InputError(
            f"With --scheduler a split is drawn from at most {MOST_GATHERED[GIVEN]:,} labels, and there "
            f"are {own.sizes[GIVEN]:,}. Give the nodes a column that says train or test instead."
        )
    return nodes


def _missed_keys(links: Sequence[Link], kinds: Mapping[str, PartitionedKind]) -> Iterator[str]:
    """A sample of a table can't show that a link's values are its ids, but one partition of both can."""
    for link in (each for each in links if not kinds[each.target].nodes):
        values = kinds[link.target].partitions.load("keys", 0)
        for name, kind in kinds.items():
            is_sampled = kind.nodes is not None and kind.nodes.shares[ANY] < 1
            if (
                is_sampled
                and len(values)
                and np.isin(values, kind.partitions.load("keys", 0)).mean() >= _NEARLY_ALL
            ):
                yield (
                    f"The values of {link.name!r} are also ids of {name!r}, but each is a node of its own. "
                    f"To link to those, give --link-columns {shlex.quote(f'{link.name}={name}')}."
                )


def _mean_weight(kind: str, relations: Sequence[PartitionedRelation]) -> float:
    """Of the edges within the kind to label, as in one process."""
    own = [each for each in relations if each.is_within and each.name.source == kind]
    entries = sum(each.counts["entries"] for each in own)
    return sum(each.weight for each in own) / entries if entries else 1.0


def _edge_count(relation: PartitionedRelation) -> str:
    what = "linked pairs" if relation.is_within else f"from {relation.name.source} to {relation.name.target}"
    traits = ", with a direction" * relation.is_directed + ", weighted" * relation.weighted
    return f"{relation.pairs:,} {what}{traits}"


@dataclass(frozen=True, eq=False)
class PartitionedGraph:
    """Attributes:
    nodes: of the kind to label.
    gathered: has the labelled nodes and a sample of the others and of each kind, with ``remote`` edges.
    keys: of the gathered nodes to label.
    reading: what the workers have to say of the edges.
    """

    workers: Workers
    nodes: PartitionedNodes
    remote: ClusterEdges
    gathered: LoadedGraph
    keys: np.ndarray
    reading: Reading
    is_for_a_fit: bool

    @classmethod
    def read(
        cls,
        inputs: Inputs,
        workers: Workers,
        count: int | None,
        wanted: np.ndarray = _NONE,
        draws: bool = False,
    ) -> Self:
        """Into ``count`` partitions, gathering the ``wanted`` keys too. ``draws``: a split will be drawn."""
        count, kind, reading = (
            count or inputs.partitions_for(workers.memory_limits),
            inputs.specs.kind,
            Reading(),
        )
        nodes = _spread_nodes(inputs, count, draws, workers)
        rows = {name: each.gather(wanted if name == kind else _NONE, workers) for name, each in nodes.items()}
        columns, fitted = inputs.columns(rows), inputs.encoding and as_schema(inputs.encoding)
        several = len(fitted["edges"] if fitted else columns.edges) + len(columns.declared.links) > 1
        origins = edge_origins(columns, inputs.edges, nodes, several)
        sent = [SentEdges.of(origin, frozenset(nodes), count, workers) for origin in origins]
        gathered = inputs.load(rows, [name for each in sent for name in each.by_relation()])
        graph, kinds = gathered.graph, {}
        assert graph.encoding is not None
        for name, saved in as_schema(graph.encoding)["kinds"].items():
            if table := nodes.get(name):
                kinds[name] = PartitionedKind(table.partitions, len(table), table, saved["blocks"])
                continue
            partitions = Partitions(workers.new_folder(), count)
            kinds[name] = PartitionedKind(partitions, implied_kind(name, sent, partitions, workers), None, [])
            if saved["blocks"] and kinds[name].size:
                raise InputError(
                    f"The model was fitted on columns of {name!r}. Give --nodes {name}=FOLDER too."
                )
        reading.warnings += [] if fitted else _missed_keys(columns.declared.links, kinds)
        names = [RelationName(each.name, each.source, each.target) for each in graph.relations]
        strict, partitions_of = (
            inputs.options.unknown_nodes == "auto",
            {n: k.partitions for n, k in kinds.items()},
        )
        relations = link_relations(sent, names, partitions_of, strict, workers, reading)
        files = Partitions(workers.new_folder(), count)
        passes = Passes(kinds, {each.name.name: each for each in relations}, files, workers)
        remote = ClusterEdges(passes, _mean_weight(kind, relations))
        stand_ins = [
            RemoteRelation(
                each.name,
                each.edges,
                each.source,
                each.target,
                pairs=whole.pairs,
                is_directed=whole.is_directed,
            )
            for each, whole in zip(graph.relations, relations, strict=True)
        ]
        gathered = replace(gathered, graph=graph.replace(relations=stand_ins, remote_edges=remote))
        return cls(workers, nodes[kind], remote, gathered, keys_of(texts(graph.ids)), reading, not fitted)

    @property
    def pairs(self) -> int:
        """Linked pairs, over all relations."""
        return sum(each.pairs for each in self.remote.passes.relations.values())

    @cached_property
    def isolated(self) -> int:
        """Nodes to label that no relation reaches."""
        passes = self.remote.passes
        counts = map(partial(total_edge_counts, passes.own, passes.own_blocks()), range(passes.files.count))
        return sum(int((each == 0).sum()) for each in counts)

    def _sizes(self) -> Iterator[tuple[str, str]]:
        passes = self.remote.passes
        lonely = f" ({self.isolated:,} without an edge)" if self.isolated else ""
        yield "Nodes", f"{len(self.nodes):,}{lonely}, in {passes.files.count:,} partition(s)"
        yield from ((f"Kind {name}", f"{kind.size:,} nodes") for name, kind in list(passes.kinds.items())[1:])
        relations = list(passes.relations.values())
        if not self.gathered.graph.is_linked:
            yield "Edges", _edge_count(relations[0])
            return
        yield "Edges", f"{self.pairs:,} in {len(relations):,} relation(s)"
        yield from ((f"Relation {each.name.name}", _edge_count(each)) for each in relations[:_MOST_LISTED])

    @property
    def sample(self) -> np.ndarray:
        """The gathered rows that are a random sample of all nodes."""
        return np.flatnonzero(lots_of(self.keys) < self.nodes.shares[ANY])

    def described(self, gathered: LoadedGraph) -> LoadedGraph:
        """With what is true of the whole graph in place of what is true of the gathered rows alone."""
        reading, nodes = gathered.reading, self.nodes
        facts = [
            *self._sizes(),
            ("Gathered", f"{len(self.keys):,} nodes, from which the columns' types and scales are taken"),
            *(fact for fact in reading.facts if not fact[0].startswith(_OF_THE_GATHERED)),
        ]
        notes, warnings = [*reading.notes, *self.reading.notes], [*reading.warnings, *self.reading.warnings]
        if nodes.shares[TESTED] < 1:
            notes.append(f"A random sample of the {nodes.sizes[TESTED]:,} test labels is scored.")
        if nodes.shares[GIVEN] < 1 and self.is_for_a_fit:
            warnings.append(
                f"Of {nodes.sizes[GIVEN]:,} given labels, a random {nodes.shares[GIVEN]:.1%} are gathered. "
                "The other nodes are taken to have none."
            )
        elif nodes.shares[GIVEN] < 1:
            notes.append(f"Of {nodes.sizes[GIVEN]:,} given labels, only those that are gathered are counted.")
        notes, warnings = ([_UNSERVED_ADVICE.sub("", text) for text in each] for each in (notes, warnings))
        return replace(gathered, reading=replace(reading, facts=facts, notes=notes, warnings=warnings))
