"""The GSNN that is fitted on gathered rows, with what it takes to make such rows of a later graph."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.hops import Hops, Voters
from pyro_gsnn.cluster.views import Views, arrived_at
from pyro_gsnn.core.options.cluster import CLUSTER_MEMBERS
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.estimators.gsnn import GSNN
from pyro_gsnn.estimators.positives import cases_alone, with_sample
from pyro_gsnn.estimators.wild_labels import without_wild_labels
from pyro_gsnn.features.columns import ColumnEncoder, Supervision
from pyro_gsnn.features.evidence import MOST_ROWS
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.given_labels import GivenLabels
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.nn.frozen import flatten, rebuild
from pyro_gsnn.training.loop import History

_CPU = torch.device("cpu")
_MOST_LABEL_COLUMNS = 15  # so that three views of them are a narrow block, which the trees read as it is
_PREFIX = "surroundings."
_STRANGERS = "The graph has none of the fit's training nodes, so no label reaches any node. Fit again on it."
_SWAMPED = (
    "The means of this graph's columns lie far from those of the fit's, which moves every node's "
    "surroundings one way, so the predictions may be wrong. Fit again on this graph."
)


def _targets(graph: Graph, rows: np.ndarray) -> Tensor:
    warp = TargetTransform.fit(graph.labels[rows]) if graph.task == "number" else TargetTransform()
    return LIKELIHOODS[graph.task].targets(graph.labels[rows], graph.num_classes, warp, _CPU)


def _sent_by_voters(graph: Graph) -> Tensor:
    """The centred target, in few columns, and a 1 that tells how much of the labels arrives."""
    targets = _targets(graph, graph.known_split.train)
    targets = targets - targets.mean(0)
    if targets.shape[1] > _MOST_LABEL_COLUMNS:
        targets = targets @ torch.linalg.qr(torch.randn(targets.shape[1], _MOST_LABEL_COLUMNS, device=_CPU)).Q
    return torch.nn.functional.pad(targets, (0, 1), value=1)


def _hops(whole: PartitionedGraph, columns: ColumnEncoder | None, keys: np.ndarray, sends: Tensor) -> Hops:
    order, encoding = np.argsort(keys), whole.gathered.graph.encoding
    assert encoding is not None
    return Hops(whole.nodes, encoding["blocks"], columns, Voters(keys[order], sends.numpy()[order]))


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Attributes:
    keys: of the nodes whose labels the fit was given. The training nodes come first, and ``sends`` is theirs.
    given: the fields of the ``GivenLabels`` of those nodes, with their own features alone.
    """

    columns: ColumnEncoder | None
    views: Views
    keys: Tensor
    sends: Tensor
    given: tuple[Tensor, ...]

    @classmethod
    @torch.no_grad()
    def fit(
        cls, whole: PartitionedGraph, graph: Graph, rank: int, seed: int, only_class: str | None
    ) -> tuple[Self, Hops]:
        """``graph`` is the gathered one with its split. ``only_class`` is that of known cases alone."""
        graph = cases_alone(graph, only_class) if only_class else without_wild_labels(graph)
        split, seen = graph.known_split, graph.for_fitting()
        taught = with_sample(seen, seed) if only_class else seen
        with isolated(seed, _CPU):
            rows = np.random.default_rng(seed).permutation(taught.known_split.train)[:MOST_ROWS]
            labels = Supervision(rows, _targets(taught, rows), lambda values: values[rows.tolist()])
            columns = (
                None if graph.features is None else ColumnEncoder.fit(graph.kinds[0], rank, _CPU, labels)
            )
            sends = _sent_by_voters(seen)
        hops = _hops(whole, columns, whole.keys[split.train], sends)
        centres = hops.walk(whole.workers)
        labelled = arrived_at(hops, whole.keys[rows], whole.workers)
        views = Views.fit(labelled, labels.targets, centres, len(split.train) / len(whole.nodes))
        keys = whole.keys[np.concatenate([split.train, split.val, split.calibration])]
        given = tuple(map(torch.tensor, vars(GivenLabels.of(graph)).values()))
        return cls(columns, views, torch.tensor(keys), sends, given), hops

    def walk(self, whole: PartitionedGraph, graph: Graph, classes: np.ndarray) -> tuple[Hops, list[str]]:
        """On a later graph, gathered and in the model's terms. Also returns warnings."""
        train = GivenLabels(*(part.numpy() for part in self.given)).restored(graph, classes).known_split.train
        keys = whole.keys[train]
        hops = _hops(whole, self.columns, keys, self.sends[rows_of(self.keys.numpy(), keys)])
        swamped = self.views.is_swamped_by(hops.walk(whole.workers))
        return hops, [_STRANGERS] * (not len(train)) + [_SWAMPED] * swamped


class ClusterGSNN(GSNN):
    """Its graphs have no edges, but the ``surroundings_`` views as columns."""

    on_cluster = True
    answers_locally = False
    surroundings_: Surroundings

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"members": CLUSTER_MEMBERS} | options)

    def _fit(self, *arguments: Any, **settings: Any) -> History:
        history, hop = super()._fit(*arguments, **settings), self.surroundings_.views.mean_hop
        if self.surroundings_.columns:
            self.summary_["mean_hop"] = hop
            self.findings_.append(
                "The edges reach the model as columns: degrees, labels nearby, and the nodes' columns "
                f"averaged over walks, of {hop:.1f} steps on average as the labels chose."
            )
        return history

    def _state(self) -> dict[str, Tensor]:
        return super()._state() | flatten(self.surroundings_, _PREFIX)

    def _restore(self, state: dict[str, Tensor]) -> None:
        super()._restore(state)
        on_cpu = {name: part.cpu() for name, part in state.items() if name.startswith(_PREFIX)}
        self.surroundings_ = rebuild(Surroundings, on_cpu, _PREFIX)
