"""Any features as a few dense columns: scaled to suit their kind, then the leading principal components."""

from collections.abc import Callable
from itertools import chain
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn.graph import Features
from pyro_gsnn.graph.iterations import leading_subspace
from pyro_gsnn.graph.matrices import row_blocks
from pyro_gsnn.graph.normalise import unit_length_rows
from pyro_gsnn.graph.sparse import as_operand

_MOST_ROWS_TO_FIT = 100_000  # leading components are stable long before this, which bounds the cost
_MOST_COLUMNS = 200_000  # the most used ones; bounds the saved basis
_BAG_UP_TO = 0.4  # share of non-zeros
_MOST_WEIGHT = 2.0  # so that one very long row can't rule its neighbours' means
_POWER_STEPS = 3  # a few suffice for leading components (Halko et al. 2011)
_SPARE_COMPONENTS = 10  # the oversampling that Halko et al. (2011) advise


def some_rows(features: Any) -> Any:
    """Enough to fit an encoder on."""
    if features.shape[0] <= _MOST_ROWS_TO_FIT:
        return features
    return features[torch.randperm(features.shape[0], device="cpu")[:_MOST_ROWS_TO_FIT].sort().values.numpy()]


def by_chunks(encode: Callable[[Any], Tensor], features: Any) -> Tensor:
    """So that features may be memory-mapped, and are never copied whole."""
    parts = map(encode, row_blocks(features))
    first = next(parts)
    if len(first) == features.shape[0]:
        return first
    result = first.new_empty(features.shape[0], first.shape[1])
    for place, part in zip(result.split(len(first)), chain([first], parts), strict=True):
        place.copy_(part)
    return result


def is_bag(features: Any) -> bool:
    """Whether rows are like bags of words: wide, sparse and never negative."""
    values = features.data if sp.issparse(features) else features
    sparse = np.count_nonzero(values) <= _BAG_UP_TO * np.prod(features.shape)
    return bool(sparse and features.shape[1] >= 30 and values.min(initial=0) >= 0)


def _are_counts(features: Any) -> bool:
    """Whole numbers, or one value throughout, as when a reader has scaled indicators."""
    values = features.data if sp.issparse(features) else features[features != 0]
    return not (values % 1).any() or np.ptp(values) == 0


def unit_free_factors(features: Any) -> np.ndarray:
    """Standardises columns, but doesn't blow up one that is constant save for a few nodes."""
    if sp.issparse(features):
        features = features.astype(np.float64)
        spread = np.sqrt(np.maximum((features * features).mean(axis=0) - features.mean(axis=0) ** 2, 0))
        reach = (features.max(axis=0) - features.min(axis=0)).toarray().ravel()
    else:
        spread, reach = features.std(axis=0, dtype=np.float64), np.ptp(features, axis=0)
    scale = np.clip(reach / 6, spread, 3 * spread)
    return np.divide(1, scale, out=np.zeros_like(scale), where=(reach > 0) & (scale > 1e-30))


class Embedding(nn.Module):
    """Fitted once, without labels. Rows come out centred, with a mean squared length near 1."""

    STATE = ("columns", "factors", "is_bag", "centre", "basis", "spread", "usual_length")

    columns: Tensor
    factors: Tensor
    is_bag: Tensor
    centre: Tensor
    basis: Tensor
    spread: Tensor
    usual_length: Tensor

    def __init__(self, **state: Tensor) -> None:
        super().__init__()
        for name, value in state.items():
            self.register_buffer(name, value)

    def state(self) -> tuple[Tensor, ...]:
        return tuple(getattr(self, name) for name in self.STATE)

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    @classmethod
    def fit(cls, features: Any, rank: int, device: torch.device, already_scaled: bool) -> Self:
        features = some_rows(features)
        sparse, bag = sp.issparse(features), is_bag(features)
        used_in = np.bincount(features.indices, minlength=1) if sparse else np.count_nonzero(features, axis=0)
        columns = np.sort(
            np.argsort(-used_in, kind="stable")[: np.clip(np.count_nonzero(used_in), 1, _MOST_COLUMNS)]
        )
        kept = _columns_of(features, columns)
        if bag and _are_counts(kept):  # other values are weighted already
            factors = 1 + np.log((1 + features.shape[0]) / (1 + used_in[columns]))
        elif bag or already_scaled or (sparse and kept.nnz <= _BAG_UP_TO * np.prod(kept.shape)):
            factors = np.ones(len(columns))
        else:
            factors = unit_free_factors(kept)
        state = {"columns": columns, "factors": factors.astype(np.float32), "is_bag": bag}
        self = cls(**{name: torch.tensor(value, device=device) for name, value in state.items()})
        scaled, lengths = self.scaled(features)
        usual = {"usual_length": lengths.mean().clamp_min(1e-12)}
        for name, value in (principal_axes(scaled, rank, device) | usual).items():
            self.register_buffer(name, value)
        return self

    def scaled(self, features: Any) -> tuple[Features, Tensor]:
        """The scaled features, and the length that each row of a bag had before it was made 1."""
        kept, factors = _columns_of(features, self.columns.cpu().numpy()), self.factors.cpu().numpy()
        if not self.is_bag:
            scaled = sp.csr_array(kept.multiply(factors)) if sp.issparse(kept) else kept * factors
            return scaled, self.factors.new_ones(kept.shape[0])
        bag = sp.csr_array(kept)
        damped = np.where(bag.data > 1, 1 + np.log(np.maximum(bag.data, 1)), bag.data)
        values = damped if (factors != 1).any() else bag.data
        bag = sp.csr_array((values * factors[bag.indices], bag.indices, bag.indptr), bag.shape)
        return unit_length_rows(bag), self.factors.new_tensor(np.sqrt((bag * bag).sum(axis=1)))

    def forward(self, features: Any) -> Tensor:
        """The (nodes, width) embedding."""
        return by_chunks(self._of_rows, features)

    def _of_rows(self, features: Any) -> Tensor:
        scaled, lengths = self.scaled(features)
        # A fuller bag is a less noisy one, so it weighs more among its neighbours.
        weight = (lengths / self.usual_length).clamp_max(_MOST_WEIGHT)[:, None]
        return _CentredProduct(scaled, self.centre)(self.basis).mul_(weight)


def _columns_of(features: Any, columns: np.ndarray) -> Any:
    return features if len(columns) == features.shape[1] else features[:, columns]


class _CentredProduct:
    """Products with X minus its column means. Sparse X stays sparse; dense X is centred, for precision."""

    def __init__(self, features: Features, centre: Tensor) -> None:
        self.matrix, self.centre = as_operand(features, centre.device), centre
        if isinstance(self.matrix, Tensor):
            self.matrix, self.centre = self.matrix - centre, torch.zeros_like(centre)

    def __call__(self, dense: Tensor) -> Tensor:
        return self.matrix @ dense - self.centre @ dense


def principal_axes(features: Features, rank: int, device: torch.device) -> dict[str, Tensor]:
    """The ``centre``, the (columns, up to rank) ``basis``, and the ``spread`` along each axis."""
    centre = torch.tensor(features.mean(axis=0, dtype=np.float64), dtype=torch.float32, device=device)
    project, columns = _CentredProduct(features, centre), features.shape[1]
    if columns <= rank + _SPARE_COMPONENTS:
        basis = torch.eye(columns, device=device)
    else:
        start = torch.randn(columns, rank + _SPARE_COMPONENTS, device=device)
        basis = leading_subspace(lambda block: project.matrix.T @ project(block), start, _POWER_STEPS)
    scores = project(basis)
    variances, rotation = torch.linalg.eigh((scores.T @ scores).double() / len(scores))
    variances, rotation = variances.flip(0)[:rank].clamp_min(0).float(), rotation.flip(1)[:, :rank].float()
    width = max(1, int((variances > 1e-6 * variances[0]).sum()))
    total = variances.sum().clamp_min(1e-12)
    spread = (variances[:width] / total).sqrt().clamp_min(1e-6)
    return {
        "centre": centre,
        "basis": (basis @ rotation[:, :width] / total.sqrt()).contiguous(),
        "spread": spread,
    }
