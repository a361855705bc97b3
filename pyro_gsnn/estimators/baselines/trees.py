"""Trees on a node's columns, its neighbours' aggregates, its degrees and its neighbours' labels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.pool.members.trees import ExtraTrees
from pyro_gsnn.backbones.pool.tabulation import Tabulation
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.baselines import TreesOptions
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.moments import as_prediction
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.graph import TASKS, Graph
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.nn.forest import Forest
from pyro_gsnn.nn.frozen import flatten, rebuild
from pyro_gsnn.training.loop import EpochCallback, History, train


@dataclass(frozen=True, eq=False)
class _Fitted:
    """``error`` is the root mean square error on held-out labels."""

    tabulation: Tabulation
    trees: Forest
    error: float

    def prediction(self, outputs: Tensor) -> AnyPrediction:
        """From (rows, width) evidence plus its base."""
        task, likelihood = self.tabulation.task, LIKELIHOODS[self.tabulation.task]()
        if task == "number":
            outputs = nn.functional.pad(outputs, (0, 1), value=float(np.log(self.error)))
        return as_prediction(task, self.tabulation.warp, likelihood.moments(outputs))


def _error(outputs: Tensor, targets: Tensor, task: str) -> float:
    if not len(targets):
        return 1.0  # the spread of a scaled number
    estimates = outputs if task == "number" else LIKELIHOODS[task]().moments(outputs)
    return float((estimates - targets).square().mean().sqrt().clamp_min(1e-3))


class Trees(Classifier[TreesOptions]):
    """The default's trees alone. They grow in one go, which counts as one epoch."""

    name = "trees"
    options_type = TreesOptions
    tasks = TASKS
    cross_fits = True
    completes_parts = True

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        options = GSNNOptions(rank=self.options.rank, directed=self.options.directed, seed=self.options.seed)
        data = TrainingSet.of(graph, options, self.device_)
        (training,) = ExtraTrees.start(data)
        assert isinstance(training.member, ExtraTrees)
        judged = data.folds.judged_nodes
        bases = torch.cat([fit.inputs.base.expand(len(fit.held_out), -1) for fit in data.fits])
        outputs = training.evidence(data)[: len(judged)] + bases
        error = _error(outputs, data.tabulation.targets(graph, judged, self.device_), graph.task)
        self._fitted = _Fitted(data.tabulation, training.member.forest, error)
        if len(judged):
            self.held_out_ = judged, self._fitted.prediction(outputs)
        return train(nn.Module(), lambda _: {"loss": error**2}, None, epochs=1, on_epoch=on_epoch)

    def _predict(self, graph: Graph) -> AnyPrediction:
        aggregator = Aggregator.of(self._with_training_labels(graph), self.device_)
        inputs = self._fitted.tabulation.inputs(aggregator)
        evidence = ExtraTrees(self._fitted.trees).evidence(inputs, slice(None))
        return self._fitted.prediction(evidence + inputs.base)

    def _state(self) -> dict[str, Tensor]:
        return flatten(self._fitted)

    def _restore(self, state: dict[str, Tensor]) -> None:
        self._fitted = rebuild(_Fitted, state)
