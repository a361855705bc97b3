"""Trees on a node's columns, its neighbours' aggregates, its degrees and its neighbours' labels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.pool.tabulation import Tabulation, tabulate
from pyro_gsnn.backbones.pool.trees import fit_trees
from pyro_gsnn.core.options.baselines import TreesOptions
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.moments import as_prediction
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.features.walks import Walks
from pyro_gsnn.graph import TASKS, Graph
from pyro_gsnn.inference.likelihoods import LIKELIHOODS
from pyro_gsnn.nn.forest import Forest
from pyro_gsnn.nn.frozen import flatten, rebuild
from pyro_gsnn.training.loop import EpochCallback, History, train


@dataclass(frozen=True, eq=False)
class _Fitted:
    """``mean`` is the mean target, and ``error`` the root mean square error on held-out labels."""

    tabulation: Tabulation
    trees: Forest
    mean: Tensor
    error: float

    def prediction(self, estimates: Tensor) -> AnyPrediction:
        task, likelihood = self.tabulation.task, LIKELIHOODS[self.tabulation.task]()
        outputs = likelihood.evidence(estimates, self.mean) + likelihood.base(self.mean)
        if task == "number":
            outputs = nn.functional.pad(outputs, (0, 1), value=float(np.log(self.error)))
        return as_prediction(task, self.tabulation.warp, likelihood.moments(outputs))


class Trees(Classifier[TreesOptions]):
    """The default's trees alone. They grow in one go, which counts as one epoch."""

    name = "trees"
    options_type = TreesOptions
    tasks = TASKS
    cross_fits = True

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        options = self.options
        tabulation, data, folds = tabulate(
            Walks(graph, self.device_), options.rank, options.directed, options.seed
        )
        trees, estimates = fit_trees(data)
        targets = data.targets[torch.cat([fit.held_out for fit in data.fits])]
        error = float((estimates - targets).square().mean().sqrt().clamp_min(1e-3)) if len(targets) else 1.0
        self._fitted = _Fitted(tabulation, trees, data.mean, error)
        if folds.judged:
            self.held_out_ = np.concatenate(folds.judged), self._fitted.prediction(estimates)
        return train(nn.Module(), lambda _: {"loss": error**2}, None, epochs=1, on_epoch=on_epoch)

    def _predict(self, graph: Graph) -> AnyPrediction:
        table = self._fitted.tabulation.table(Walks(self._with_training_labels(graph), self.device_))
        return self._fitted.prediction(torch.cat(list(map(self._fitted.trees, table.chunks()))))

    def _state(self) -> dict[str, Tensor]:
        return flatten(self._fitted)

    def _restore(self, state: dict[str, Tensor]) -> None:
        self._fitted = rebuild(_Fitted, state)
