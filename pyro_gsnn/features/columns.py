"""A kind's columns as a model reads them: each block scaled by itself, and weighed by the evidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyro_gsnn.features.embedding import (
    Embedding,
    by_chunks,
    is_bag,
    principal_axes,
    some_rows,
    unit_free_factors,
)
from pyro_gsnn.features.evidence import evidence, informative_columns, relative_weights
from pyro_gsnn.graph import Block, Features, Kind
from pyro_gsnn.graph.rows import HOST, Rows, as_index

_NARROW = 64  # columns; up to this many are also kept unrotated, for thresholds
_FURTHEST = 6.0  # standard deviations; a linear member would extrapolate wildly from a rare flag
_MOST_INFORMATIVE = 32  # columns of a wide block that are also kept unrotated
_MOST_SCREENED = 2**24  # labels times columns
_RARE_UP_TO = 0.25  # share of the nodes; a column that is set more often doesn't show what a word looks like


@dataclass(frozen=True, eq=False)
class Part:
    """Columns that are scaled together, with their principal components."""

    name: str
    columns: Tensor
    state: tuple[Tensor, ...]
    weight: float = 1.0

    @property
    def embedding(self) -> Embedding:
        return Embedding(**dict(zip(Embedding.STATE, self.state, strict=True)))

    def of(self, features: Features) -> Features:
        return _take(features, self.columns.cpu().numpy())

    def points(self, features: Features) -> Tensor:
        return self.embedding(self.of(features)).mul_(self.weight)


def _take(features: Any, columns: np.ndarray) -> Any:
    if len(columns) == features.shape[1]:
        return features
    taken = features[:, columns]
    return taken.toarray() if sp.issparse(taken) and taken.nnz > 0.4 * np.prod(taken.shape) else taken


def _dense(features: Any) -> np.ndarray:
    return features.toarray() if sp.issparse(features) else np.asarray(features)


def _unlike_words(features: Any) -> np.ndarray:
    """In a matrix that is mostly a bag of words, the columns that are signed or on another scale."""
    if features.shape[1] <= _NARROW or not is_bag(abs(features)):
        return np.zeros(features.shape[1], bool)
    low, high = (_dense(end).ravel() for end in (features.min(axis=0), features.max(axis=0)))
    rare = np.asarray((features != 0).mean(axis=0)).ravel() <= _RARE_UP_TO
    odd = (low < 0) | (high > 3 * high[rare].max(initial=0))
    return odd if odd.mean() < 0.5 else np.zeros_like(odd)


def _groups(blocks: tuple[Block, ...], features: Features) -> Iterator[tuple[str, np.ndarray]]:
    """All numbers, all short lists of categories, and each other block."""
    pooled: dict[str, list[np.ndarray]] = {}
    for block in blocks:
        columns = np.arange(block.start, block.stop)
        if block.kind == "numbers" or (block.kind == "categories" and len(columns) <= _NARROW):
            pooled.setdefault(block.kind, []).append(columns)
        else:
            pooled.setdefault(block.name, []).append(columns)
    for name, parts in pooled.items():
        columns = np.concatenate(parts)
        odd = _unlike_words(_take(features, columns))
        yield from ((name, part) for part in (columns[~odd], columns[odd]) if len(part))


@dataclass(frozen=True, eq=False)
class Supervision:
    """The ``targets`` of some labelled ``rows``, and the mean of any values around those rows."""

    rows: np.ndarray
    targets: Tensor
    around: Callable[[Tensor], Tensor]

    @cached_property
    def index(self) -> Tensor:
        """The ``rows``, on the device."""
        return as_index(self.rows, self.targets.device)

    def belief(self, values: Tensor) -> float:
        """Weak features may show only when they are averaged along the edges."""
        tables = values[self.index], self.around(values)
        return max(evidence(table, self.targets).belief for table in tables)

    def informative(self, features: Any, columns: np.ndarray) -> np.ndarray:
        rows = slice(max(_MOST_SCREENED // len(columns), 100))
        values = _dense(_take(features[self.rows[rows]], columns))
        return informative_columns(values, self.targets[rows].cpu().numpy())


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """From a kind's features to its components, its plain columns and its words.

    Attributes:
        basis: rotates the parts' weighted components into one embedding; None for a single part.
        spread: of each column of the embedding.
        plain: the columns that are also read as they are, less ``centre`` and times ``factors``.
        furthest: the bound on those, in standard deviations.
    """

    parts: tuple[Part, ...]
    basis: Tensor | None
    spread: Tensor
    plain: Tensor
    centre: Tensor
    factors: Tensor
    furthest: float = 6.0

    @classmethod
    def fit(cls, kind: Kind, rank: int, device: torch.device, labels: Supervision | None = None) -> Self:
        features: Any = kind.features
        sample = some_rows(features)
        # Features that were made from the edges are scaled already, and no single one has a meaning.
        positions = {block.name for block in kind.blocks if block.kind == "structure"}
        groups, plain = [], [np.empty(0, np.int64)]
        for name, columns in _groups(kind.blocks, sample):
            structural = name in positions
            informative = (
                labels.informative(features, columns) if labels and not structural else np.empty(0, np.int64)
            )
            narrow = len(columns) <= _NARROW and not structural
            plain.append(columns if narrow else columns[informative[:_MOST_INFORMATIVE]])
            # Principal components would drown a few informative columns among many others.
            if 0 < len(informative) <= len(columns) // 8 and not (narrow or is_bag(_take(sample, columns))):
                groups.append((name, columns[np.sort(informative)]))
                columns = np.delete(columns, informative)
            groups.append((name, columns))
        states = [
            Embedding.fit(_take(sample, part), rank, device, name in positions).state()
            for name, part in groups
        ]
        parts = [
            Part(name, torch.tensor(columns, device=HOST), state)
            for (name, columns), state in zip(groups, states, strict=True)
        ]
        basis, spread = None, parts[0].embedding.spread
        if len(parts) > 1:
            beliefs = [labels.belief(by_chunks(part.points, features)) if labels else 1 for part in parts]
            weights = relative_weights(beliefs).tolist()
            parts = [replace(part, weight=weight) for part, weight in zip(parts, weights, strict=True)]
            joined = torch.cat([part.points(sample) for part in parts], dim=1)
            axes = principal_axes(joined.cpu().numpy(), rank, device)
            basis, spread = axes["basis"], axes["spread"]
        kept = np.concatenate(plain)[: 2 * _NARROW]
        values = _dense(sample[:, kept])
        scaling = (
            part.astype(np.float32)
            for part in (values.mean(axis=0, dtype=np.float64), unit_free_factors(values))
        )
        centre, factors = (torch.tensor(part, device=device) for part in scaling)
        return cls(tuple(parts), basis, spread, torch.tensor(kept, device=HOST), centre, factors, _FURTHEST)

    def embed(self, features: Features) -> Tensor:
        """(nodes, up to rank) principal components, with a mean squared length near 1."""
        return by_chunks(self._embed_rows, features)

    def _embed_rows(self, features: Features) -> Tensor:
        points = [part.points(features) for part in self.parts]
        return points[0] if self.basis is None else torch.cat(points, dim=1) @ self.basis

    def standardised(self, features: Any) -> Tensor:
        """The ``plain`` columns."""
        return by_chunks(self._standardised_rows, features)

    def _standardised_rows(self, features: Any) -> Tensor:
        values = torch.tensor(_dense(features[:, self.plain.cpu().numpy()]), device=self.centre.device)
        return ((values - self.centre) * self.factors).clamp_(-self.furthest, self.furthest)

    def bags(self, features: Any, rows: Rows) -> sp.csr_array | None:
        """These rows of the sparse parts side by side, every word of them, with TF-IDF weights."""
        if not (parts := [part for part in self.parts if part.embedding.is_bag]):
            return None
        features = features[rows]
        bags = [part.embedding.scaled(part.of(features))[0] * part.weight for part in parts]
        return sp.hstack(bags, format="csr", dtype=np.float32)
