"""How much a group of columns says about the labels. Every choice of what a model reads is made by this."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import betainc
from scipy.stats import hypergeom
from torch import Tensor

from pyro_gsnn.features.regression import RidgeSpectrum

MOST_ROWS = 1500
"""Labels that evidence is taken from; more only cost time."""
_SIGNAL_TO_NOISE = np.exp(np.linspace(-6, 5, 12))  # even steps, from invisible to all but noiseless
_HALF_BELIEVED = (
    20.0  # nats; a wide block of noise then gets under a tenth of an informative block's variance
)
_FALSE_ALARMS = 0.05  # the chance that any useless column is called informative


def unit_energy(table: Tensor) -> Tensor:
    """Centred columns, with rows of mean squared length 1. A constant table becomes 0."""
    centred = table - table.mean(0)
    length = centred.square().sum(1).mean().sqrt()
    return centred * (length > 1e-6 * table.abs().max()) / length.clamp_min(1e-20)


class Evidence(NamedTuple):
    """The log Bayes factor, and the posterior mean of the share of the targets' variance that is signal."""

    nats: float
    signal: float

    @property
    def belief(self) -> float:
        """From near 0 without evidence, to 1. Wide noise looks like signal, but earns no nats."""
        nats = 1 + max(self.nats, 0)
        return nats / (nats + _HALF_BELIEVED)

    @property
    def worth(self) -> float:
        """The variance that a regression should expect of the group."""
        return self.signal * self.belief


def evidence(table: Tensor, targets: Tensor) -> Evidence:
    """For a linear regression of (rows, outputs) targets on the table, against noise alone.

    Weights are Normal, the noise has its likeliest variance, and the ratio of the two is summed out.
    """
    table, targets = unit_energy(table), unit_energy(targets)
    if len(table) < 3 or not (table.any() & targets.any()):
        return Evidence(0.0, 1e-6)
    penalties = torch.tensor(1 / _SIGNAL_TO_NOISE, device=table.device)
    by_ratio = RidgeSpectrum.of(table, targets).log_bayes_factors(penalties).cpu()
    signal = by_ratio.softmax(0).numpy() @ (_SIGNAL_TO_NOISE / (1 + _SIGNAL_TO_NOISE))
    return Evidence(float(by_ratio.logsumexp(0)) - math.log(len(by_ratio)), float(signal))


def relative_weights(variances: list[float]) -> np.ndarray:
    """Factors that give groups of unit energy these variances, the largest being 1."""
    return np.sqrt(np.array(variances) / max(variances))


def informative_columns(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The columns that predict some output beyond doubt (Bonferroni's bound), the strongest first."""
    columns, outputs = (each - each.mean(axis=0) for each in (table, targets))
    energies = np.outer((columns**2).sum(axis=0), (outputs**2).sum(axis=0))
    by_output = (columns.T @ outputs) ** 2 / np.maximum(energies, 1e-20)
    r_squared, level = by_output.max(axis=1).clip(0, 1), _FALSE_ALARMS / energies.size
    chance = betainc(max(len(table) - 2, 1e-3) / 2, 0.5, 1 - r_squared)
    order = np.argsort(-r_squared, kind="stable")
    found = order[chance[order] < level]
    # Normal errors make far too much of a rare word that two nodes of one class share.
    told = targets[:, by_output[found].argmax(axis=1)]
    counted = _mostly_one_value(table[:, found]) & ((told == told.min(0)) | (told == told.max(0))).all(0)
    return found[~counted | (_fishers_exact(columns[:, found] > 0, told > told.mean(0)) < level)]


def _mostly_one_value(table: np.ndarray) -> np.ndarray:
    return (table == np.median(table, axis=0)).mean(axis=0) >= 0.5


def _fishers_exact(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of yes-or-no columns, the chance of so much or so little overlap."""
    sizes, overlap = (len(first), first.sum(axis=0), second.sum(axis=0)), (first & second).sum(axis=0)
    return np.minimum(hypergeom.sf(overlap - 1, *sizes), hypergeom.cdf(overlap, *sizes))
