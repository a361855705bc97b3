"""Label propagation (Zhou et al. 2004): what the edges tell without the features."""

import json

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import LabelPropagationOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.keys import id_keys, rows_of
from pyro_gsnn.graph.normalise import symmetric_normalised
from pyro_gsnn.graph.rows import as_index
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.training.loop import EpochCallback, History, Record, train, validation_scores

# The share of each prediction that is spread evenly, so that no class is impossible.
_SMOOTHING = 1e-3


class _Propagation:
    """The iteration F <- spread S F + (1 - spread) Y, from F = Y."""

    def __init__(self, graph: Graph, nodes: list[int], labels: Tensor, spread: float) -> None:
        # In float64, so that the scores of far nodes don't vanish.
        self.operator = SparseMatrix(
            symmetric_normalised(graph.adjacency), labels.device, dtype=torch.float64
        )
        self.seeds = self.operator.values.new_zeros(graph.num_nodes, graph.num_classes)
        self.seeds[nodes, labels] = 1
        self.scores, self.spread, self.class_shares = self.seeds, spread, self.seeds.sum(0) / len(nodes)

    def advance(self) -> float:
        """Take a step, and return how far the scores moved."""
        before = self.scores
        self.scores = torch.lerp(self.seeds, self.operator @ before, self.spread)
        return (self.scores - before).norm().item()

    def probabilities(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """A node that no label has reached gets the shares of the classes among the labels."""
        scores = self.scores[rows]
        totals = scores.sum(1, keepdim=True)
        shares = torch.where(totals > 0, scores / totals, self.class_shares)
        return ((1 - _SMOOTHING) * shares + _SMOOTHING / shares.shape[1]).float()


class LabelPropagation(Classifier[LabelPropagationOptions]):
    """Spreads the training labels along the edges, a step an epoch.

    The model is those labels, kept under their nodes' ids, and the number of steps that validated best.
    """

    name = "lp"
    options_type = LabelPropagationOptions

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        nodes, held_out = graph.split.train, torch.tensor(graph.split.val, device=self.device_)  # type: ignore[union-attr]
        labels = torch.tensor(graph.labels, device=self.device_)
        self._ids: list[str] = graph.ids[nodes].tolist()
        self._labels = labels[as_index(nodes, labels.device)]
        propagation = _Propagation(graph, nodes.tolist(), self._labels, self.options.spread)

        def validate() -> Record:
            return validation_scores(propagation.probabilities(held_out).log(), labels[held_out])

        return train(
            nn.Module(),
            lambda _: {"loss": propagation.advance()},
            validate if len(held_out) else None,
            epochs=self.options.epochs,
            on_epoch=on_epoch,
        )

    def _predict(self, graph: Graph) -> Prediction:
        slots = rows_of(id_keys(np.array(self._ids, object), len(self._ids)), graph.keys)
        if not (nodes := np.flatnonzero(slots >= 0).tolist()):
            raise InputError(
                f"This graph has none of the nodes whose labels were saved, such as {self._ids[0]!r}. "
                "Label propagation needs them: keep the node ids of the fit, or use another model."
            )
        labels = self._labels[as_index(slots[nodes], self._labels.device)]
        propagation = _Propagation(graph, nodes, labels, self.options.spread)
        for _ in range(self.history_.kept_epoch):
            propagation.advance()
        return Prediction.point(propagation.probabilities())

    def _state(self) -> dict[str, Tensor]:
        ids = np.frombuffer(json.dumps(self._ids).encode(), np.uint8)
        return {"ids": torch.tensor(ids), "labels": self._labels}

    def _restore(self, state: dict[str, Tensor]) -> None:
        self._ids, self._labels = json.loads(state["ids"].cpu().numpy().tobytes()), state["labels"]
