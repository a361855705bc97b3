"""How the baselines scale their features. The choice is made once, at the fit, and saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.graph import Features
from pyro_gsnn.graph.normalise import unit_length_rows, unit_sum_rows

# Past this share of non-zeros, dividing by row sums leaves values too small and alike to learn from.
_WORD_LIKE_UP_TO = 0.2
# Past this share, little sparsity is lost by centring.
_CENTRE_ABOVE = 0.4


def _stored(features: Features) -> np.ndarray:
    return features.data if isinstance(features, sp.csr_array) else features


def _filled_share(features: Features) -> float:
    return np.count_nonzero(_stored(features)) / (features.shape[0] * features.shape[1])


def _word_like(features: Features) -> bool:
    return bool(_filled_share(features) <= _WORD_LIKE_UP_TO and _stored(features).min(initial=0) >= 0)


def _dense(features: Features) -> np.ndarray:
    return features.toarray() if isinstance(features, sp.csr_array) else features


def _column_scaling(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The centres and factors that give the columns one range, and rows a mean squared length of 1."""
    centre = np.zeros(features.shape[1])
    if _filled_share(features) > _CENTRE_ABOVE:
        centre = _dense(features).mean(axis=0, dtype=np.float64)
    low, high = (end.ravel() for end in _column_range(features))
    reach = np.maximum(high - centre, centre - low)
    factors = 1 / np.where((reach > 1e-30) & (high > low), reach, 1)
    scaled = _stored(FeatureScaler(centre, factors, row_norm=0).transform(features))
    mean_square = np.square(scaled).sum(dtype=np.float64) / features.shape[0]
    return centre, factors / np.sqrt(mean_square or 1)


def _column_range(features: Features) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(features, sp.csr_array):
        return features.min(axis=0).toarray(), features.max(axis=0).toarray()
    return features.min(axis=0), features.max(axis=0)


@dataclass(frozen=True)
class FeatureScaler:
    """``(features - centre) * factors``, then each row divided by its L1 or L2 norm (0 for neither)."""

    centre: np.ndarray
    factors: np.ndarray
    row_norm: int

    @classmethod
    def for_network(cls, features: Features, normalise: bool | None) -> Self:
        """Unit row sums, or nothing. Unset means unit row sums for word-like features, else by column."""
        if normalise is None and not _word_like(features):
            return cls(*_column_scaling(features), row_norm=0)
        width = features.shape[1]
        return cls(np.zeros(width), np.ones(width), row_norm=0 if normalise is False else 1)

    @classmethod
    def for_kernel(cls, features: Features, normalise: bool | None) -> Self:
        """Unit row lengths unless refused; word counts first get TF-IDF, and other columns a like scale."""
        plain = cls.for_network(features, normalise)
        if normalise is False:
            return plain
        if _word_like(features) and not (_stored(features) % 1).any():
            documents = np.asarray((features != 0).sum(axis=0))
            return cls(plain.centre, 1 + np.log((1 + features.shape[0]) / (1 + documents)), row_norm=2)
        return cls(plain.centre, plain.factors, row_norm=2)

    def transform(self, features: Features) -> Features:
        centre, factors = self.centre.astype(np.float32), self.factors.astype(np.float32)
        if isinstance(features, sp.csr_array) and not centre.any():
            parts = features.data * factors[features.indices], features.indices, features.indptr
            features = sp.csr_array(parts, shape=features.shape)
        else:
            features = (_dense(features) - centre) * factors
        if self.row_norm == 0:
            return features
        return unit_sum_rows(features) if self.row_norm == 1 else unit_length_rows(features)

    def state(self) -> dict[str, Tensor]:
        return {f"scaler.{name}": torch.as_tensor(part) for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        centre, factors = (state[f"scaler.{name}"].cpu().numpy() for name in ("centre", "factors"))
        return cls(centre, factors, int(state["scaler.row_norm"]))
