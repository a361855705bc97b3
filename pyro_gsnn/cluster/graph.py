"""A graph that lies in partitions, and the few of its nodes that the client holds."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyro_gsnn.cluster.aggregator import ClusterEdges
from pyro_gsnn.cluster.edges import PartitionedEdges
from pyro_gsnn.cluster.inputs import Inputs
from pyro_gsnn.cluster.nodes import ANY, GIVEN, MOST_GATHERED, TESTED, PartitionedNodes
from pyro_gsnn.cluster.partitions import Partitions, keys_of, lots_of
from pyro_gsnn.cluster.passes import Passes
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.data.tables.cells import texts
from pyro_gsnn.errors import InputError

_NONE = np.empty(0, np.int64)
_OF_THE_GATHERED = ("Nodes", "Edges", "Edge homophily", "Label correlation")
_UNSERVED_ADVICE = re.compile(r" To keep [^.]*, give --unknown-nodes add.*")


@dataclass(frozen=True, eq=False)
class PartitionedGraph:
    """``gathered`` has the labelled nodes and a sample of the others, with ``remote`` edges.

    ``keys`` are those of the gathered nodes.
    """

    workers: Workers
    nodes: PartitionedNodes
    edges: PartitionedEdges
    remote: ClusterEdges
    gathered: LoadedGraph
    keys: np.ndarray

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
        partitions = Partitions(workers.scratch, count or inputs.partitions_for(workers.memory_limits))
        nodes = PartitionedNodes.spread(replace(inputs, split=[]) if draws else inputs, partitions, workers)
        if draws and nodes.shares[GIVEN] < 1:
            raise InputError(
                f"With --scheduler a split is drawn from at most {MOST_GATHERED[GIVEN]:,} labels, and there "
                f"are {nodes.sizes[GIVEN]:,}. Give the nodes a column that says train or test instead."
            )
        gathered = inputs.load(nodes.gather(wanted, workers))
        edges = PartitionedEdges.build(inputs, partitions, workers)
        assert gathered.graph.encoding is not None
        passes = Passes(nodes, gathered.graph.encoding["blocks"], workers)
        remote = ClusterEdges(passes, edges.pairs, edges.mean_weight)
        gathered = replace(gathered, graph=gathered.graph.replace(remote_edges=remote))
        return cls(workers, nodes, edges, remote, gathered, keys_of(texts(gathered.graph.ids)))

    @property
    def sample(self) -> np.ndarray:
        """The gathered rows that are a random sample of all nodes."""
        return np.flatnonzero(lots_of(self.keys) < self.nodes.shares[ANY])

    def described(self, gathered: LoadedGraph) -> LoadedGraph:
        """With what is true of the whole graph in place of what is true of the gathered rows alone."""
        reading, nodes, edges = gathered.reading, self.nodes, self.edges
        lonely = f" ({edges.isolated:,} without an edge)" if edges.isolated else ""
        facts = [
            ("Nodes", f"{len(nodes):,}{lonely}, in {nodes.partitions.count:,} partition(s)"),
            ("Edges", f"{edges.pairs:,} linked pairs{', weighted' if nodes.inputs.weight else ''}"),
            ("Gathered", f"{len(self.keys):,} nodes, from which the columns' types and scales are taken"),
            *(fact for fact in reading.facts if fact[0] not in _OF_THE_GATHERED),
        ]
        notes = [
            *reading.notes,
            *edges.reading.notes,
            "On a cluster, edges are read without their direction.",
        ]
        warnings = [*reading.warnings, *edges.reading.warnings]
        if nodes.shares[TESTED] < 1:
            notes.append(f"A random sample of the {nodes.sizes[TESTED]:,} test labels is scored.")
        if nodes.shares[GIVEN] < 1 and nodes.inputs.encoding is None:
            warnings.append(
                f"Of {nodes.sizes[GIVEN]:,} given labels, a random {nodes.shares[GIVEN]:.1%} are gathered. "
                "The other nodes are taken to have none."
            )
        elif nodes.shares[GIVEN] < 1:
            notes.append(f"Of {nodes.sizes[GIVEN]:,} given labels, only those that are gathered are counted.")
        notes = [note for note in notes if "--edge-type-column" not in note]  # which a cluster refuses
        notes, warnings = ([_UNSERVED_ADVICE.sub("", text) for text in each] for each in (notes, warnings))
        return replace(gathered, reading=replace(reading, facts=facts, notes=notes, warnings=warnings))
