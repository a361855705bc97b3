"""The links that may have moved a node's prediction. Nodes are counted through all kinds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.explanation.candidates import Removal
from pyro_gsnn.explanation.reasons import Reason
from pyro_gsnn.explanation.trials import kind_starts
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.graph.normalise import mean_weight

_MOST_AT_TWO_STEPS = 6  # each costs a prediction


@dataclass(frozen=True, eq=False)
class Links:
    """``graph`` has the labels of the fit."""

    graph: Graph
    task: BaseTask[Any]

    @cached_property
    def edges(self) -> sp.csr_array:
        return merged_adjacency(self.graph)

    @cached_property
    def starts(self) -> np.ndarray:
        return kind_starts(self.graph)

    @cached_property
    def labelled(self) -> np.ndarray:
        labelled = np.zeros(self.starts[-1], bool)
        labelled[self.graph.known_split.train] = True
        return labelled

    @cached_property
    def by_way(self) -> dict[int, tuple[sp.csr_array, int]]:
        """Edges from the nodes to label, with a mean weight of 1, and the first number of their ends' kind.

        A way is twice a relation's position, plus 1 against its direction.
        """
        graph, found = self.graph, {}
        first = dict(zip((kind.name for kind in graph.kinds), self.starts.tolist(), strict=False))
        for place, relation in enumerate(graph.relations):
            unit = mean_weight(relation.edges)
            edges = relation.edges if unit == 1 else relation.edges / unit
            if relation.source == graph.kind:
                found[2 * place] = edges, first[relation.target]
            if relation.target == graph.kind and (relation.directed or relation.source != graph.kind):
                found[2 * place + 1] = sp.csr_array(edges.T), first[relation.source]
        return found

    def _linked_to(self, node: int) -> np.ndarray:
        return self.edges.indices[self.edges.indptr[node] : self.edges.indptr[node + 1]]

    def reason(self, node: int) -> Reason:
        """That names the node as a neighbour."""
        place = int(np.searchsorted(self.starts, node, "right")) - 1
        kind, label = self.graph.kinds[place], None
        if self.labelled[node]:
            label = self.task.written(self.graph.labels[[node]])[0].as_py()
            label = (label or "none") if isinstance(label, str) else in_units(label)
        name = kind.ids_at(np.array([node - self.starts[place]]))[0]
        return Reason("neighbour", name, value=label, source=kind.name if self.graph.other_kinds else None)

    def neighbours(self, node: int, near: np.ndarray, most: int) -> list[Removal]:
        """Those linked to it, labelled ones first, and labelled ones of ``near`` at two steps."""
        linked = self._linked_to(node)
        ranks = dict(zip(near.tolist(), range(len(near)), strict=True))
        closest = np.array([ranks.get(other, len(near)) for other in linked.tolist()], np.int64)
        direct = linked[np.lexsort((closest, ~self.labelled[linked]))][:most]
        found = [Removal(self.reason(other), neighbour=other) for other in direct.tolist()]
        further = near[1:][self.labelled[near[1:]] & ~np.isin(near[1:], linked)]
        for other in further[:_MOST_AT_TWO_STEPS].tolist():
            if len(between := direct[np.isin(direct, self._linked_to(other))]):
                reason = replace(self.reason(other), via=self.reason(between[0]).name)
                found.append(Removal(reason, neighbour=other))
        return found

    def relations(self, node: int) -> list[Removal]:
        """Those that it has links of, if the graph has several."""
        found = []
        for place, relation in enumerate(self.graph.relations if len(self.graph.relations) > 1 else ()):
            leaves = relation.source == self.graph.kind and relation.edges[[node]].nnz
            if leaves or (relation.target == self.graph.kind and (relation.edges.indices == node).any()):
                found.append(Removal(Reason("relation", relation.name), relation=place))
        return found

    def completed(self, nodes: np.ndarray) -> np.ndarray:
        """With a node of each kind and a labelled one, without which a model may not know the graph."""
        nodes = nodes.astype(np.int64)
        kinds = np.searchsorted(self.starts, nodes, "right") - 1
        missing = np.delete(self.starts[:-1], kinds)
        labelled = self.graph.known_split.train[: int(not self.labelled[nodes].any())]
        return np.unique(np.concatenate([nodes, missing, labelled]))
