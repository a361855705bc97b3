"""Temperatures that make confidence mean what it says. They never change a node's most probable class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

ENOUGH_LABELS = 30  # with fewer, a temperature or a quantile is mostly noise
_MOST_ROWS = 20_000  # more would not move a calibration's few parameters
_ROWS_A_BLOCK = 65_536  # bounds the memory of the float64 copies
_SMALLEST_PROBABILITY = 1e-30  # keeps a logarithm finite
_POWER_SPREAD = 0.15  # of its Normal prior

# The default model's usual factor, the spread of its logarithm, and how its probe relates to it.
_USUAL_FACTOR, _FACTOR_SPREAD = 0.68, 0.3
_PROBE_HANDICAP = 0.7  # its loss of accuracy above chance, times the labels a class
_PROBE_WORTH = 200  # labels, however many it has: it is not the model


def _logits(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Logits whose largest is 0, and the logarithm of their spread within each node."""
    logits = np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY, dtype=np.float64))
    return logits - logits.max(axis=1, keepdims=True), np.log(logits.std(axis=1) + 1e-3)


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, math.ceil(len(rows) / _MOST_ROWS))]


@dataclass(frozen=True)
class Calibration:
    """Multiplies a node's logits by ``factor * spread ** power``, where spread is their standard deviation.

    A graph model's logits grow with a node's degree faster than its accuracy does; the power undoes that.

    Attributes:
        basis: what it was fitted to: "validation", "cross-fitted", "probe" or "prior".
        labels: how many labels that was.
    """

    factor: float
    power: float
    basis: str
    labels: int

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        result = np.empty(probabilities.shape, np.float32)
        for start in range(0, len(result), _ROWS_A_BLOCK):
            before, after = (each[start : start + _ROWS_A_BLOCK] for each in (probabilities, result))
            logits, log_spread = _logits(before)
            after[:] = softmax(logits * (self.factor * np.exp(self.power * log_spread))[:, None], axis=1)
            # Rounding can make a tie of a very narrow lead.
            best = before.argmax(axis=1)
            tied = np.flatnonzero(after.argmax(axis=1) != best)
            after[tied, best[tied]] = np.nextafter(after[tied].max(axis=1), np.float32(1))
        return result

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, basis: str) -> Self:
        """The most probable factor and power, given held-out labels and priors centred on no change."""
        count, labels = len(labels), _thinned(labels)
        logits, log_spread = _logits(_thinned(probabilities))
        truth, centre = (np.arange(len(labels)), labels), log_spread.mean()
        design = np.column_stack([np.ones(len(labels)), log_spread - centre])
        precision = np.array([1, (max(log_spread.std(), 0.2) / _POWER_SPREAD) ** 2])

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = logits * np.exp(design @ weights)[:, None]
            log_probabilities = log_softmax(scaled, axis=1)
            errors = (np.exp(log_probabilities) * scaled).sum(axis=1) - scaled[truth]
            loss = precision @ weights**2 / 2 - log_probabilities[truth].sum()
            return loss, design.T @ errors + precision * weights

        weights = minimize(loss_and_gradient, np.zeros(2), jac=True, method="L-BFGS-B", tol=1e-12).x
        power = float(np.clip(weights[1], -0.9, 1))  # Below -1, a wider lead would mean less confidence.
        return cls(math.exp(weights[0] - power * centre), power, basis, count)

    @classmethod
    def from_probe(cls, probabilities: np.ndarray, hits: np.ndarray, labels_a_class: float) -> Self:
        """The factor at which the mean confidence is the expected accuracy, for a fit with nothing held out.

        ``probabilities`` are those of unlabelled nodes. ``hits`` says which given labels a cross-fitted probe
        got right; with few or none, the default model's usual factor prevails.
        """
        logits, chance = _logits(_thinned(probabilities))[0].T.astype(np.float32), 1 / probabilities.shape[1]
        steps = np.linspace(-8, 4, 37)
        factors = _USUAL_FACTOR * np.exp(_FACTOR_SPREAD * steps)
        accuracy = np.array([np.mean(1 / np.exp(float(factor) * logits).sum(axis=0)) for factor in factors])
        of_probe = accuracy - (accuracy - chance) * _PROBE_HANDICAP / max(labels_a_class, 1)
        of_probe = of_probe.clip(1e-4, 1 - 1e-4)
        likelihood = hits.sum() * np.log(of_probe) + (~hits).sum() * np.log1p(-of_probe)
        posterior = softmax(likelihood / (1 + len(hits) / _PROBE_WORTH) - steps**2 / 2)
        return cls(math.exp(posterior @ np.log(factors)), 0.0, "probe" if len(hits) else "prior", len(hits))

    @property
    def description(self) -> str:
        """A sentence for the report."""
        on = {
            "validation": f"on {self.labels:,} validation labels",
            "cross-fitted": f"on {self.labels:,} labels, each predicted by a fit that did not see it",
            "probe": f"roughly, from how a simpler model fared on {self.labels:,} labels that it did not see",
            "prior": "only by a rule of thumb, as no label could be held out",
        }
        return f"The probabilities were calibrated {on[self.basis]}."
