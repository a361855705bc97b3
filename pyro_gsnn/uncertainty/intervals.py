"""Conformal intervals for numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.evaluation.prediction import NumberPrediction
from pyro_gsnn.evaluation.tasks.base import listed
from pyro_gsnn.uncertainty.analysis import Analysis, analyse
from pyro_gsnn.uncertainty.conformal import (
    FEW,
    calibration_labels,
    forward_warnings,
    labels_needed,
    likely_coverage,
    threshold,
)


@dataclass(frozen=True, eq=False)
class PredictionIntervals:
    """For each node, the values that can't be ruled out at this coverage.

    Attributes:
        calibration: the rows whose labels sized them. With times none, as the model keeps their errors.
        thirds: each node's third of the degrees, from 0 for the lowest. Equal degrees share one.
        warnings: where the guarantee is weak or doesn't hold.
        forward_labels: with times, how many labels those errors are of.
    """

    low: np.ndarray
    high: np.ndarray
    coverage: float
    calibration: np.ndarray
    thirds: np.ndarray
    warnings: list[str]
    forward_labels: int = 0

    @property
    def sized_on(self) -> int:
        """How many labels sized them."""
        return len(self.calibration) or self.forward_labels

    @property
    def likely_coverage(self) -> tuple[float, float]:
        """Where the true coverage lies for 90% of random draws of this many calibration labels."""
        return likely_coverage(self.sized_on, self.coverage)

    def covers(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (self.low[rows] <= values) & (values <= self.high[rows])


def _groups(thirds: np.ndarray, rows: np.ndarray, fewest: int) -> np.ndarray:
    """The thirds, merged until each has enough calibration ``rows``."""
    for groups in (thirds, np.minimum(thirds, 1), thirds // 2):
        if np.bincount(groups[rows], minlength=3)[np.unique(groups)].min() >= fewest:
            return groups
    return np.zeros_like(thirds)


def find_intervals(analysis: Analysis, coverage: float) -> PredictionIntervals:
    """Each third of the degrees is sized by itself, as in Mondrian conformal prediction."""
    if timed := analysis.classifier.timed_fit_:  # There are no degrees.
        low, high = analysis.prediction.interval(threshold(timed.errors, coverage))
        none, thirds, count = np.empty(0, np.int64), np.zeros(len(low), np.int64), len(timed.errors)
        warnings = forward_warnings(count, coverage, "intervals")
        return PredictionIntervals(low, high, coverage, none, thirds, warnings, count)
    rows, values, warnings = calibration_labels(analysis, coverage)
    scores, degrees = analysis.prediction.take(rows).scores(values), analysis.degrees
    thirds = np.searchsorted(np.quantile(degrees, [1 / 3, 2 / 3]), degrees)
    groups = _groups(thirds, rows, max(FEW, 10 * labels_needed(coverage)))
    limits = np.array([threshold(scores[groups[rows] == group], coverage) for group in range(3)])
    low, high = analysis.prediction.interval(limits[groups])
    return PredictionIntervals(low, high, coverage, rows, thirds, warnings)


def far_outside_labels(analysis: Analysis) -> Iterator[str]:
    """A warning that names the nodes whose predicted number lies far outside the labels' range."""
    prediction = analysis.prediction
    if not isinstance(prediction, NumberPrediction) or not len(
        rows := np.flatnonzero(prediction.far_outside)
    ):
        return
    smallest, largest = prediction.warp.smallest, prediction.warp.largest
    assert smallest is not None and largest is not None
    named = [
        f"{in_units(value)} at node {str(node)!r}"
        for node, value in zip(analysis.current.kinds[0].ids_at(rows), prediction.value[rows], strict=True)
    ]
    yield (
        f"{len(rows):,} predicted value(s) lie far outside the labels' range of {in_units(smallest)} to "
        f"{in_units(largest)}: {listed(named)}. No label vouches for them, so their sd and intervals are "
        "wide. Check those nodes' columns for missing or mistyped values, or label some of them."
    )


def prediction_intervals(classifier: Classifier[Any], graph: Any, coverage: float) -> PredictionIntervals:
    """Intervals that hold the true value for this share of nodes, if the calibration labels are random.

    Those are the graph's ``split.calibration``, or else the ones that the fit's graph had: see ``set_aside``.
    With times they rest on the fit's errors on its latest labels, and hold if the future is like those.

    Args:
        classifier: a fitted model.
        graph: the fit's graph or a later one, in any form that ``as_graph`` takes.
        coverage: the share of nodes, between 0 and 1.
    """
    RunOptions(coverage=coverage)
    if classifier.task_ != "number":
        raise InputError("Intervals need a model of --task number. For classes, use prediction_sets.")
    return find_intervals(analyse(classifier, graph), coverage)
