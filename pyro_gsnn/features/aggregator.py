"""Short paths of relations from the nodes to label, and means along them. No product of two is formed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Relation
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.sparse import SparseMatrix

Way = Literal["out", "in", "both"]
_REVERSE: dict[Way, Way] = {"out": "in", "in": "out", "both": "both"}
# Past this many nodes, passes over the graph are most of the time, and their results most of the memory.
_LARGE = 200_000


class Step(NamedTuple):
    """Along a relation's edges, against them, or either way."""

    relation: str
    way: Way

    @property
    def reverse(self) -> "Step":
        return Step(self.relation, _REVERSE[self.way])


Path = tuple[Step, ...]


def reverse(path: Path) -> Path:
    return tuple(step.reverse for step in reversed(path))


@dataclass(frozen=True, eq=False)
class Aggregator:
    """A graph's relations as operators on a device, each made on first use.

    ``instead`` stands in for the graph's relation of that name.
    """

    graph: Graph
    device: torch.device
    instead: Relation | None = None
    _reversed: dict[str, sp.csr_array] = field(default_factory=dict)
    _means: dict[Step, SparseMatrix] = field(default_factory=dict)

    @property
    def is_large(self) -> bool:
        return self.graph.num_nodes > _LARGE

    def relabelled(self, graph: Graph) -> "Aggregator":
        """For a graph with the same edges. The two share their operators."""
        return replace(self, graph=graph)

    def _relation(self, step: Step) -> Relation:
        for relation in (self.instead, *self.graph.relations):
            if relation and relation.name == step.relation:
                return relation
        if len(self.graph.relations) == 1:  # a sole relation is the fit's, whatever its file is called now
            return self.graph.relations[0]
        raise InputError(
            f"The model reads the relation {step.relation!r}, which this graph lacks. It has "
            f"{', '.join(repr(each.name) for each in self.graph.relations)}. Give the fit's tables of edges."
        )

    def is_directed(self, step: Step) -> bool:
        return self._relation(step).directed

    def edges(self, step: Step) -> sp.csr_array:
        relation = self._relation(step)
        if step.way == "both":
            return relation.symmetric
        if step.way == "out":
            return relation.edges
        if step.relation not in self._reversed:
            self._reversed[step.relation] = sp.csr_array(relation.edges.T)
        return self._reversed[step.relation]

    def end(self, path: Path) -> int:
        """The position in ``graph.kinds`` of the kind that a path ends at."""
        relation = self._relation(path[-1])
        name = relation.source if path[-1].way == "in" else relation.target
        return [kind.name for kind in self.graph.kinds].index(name)

    def steps_from(self, kind: int) -> Iterator[Step]:
        """Each relation once; one within a kind without its direction."""
        name = self.graph.kinds[kind].name
        for relation in self.graph.relations:
            if relation.edges.nnz and name in (relation.source, relation.target):
                within, forward = relation.source == relation.target, relation.source == name
                yield Step(relation.name, "both" if within else "out" if forward else "in")

    def operator(self, step: Step) -> SparseMatrix:
        """The weighted mean over one step; 0 for a node without such an edge."""
        if step not in self._means:
            self._means[step] = SparseMatrix(unit_sum_rows(self.edges(step)), self.device)
        return self._means[step]

    def mean(self, path: Path, values: Tensor) -> Tensor:
        """Of the ``values`` of the nodes at which a random walk along the path ends."""
        for step in reversed(path):
            values = self.operator(step) @ values
        return values

    def return_chance(self, step: Step) -> Tensor:
        """(nodes, 1): that a walk along the step and back ends where it began."""
        there, back = (unit_sum_rows(self.edges(each)) for each in (step, step.reverse))
        return torch.tensor((there * back.T).sum(axis=1)[:, None], dtype=torch.float32, device=self.device)

    def shuffled(self, step: Step) -> "Aggregator":
        """With each edge of this relation turned round at random."""
        relation = self._relation(step)
        edges = relation.edges.tocoo()
        turned = torch.rand(edges.nnz, device="cpu").numpy() < 0.5
        ends = np.where(turned, edges.col, edges.row), np.where(turned, edges.row, edges.col)
        changed = replace(relation, edges=sp.csr_array((edges.data, ends), shape=edges.shape))
        return Aggregator(self.graph, self.device, changed)

    def follows_row_order(self, step: Step) -> bool:
        """Whether all edges point down the rows, or all up, as when a file lists each pair once."""
        edges = self._relation(step).edges
        return sp.triu(edges).nnz in (0, edges.nnz)

    def degrees(self, step: Step) -> Tensor:
        """(nodes, 2): the logarithms of the number of edges and of their total weight."""
        edges = self.edges(step)
        sums = np.stack([np.diff(edges.indptr), edges.sum(axis=1)], axis=1)
        return torch.tensor(np.log1p(sums), dtype=torch.float32, device=self.device)

    def describe(self, path: Path) -> str:
        """In the user's names, such as "writes > cites (in)"."""
        within = [
            (each := self._relation(step)).source == each.target and step.way != "both" for step in path
        ]
        return " > ".join(
            step.relation + f" ({step.way})" * marked for step, marked in zip(path, within, strict=True)
        )
