"""Fits a number's predictions to held-out labels: their piles at a limit, and their sum.

A model regresses on the transformed labels, so its centre is their conditional mean. Where many labels lie
at a limit, as amounts do at 0, that is not the middle of a good interval. A censored Normal
regression (Tobin's) of the labels on the centre finds the Normal that gives them when cut off at the limits.
A second regression shifts the mean in the user's units, which a Normal on a log scale gets only roughly.

Each fitted function is piecewise linear in the model's centre, with a penalty on its changes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr
from scipy.stats import norm

from pyro_gsnn.evaluation.prediction import NumberPrediction

_FEWEST_LABELS = 30  # with fewer, the regressions would add more noise than they remove
_FEWEST_AT_LIMITS = 0.05  # of the labels; below that, cutting the model's own Normal off is as good
_MOST_KNOTS = 8  # enough for a smooth monotone curve
_FOLDS = 5  # as in the fit
# The priors' standard deviations, from one knot to the next: a slope may double, a spread grow by a third.
_LOG_SLOPE_STEP, _LOG_SPREAD_STEP, _SHIFT_STEP = 0.7, 0.3, 0.1
_LONE_RESIDUAL = 2.0  # times the next largest, at most, so that one label can't move every mean
_LOG_LIMIT = 5.0  # on log slopes and log spreads, which labels that the centre separates would send off


@dataclass(frozen=True)
class NumberCalibration:
    """Its lists have an entry for each knot.

    Attributes:
        knots: centres of the model, ascending.
        offsets: from there to the middle of the calibrated Normal.
        log_spreads: what is added to the logarithm of the model's spread.
        shifts: what is added to the mean, in units of ``_room``.
        sd_factor: mends the standard deviation, as a Normal that is cut off has too long a tail.
    """

    knots: list[float]
    offsets: list[float]
    log_spreads: list[float]
    shifts: list[float]
    sd_factor: float = 1.0

    @classmethod
    def fit(cls, prediction: NumberPrediction, labels: np.ndarray) -> Self | None:
        """From an uncalibrated prediction of ``labels`` (count,) that it has not seen. None for too few."""
        if len(labels) < _FEWEST_LABELS:
            return None
        knots = _knots(prediction.centre.astype(np.float64))
        basis = np.column_stack([np.interp(prediction.centre, knots, unit) for unit in np.eye(len(knots))])
        middles, log_spreads = _censored_regression(prediction, labels, knots, basis)
        unshifted = cls(knots.tolist(), (middles - knots).tolist(), log_spreads.tolist(), [0.0] * len(knots))
        fitted = replace(unshifted, shifts=_shifts(unshifted(prediction), labels, basis).tolist())
        if not any(fitted.offsets):
            return fitted
        calibrated = fitted(prediction)
        sd_factor = np.linalg.norm(labels - calibrated.mean) / np.linalg.norm(calibrated.sd)
        return replace(fitted, sd_factor=float(sd_factor))

    def __call__(self, prediction: NumberPrediction) -> NumberPrediction:
        """Calibrates a prediction for any nodes. Its centres, and so its values, stay."""
        centre, spread = prediction.centre, prediction.spread
        offset = np.interp(centre, self.knots, self.offsets)
        scaled = spread * np.exp(np.interp(centre, self.knots, self.log_spreads))
        normal = replace(prediction, offset=offset, spread=scaled.astype(spread.dtype))
        shift = _room(normal) * np.interp(centre, self.knots, self.shifts)
        return replace(normal, mean_shift=shift, sd_factor=self.sd_factor)


def calibrated_out_of_fold(prediction: NumberPrediction, labels: np.ndarray) -> NumberPrediction:
    """Each row is calibrated on other rows' ``labels`` (count,), so that scores on them stay honest."""
    folds = np.arange(len(labels)) % _FOLDS
    parts = []
    for fold in range(_FOLDS):
        calibration = NumberCalibration.fit(prediction.take(folds != fold), labels[folds != fold])
        part = prediction.take(folds == fold)
        parts.append(calibration(part) if calibration else part)
    return NumberPrediction.concatenate(parts).take(np.argsort(np.argsort(folds, kind="stable")))


def _knots(centres: np.ndarray) -> np.ndarray:
    """Halfway between even steps and even counts, so that both the crowd and the thin tail get some."""
    count = min(round(len(centres) ** 0.25), _MOST_KNOTS)
    even = np.linspace(centres.min(), centres.max() + 1e-6, count)
    return (even + np.quantile(centres, np.linspace(0, 1, count))) / 2


def _roughness(count: int, step: float) -> np.ndarray:
    """The precision (count, count) of a random walk with steps of this size."""
    differences = np.diff(np.eye(count), axis=0) / step
    return differences.T @ differences


def _censored_regression(
    prediction: NumberPrediction, labels: np.ndarray, knots: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable ascending middles and log spreads at the knots. ``basis`` is (labels, knots)."""
    floor, ceiling = prediction.warp.limits
    sides = (labels <= floor).astype(float) - (labels >= ceiling)
    censored, count = sides != 0, len(knots)
    if not _FEWEST_AT_LIMITS <= censored.mean() < 1:
        return knots, np.zeros(count)
    targets = prediction.warp(labels)
    of_slopes, of_spreads = _roughness(count - 1, _LOG_SLOPE_STEP), _roughness(count, _LOG_SPREAD_STEP)

    def unpacked(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        start, log_slopes, log_spreads = np.split(parameters, [1, count])
        return np.cumsum([*start, *np.exp(log_slopes) * np.diff(knots)]), log_slopes, log_spreads

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        middles, log_slopes, log_spreads = unpacked(parameters)
        spread = prediction.spread * np.exp(basis @ log_spreads)
        residual = (targets - basis @ middles) / spread
        log_beyond = log_ndtr(sides * residual)
        losses = np.where(censored, -log_beyond, residual**2 / 2 + np.log(spread))
        by_residual = np.where(censored, -sides * np.exp(norm.logpdf(residual) - log_beyond), residual)
        by_rise = np.cumsum((basis.T @ (-by_residual / spread))[::-1])[::-1]  # a rise lifts all later knots
        by_log_slope = by_rise[1:] * np.diff(middles) + of_slopes @ log_slopes
        by_log_spread = basis.T @ (~censored - by_residual * residual) + of_spreads @ log_spreads
        penalty = (log_slopes @ of_slopes @ log_slopes + log_spreads @ of_spreads @ log_spreads) / 2
        return losses.sum() + penalty, np.concatenate([by_rise[:1], by_log_slope, by_log_spread])

    unchanged = np.concatenate([knots[:1], np.zeros(2 * count - 1)])
    bounds = [(None, None), *[(-_LOG_LIMIT, _LOG_LIMIT)] * (2 * count - 1)]
    middles, _, log_spreads = unpacked(minimize(loss_and_gradient, unchanged, jac=True, bounds=bounds).x)
    return middles, log_spreads


def _room(prediction: NumberPrediction) -> np.ndarray:
    """How far each mean may plausibly move: a standard deviation, or less near a limit."""
    (mean, sd), (floor, ceiling) = prediction.moments(prediction.spread), prediction.warp.limits
    return np.minimum.reduce([sd, mean - floor, ceiling - mean]).clip(min=0)


def _shifts(prediction: NumberPrediction, labels: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Least squares weighted by 1 / room. The basis sums to 1 in each row, so the residuals sum to 0."""
    room, residuals = _room(prediction), labels - prediction.mean
    if not room.any():
        return np.zeros(basis.shape[1])
    most = _LONE_RESIDUAL * np.sort(np.abs(residuals))[-2]
    residuals = residuals.clip(-most, most)
    dispersion = residuals @ residuals / room.sum()
    precision = basis.T @ (room[:, None] * basis) + dispersion * _roughness(basis.shape[1], _SHIFT_STEP)
    return np.linalg.lstsq(precision, basis.T @ residuals, rcond=None)[0]
