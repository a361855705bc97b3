"""Scaling of numbers. What ``fit_scaling`` returns is JSON data, saved with a model."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph import Features

# Many columns that are mostly 0 are a bag of words, which centring would make dense.
FEWEST_COUNT_COLUMNS = 20
MOST_COUNT_DENSITY = 0.25
_LARGEST_PLAIN_COUNT = 100  # larger counts are compressed, or they would drown the small ones
_QUARTILE_RANGE = 1.349  # of a standard normal
_TAIL = 3.0  # standard deviations; the scale is about linear within them, and logarithmic beyond
_CLIP = 8.0  # so that one wild cell can't decide a prediction
_SAMPLE_CELLS = 20_000_000  # bounds the float64 copy to 160 MB


def _stored(values: Features) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.data


def is_sparse_by_nature(values: Features) -> bool:
    """Indicators, or many columns that are mostly zero, such as word counts."""
    stored = _stored(values)
    if ((stored == 0) | (stored == 1)).all():
        return True
    density = np.count_nonzero(stored) / (values.shape[0] * values.shape[1])
    return values.shape[1] >= FEWEST_COUNT_COLUMNS and density <= MOST_COUNT_DENSITY


def _dense(values: Features) -> np.ndarray:
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return np.where(np.isfinite(values), values, np.nan)


def _unskewed(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    """Logarithmic above each column's knee, for the columns that have one. Changes ``values``."""
    skewed = knees > 0
    values[:, skewed] = np.arcsinh(values[:, skewed] / knees[skewed])
    return values


def fit_scaling(values: Features, sparse: bool) -> dict[str, Any]:
    if sparse:
        stored = _stored(values)
        large = np.abs(stored[np.isfinite(stored)]).max(initial=0) > _LARGEST_PLAIN_COUNT
        return {"method": "log" if large else "none"}
    values = _dense(values)
    gaps = np.isnan(values)
    sample = values[:: -(-values.size // _SAMPLE_CELLS)].astype(np.float64)
    with warnings.catch_warnings(action="ignore"):  # about columns without a value
        least, median, top = np.nanquantile(sample, [0, 0.5, 0.99], axis=0)
        knees = np.zeros(len(median))
        for at in np.flatnonzero((least >= 0) & (top > 0) & (top > 10 * median)):
            knees[at] = np.quantile(sample[sample[:, at] > 0, at], 0.1)
        sample = _unskewed(sample, knees)
        low, centres, high = np.nan_to_num(np.nanquantile(sample, [0.25, 0.5, 0.75], axis=0))
        # Where nearly half the values are equal, the quartiles say nothing of the spread.
        tied = (low == centres) | (high == centres)
        scales = np.where(tied, np.nanstd(sample, axis=0), (high - low) / _QUARTILE_RANGE)
    return {
        "method": "standard",
        "knees": knees.tolist(),
        "centres": centres.tolist(),
        "scales": np.where((scales > 0) & np.isfinite(scales), scales, 1.0).tolist(),
        "flagged": _distinct_gaps(gaps),
    }


def _distinct_gaps(gaps: np.ndarray) -> list[int]:
    """The columns that get an indicator of missing values: one of any that lack the same rows."""
    patterns = {np.packbits(gaps[:, at]).tobytes(): int(at) for at in np.flatnonzero(gaps.any(axis=0))}
    return sorted(patterns.values())


def apply_scaling(values: Features, scaling: Mapping[str, Any]) -> Features:
    """Missing values become 0, which is the median of a standardised column."""
    if scaling["method"] == "standard":
        values = _dense(values)
        flags = np.isnan(values[:, scaling["flagged"]])
        values = _unskewed(values, np.array(scaling["knees"]))
        with np.errstate(over="ignore"):
            values -= np.array(scaling["centres"])
            values /= np.array(scaling["scales"]) * _TAIL
        values = np.nan_to_num(np.clip(_TAIL * np.arcsinh(values), -_CLIP, _CLIP), copy=False)
        return np.hstack([values, flags], dtype=np.float32)
    matrix = sp.csr_array(values, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    if scaling["method"] == "log":
        matrix.data = np.sign(matrix.data) * np.log1p(np.abs(matrix.data))
    return matrix.astype(np.float32)
