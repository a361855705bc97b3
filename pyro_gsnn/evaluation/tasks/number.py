"""A number for each node."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import spearmanr
from sklearn.metrics import r2_score

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.measures import Measure, in_units
from pyro_gsnn.evaluation.prediction import NumberPrediction
from pyro_gsnn.evaluation.tasks.base import BaseTask, fit_ridge
from pyro_gsnn.graph import Features

_GROUP_EDGES = (0.2, 0.4, 0.6, 0.8)  # quantiles


def _r2(prediction: NumberPrediction, values: np.ndarray) -> float:
    return float(r2_score(values, prediction.value)) if np.ptp(values) else math.nan


def _r2_of_mean(prediction: NumberPrediction, values: np.ndarray) -> float:
    return float(r2_score(values, prediction.mean)) if np.ptp(values) else math.nan


def _mean_error(prediction: NumberPrediction, values: np.ndarray) -> float:
    return float(abs(prediction.value - values).mean())


def _rank_correlation(prediction: NumberPrediction, values: np.ndarray) -> float:
    if not np.ptp(values):
        return math.nan
    return float(spearmanr(prediction.centre, values).statistic) if np.ptp(prediction.centre) else 0.0


_R2 = Measure("r2", "R²", _r2, bounds=(-math.inf, 1.0))
_MEAN_ERROR = Measure("mae", "mean error", _mean_error, bounds=(0.0, math.inf), is_error=True)
_RANK_CORRELATION = Measure(
    "spearman", "rank correlation", _rank_correlation, bounds=(-1.0, 1.0), decides=False
)


def _point(centre: np.ndarray, warp: TargetTransform) -> NumberPrediction:
    return NumberPrediction(centre, np.ones(len(centre)), np.zeros(len(centre), np.float32), warp)


class NumberTask(BaseTask[NumberPrediction]):
    name = graph_task = "number"
    constant_rival = "median", "guessing the median"

    def decided(self, prediction: NumberPrediction) -> np.ndarray:
        return prediction.value

    def groups(self, labels: np.ndarray) -> np.ndarray:
        return (
            np.searchsorted(np.quantile(labels, _GROUP_EDGES), labels) if len(labels) else labels.astype(int)
        )

    def doubt(self, prediction: NumberPrediction) -> np.ndarray:
        spread = prediction.widened_spread
        # Against a high quantile, so that a few wild spreads don't flatten the others.
        return np.minimum(spread / np.quantile(spread, 0.95), 1)

    def measures(self, count: int) -> list[Measure]:
        return [_R2, _MEAN_ERROR, _RANK_CORRELATION]

    @property
    def tested(self) -> Measure:
        """A few extreme values decide the R² of a skewed number."""
        return _MEAN_ERROR

    def judging(self, labels: np.ndarray) -> "NumberTask":
        mostly_at_limit = len(labels) and np.median(labels) in (labels.min(), labels.max())
        return _MostlyAtLimitTask(self.classes, noun=self.noun) if mostly_at_limit else self

    def other_scores(self, prediction: NumberPrediction, labels: np.ndarray) -> dict[str, float]:
        rmse = math.sqrt(np.mean((prediction.value - labels) ** 2))
        return {"rmse": rmse, "r2_of_mean": _r2_of_mean(prediction, labels)}

    def constant(self, labels: np.ndarray, count: int) -> NumberPrediction:
        return _point(np.full(count, np.median(labels)), TargetTransform())

    def linear(self, rows: Features, labels: np.ndarray) -> Callable[[Features], NumberPrediction]:
        warp = TargetTransform.fit(labels)
        warped = warp(labels)
        model = fit_ridge(rows, warped)
        # Undoing a logarithm would blow up an extrapolation.
        limits = (warped.min(), warped.max()) if warp.knee else (-math.inf, math.inf)
        return lambda rows: _point(model.predict(rows).clip(*limits), warp)

    def claim(self, scores: dict[str, float]) -> str:
        return (
            f"held-out values are predicted with an R² of {scores['r2']:z.2f} and a mean error of "
            f"{in_units(scores['mae'])}"
        )

    def overview(self, prediction: NumberPrediction, unlabelled: np.ndarray) -> str:
        low, middle, high = map(in_units, np.quantile(prediction.value, [0.05, 0.5, 0.95]))
        return f"Predicted values: median {middle}, and 90% of them from {low} to {high}"

    def answers(self, prediction: NumberPrediction) -> dict[str, Any]:
        return {"value": prediction.value, "sd": prediction.sd, "mean": prediction.mean}

    def written(self, labels: np.ndarray) -> Any:
        return pa.array(labels, mask=np.isnan(labels))


class _MostlyAtLimitTask(NumberTask):
    """Where most amounts are 0, guessing 0 is hard to beat in mean error, however well a model ranks them."""

    def measures(self, count: int) -> list[Measure]:
        return [_R2, replace(_MEAN_ERROR, decides=False), self.tested]

    @property
    def tested(self) -> Measure:
        return replace(_RANK_CORRELATION, decides=True)
