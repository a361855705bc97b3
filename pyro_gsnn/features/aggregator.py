"""The executor of the feature plan in one process: means along paths. No product of two relations is formed.

cluster/aggregator.py has the other executor, whose workers make the same means.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.signals import Degrees, Encoded, Signal
from pyro_gsnn.features.steps import Path, Step, mean_of_hops
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph import Graph, Relation
from pyro_gsnn.graph.completion import completed, completed_counts, of_whole, uses_record
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.sparse import SparseMatrix

# Past this many nodes, passes over the graph are most of the time, and their results most of the memory.
_LARGE = 200_000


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
    _degrees: dict[Step, Tensor] = field(default_factory=dict)

    has_edges: ClassVar[bool] = True
    """Whether the edges are at hand, so that ``edges``, ``operator`` and ``mean`` work."""

    @staticmethod
    def of(graph: Graph, device: torch.device) -> "Aggregator":
        """The executor that suits where the graph's edges lie."""
        if graph.remote_edges:
            return graph.remote_edges.aggregator(graph, device)
        return _Completing(graph, device) if uses_record() else Aggregator(graph, device)

    @property
    def num_nodes(self) -> int:
        """Of the kind to label, in the whole graph."""
        return self.graph.num_nodes

    @property
    def is_large(self) -> bool:
        """Whether this process holds very many nodes."""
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

    def hops(self, path: Path, signal: Signal, columns: slice = slice(None)) -> Iterator[Tensor]:
        """Without end: (nodes, columns) of the signal, and its mean over the path taken once, twice, ..."""
        return self._repeated(path, self._values(signal, path)[:, columns].contiguous())

    def label_means(self, path: Path, hops: int, labels: TrainingLabels, returns: bool) -> Tensor:
        """(nodes, width + 1) the mean of ``labels.counted``, over the path taken 1 to ``hops`` times.

        Args:
            returns: whether a walk can end where it began. A training node then leaves out its own fold.
        """
        return labels.means(partial(self._mean_of_walks, path, hops), returns)

    def label_means_of_fits(
        self, path: Path, hops: int, fits: Sequence[TrainingLabels], returns: bool
    ) -> list[Tensor]:
        """``label_means`` for each. The first has all labels, and the others lack whole folds of them."""
        if len(fits) == 1 or not (self.is_large and self.has_edges):
            return [self.label_means(path, hops, labels, returns) for labels in fits]
        return fits[0].means_of_fits(fits, partial(self._mean_of_walks, path, hops), returns)

    def _mean_of_walks(self, path: Path, hops: int, values: Tensor) -> Tensor:
        return mean_of_hops(self._repeated(path, values), hops)

    def _repeated(self, path: Path, values: Tensor) -> Iterator[Tensor]:
        while True:
            yield values
            values = self.mean(path, values)

    def _values(self, signal: Signal, path: Path) -> Tensor:
        if isinstance(signal, Encoded):
            return signal.values
        if isinstance(signal, Degrees):
            return self.degrees(signal.step)
        known, keys = signal.keys.cpu().numpy(), self.graph.kinds[self.end(path)].keys
        if np.array_equal(known, keys):
            return signal.values.float()
        found = torch.tensor(rows_of(known, keys), device=self.device)
        return signal.values[found].float() * (found >= 0)[:, None]

    def edge_counts(self, step: Step) -> np.ndarray:
        """(nodes,) each one's number of edges along the step."""
        return np.diff(self.edges(step).indptr)

    def total_edge_counts(self) -> np.ndarray:
        """(nodes,) each one's number of edges, over all relations."""
        return sum(map(self.edge_counts, self.steps_from(0)), np.zeros(self.graph.num_nodes))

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
        if step not in self._degrees:
            sums = np.stack([self.edge_counts(step), self._total_weights(step)], axis=1)
            self._degrees[step] = torch.tensor(np.log1p(sums), dtype=torch.float32, device=self.device)
        return self._degrees[step]

    def _total_weights(self, step: Step) -> np.ndarray:
        return self.edges(step).sum(axis=1)

    def describe(self, path: Path) -> str:
        """In the user's names, such as "writes > cites (in)"."""
        within = [
            (each := self._relation(step)).source == each.target and step.way != "both" for step in path
        ]
        return " > ".join(
            step.relation + f" ({step.way})" * marked for step, marked in zip(path, within, strict=True)
        )


@dataclass(frozen=True, eq=False)
class _Completing(Aggregator):
    """Passes each sum over edges through graph/completion.py, so that a part has the whole graph's."""

    _totals: dict[Step, Tensor] = field(default_factory=dict)

    def mean(self, path: Path, values: Tensor) -> Tensor:
        for step in reversed(path):
            values = completed(self.operator(step) @ values, self._keys(step), self._totals_at_hand(step))
        return values

    def _repeated(self, path: Path, values: Tensor) -> Iterator[Tensor]:
        """Long walks end anywhere, so a change that leaves the part comes back as a shift of the mean."""
        if len(path) != 1 or path[0].way != "both":
            yield from super()._repeated(path, values)
            return
        totals = self._totals_at_hand(path[0])
        of_all = completed(totals, self._keys(path[0]))
        cut_shares = (of_all - totals) / of_all.clamp_min(1e-30)
        shift = _shift_of_mean(values, totals)
        while True:
            yield values
            values = self.mean(path, values).addr_(cut_shares, shift)

    def label_means(self, path: Path, hops: int, labels: TrainingLabels, returns: bool) -> Tensor:
        return super().label_means(path, hops, labels, returns=False)

    def edge_counts(self, step: Step) -> np.ndarray:
        return completed_counts(super().edge_counts(step), self._keys(step))

    def _total_weights(self, step: Step) -> np.ndarray:
        return completed(self._totals_at_hand(step), self._keys(step)).cpu().numpy()

    def total_edge_counts(self) -> np.ndarray:
        """In one sum, since a part may lack a relation."""
        counts = Aggregator(self.graph, self.device, _reversed=self._reversed).total_edge_counts()
        return completed_counts(counts, self.graph.keys)

    def _totals_at_hand(self, step: Step) -> Tensor:
        if step not in self._totals:
            self._totals[step] = torch.tensor(super()._total_weights(step), device=self.device)
        return self._totals[step]

    def _keys(self, step: Step) -> np.ndarray:
        """Of the nodes at which the step starts."""
        return self.graph.kinds[self.end((step.reverse,))].keys


def _shift_of_mean(values: Tensor, weights: Tensor) -> Tensor:
    """(columns,) how far a change of the part moves the whole graph's weighted mean of the ``values``."""
    sums = torch.cat([weights @ values, weights.sum()[None]]).double()
    sums = completed(sums, np.arange(len(sums)))
    mean = sums[:-1] / sums[-1].clamp_min(1e-30)
    return (mean - of_whole(mean).to(mean)).float()
