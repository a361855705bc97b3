"""Models that release 0.2.0 fitted on a cluster. They read a graph without edges, with views as columns."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn.functional import normalize

from pyro_gsnn.data.tables.assembly import side_by_side
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.columns import ColumnEncoder
from pyro_gsnn.features.hop_filter import HopFilter
from pyro_gsnn.features.meta_path import MetaPath
from pyro_gsnn.features.signals import Encoded
from pyro_gsnn.features.steps import Step
from pyro_gsnn.features.training_labels import TrainingLabels
from pyro_gsnn.graph import Block, Graph
from pyro_gsnn.graph.given_labels import GivenLabels
from pyro_gsnn.graph.keys import rows_of

PREFIX = "surroundings."
_STEP = Step("edges", "both")
# The constants of that release.
_HOPS, _FOLDS, _WIDTH_AT_A_STEP = 8, 4, 64
_ONE_STEP, _TWO_STEPS = (MetaPath([list(_STEP)] * steps, "") for steps in (1, 2))


def from_cluster_of_0_2(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The views become a step of the input, so nodes are recognised by their own features alone."""
    if f"model.{PREFIX}keys" not in tensors:
        return tensors
    tensors = {name.replace(f"model.{PREFIX}", PREFIX): tensor for name, tensor in tensors.items()}
    signed, signatures = tensors[f"{PREFIX}given.3"], tensors[f"{PREFIX}given.4"]
    tensors |= {"given.signed": signed, "given.signatures": signatures}
    if "taught.keys" in tensors:
        tensors |= {"taught.signed": signed[:0], "taught.signatures": signatures[:0, :0]}
    return tensors


@dataclass(frozen=True, eq=False)
class Views:
    """Attributes:
    centres: (hops, width) the mean components in the fit's graph.
    weights: of each hop in the diffused components.
    rate: the share of the fit's nodes that were training nodes.
    """

    centres: Tensor
    weights: Tensor
    rate: float


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Attributes:
    keys: the cluster's hashes of the labelled nodes, whose bits give their folds. Training nodes come first.
    sends: (training nodes, width + 1) their centred targets, and a 1.
    given: the fields of the ``GivenLabels`` of those nodes.
    """

    columns: ColumnEncoder | None
    views: Views
    keys: Tensor
    sends: Tensor
    given: tuple[Tensor, ...]

    @torch.no_grad()
    def added_to(self, graph: Graph) -> Graph:
        """The graph with the views after its own features, in place of its edges."""
        if graph.remote_edges is None:
            raise InputError(
                "Release 0.2.0 fitted this model with --scheduler, and only pyro-gsnn predict --scheduler "
                "can apply it. For anything else, fit it again."
            )
        aggregator = Aggregator.of(graph, torch.device("cpu"))
        views = [_ONE_STEP.degrees(aggregator), *self._labels(aggregator), *self._components(aggregator)]
        own = [] if graph.features is None else [graph.features]
        features = side_by_side([*own, *(np.asarray(view, np.float32) for view in views)])
        blocks = [*graph.blocks, Block("views", "edges", graph.num_features, features.shape[1])]
        return graph.replace(features=features, blocks=blocks, remote_edges=None)

    def _labels(self, aggregator: Aggregator) -> list[Tensor]:
        graph, given = aggregator.graph, GivenLabels(*(part.numpy() for part in self.given))
        roles_alone = replace(given, labels=np.zeros(len(given.keys), np.int64))
        unlabelled = graph.replace(labels=None, split=None, task="class", classes=None)
        train = roles_alone.restored(unlabelled, np.arange(1)).known_split.train
        places = rows_of(given.keys, graph.keys[train])
        folds = (self.keys.numpy()[places] >> 24 & 0xFF) % _FOLDS
        labels = TrainingLabels(
            graph.num_nodes, train, self.sends[places.tolist(), :-1], folds, self.views.rate
        )
        views = []
        for steps, hops, returns in ((1, 1, False), (2, 1, True), (1, _HOPS, True)):
            means = aggregator.label_means((_STEP,) * steps, hops, labels, returns)
            means[train.tolist()] *= _FOLDS / (_FOLDS - 1) if returns else 1
            views.append(labels.features(means))
        return views

    def _components(self, aggregator: Aggregator) -> list[np.ndarray]:
        if self.columns is None or aggregator.graph.features is None:
            return []
        components = Encoded.of(self.columns, "components", aggregator.graph.features)
        centres, weights = self.views.centres, self.views.weights
        diffused = HopFilter(weights.tolist(), weights @ centres)(aggregator, _STEP, components)
        isolated = np.flatnonzero(aggregator.edge_counts(_STEP) == 0).tolist()
        diffused[isolated] = normalize(components.values[isolated] - centres[0], dim=1)
        once = _ONE_STEP.mean(aggregator, components, slice(_WIDTH_AT_A_STEP))
        twice = _TWO_STEPS.mean(aggregator, components, slice(_WIDTH_AT_A_STEP // 2))
        return [dct(view.numpy(), norm="ortho", axis=1) for view in (diffused, once, twice)]
