"""The inputs that may have moved a node's prediction, each with the change that removes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.explanation.reasons import Reason
from pyro_gsnn.graph import Block, Kind

_MOST_SAMPLED = 20_000  # rows from which a column's mean is taken
_COMMON = 0.1  # share of the nodes; lacking a rarer word is no news
_MISSING = " is missing"


@dataclass(frozen=True, eq=False)
class Removal:
    """Sets feature ``columns`` to ``values``, or cuts links.

    Attributes:
        nearby_kind: the place in ``Graph.kinds`` of the kind whose other nodes change; None for the node.
        nearby_rows: those nodes. A copy holds many more, and in a small graph all.
        neighbour: a node whose link to the explained one is cut or, with ``reason.via``, all its links.
        relation: a relation, by its place, whose links at the explained node are cut.
    """

    reason: Reason
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    values: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    nearby_kind: int | None = None
    nearby_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    neighbour: int | None = None
    relation: int | None = None


def _dense(matrix: Any) -> np.ndarray:
    return (matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)).ravel()


@dataclass(frozen=True, eq=False)
class Columns:
    """A kind's features in the user's terms. A word is removed; any other column is set to its mean."""

    kind: Kind

    @cached_property
    def _sample(self) -> Any:
        assert self.kind.features is not None
        return self.kind.features[:: -(-self.kind.size // _MOST_SAMPLED)]

    @cached_property
    def means(self) -> np.ndarray:
        return _dense(self._sample.mean(axis=0))

    @cached_property
    def _deviations(self) -> np.ndarray:
        return np.sqrt(np.maximum(_dense((self._sample**2).mean(axis=0)) - self.means**2, 1e-12))

    @cached_property
    def _shares(self) -> np.ndarray:
        return _dense((self._sample != 0).mean(axis=0))

    @cached_property
    def _bags(self) -> set[str]:
        """The blocks whose columns count things: texts, lists of tags, and matrices that are mostly zero."""

        def is_bag(block: Block) -> bool:
            part = self._sample[:, block.start : block.stop]
            if block.kind == "matrix":
                return part.min() >= 0 and self._shares[block.start : block.stop].mean() < 0.25
            return block.kind == "text" or (block.kind == "categories" and (part != 0).sum(axis=1).max() > 1)

        return {block.name for block in self.kind.blocks if is_bag(block)}

    def _to_mean(self, name: str, value: str | None, columns: Any) -> Removal:
        return Removal(Reason("column", name, value=value), np.asarray(columns), self.means[columns])

    def _words(self, block: Block, row: np.ndarray, informative: np.ndarray) -> Iterator[Removal]:
        for column in informative:
            name = block.names[column - block.start] if block.names else str(column)
            has = row[column] > self.means[column] * (self._shares[column] < 1)
            reason = (
                Reason("column", name) if block.kind == "matrix" else Reason("word", name, source=block.name)
            )
            values = self.means[[column]] * (not has)
            yield Removal(replace(reason, value=None if has else "absent"), np.array([column]), values)

    def _numbers(self, block: Block, row: np.ndarray, informative: np.ndarray) -> Iterator[Removal]:
        """A column goes together with the flag that says where it is missing."""
        names = block.names or tuple(map(str, range(block.start, block.stop)))
        flags = {
            n.removesuffix(_MISSING): block.start + at for at, n in enumerate(names) if n.endswith(_MISSING)
        }
        for column in informative:
            if not (name := names[column - block.start]).endswith(_MISSING):
                missing = name in flags and row[flags[name]] > max(self.means[flags[name]], 0.5)
                value = "missing" if missing else "high" if row[column] > self.means[column] else "low"
                yield self._to_mean(name, value, [column, flags[name]] if name in flags else [column])

    def _of_block(self, block: Block, row: np.ndarray, informative: np.ndarray) -> Iterator[Removal]:
        own = row[block.start : block.stop]
        if block.name in self._bags:
            yield from self._words(block, row, informative)
        elif block.kind == "categories" and block.names:
            every = np.arange(block.start, block.stop)
            columns = every[(own != 0) | (self._shares[every] >= _COMMON / 10)]
            yield self._to_mean(block.name, block.names[own.argmax()] if own.any() else "missing", columns)
        elif block.names and block.names[0] == f"{block.name}[0]":  # one cell holds the whole vector
            yield self._to_mean(block.name, None, np.arange(block.start, block.stop))
        else:
            yield from self._numbers(block, row, informative)

    def _removals(self, row: np.ndarray, informative: np.ndarray) -> Iterator[Removal]:
        for block in self.kind.blocks:
            if len(within := informative[(informative >= block.start) & (informative < block.stop)]):
                yield from self._of_block(block, row, within)

    def of_node(self, node: int) -> list[Removal]:
        """Its columns, its words, and the common words that it lacks."""
        if self.kind.features is None:
            return []
        row = _dense(self.kind.features[[node]])
        counted = np.zeros(len(row), bool)
        for block in self.kind.blocks:
            counted[block.start : block.stop] = block.name in self._bags
        return list(self._removals(row, np.flatnonzero(~counted | (row != 0) | (self._shares >= _COMMON))))

    def nearby(self, place: int, rows: np.ndarray, weights: np.ndarray, most: int) -> list[Removal]:
        """The columns in which the weighted mean of these rows stands out most. ``place`` is the kind's."""
        if self.kind.features is None or not len(rows):
            return []
        mean = _dense((weights / weights.sum()) @ self.kind.features[rows])
        # The floor keeps a rare word of one neighbour from outranking one that several have.
        surprise = abs(mean - self.means) / np.maximum(self._deviations, np.median(self._deviations))
        found = []
        for removal in self._removals(mean, np.argsort(-surprise)[:most]):
            reason = self._as_nearby(removal.reason, place)
            found.append(replace(removal, reason=reason, nearby_kind=place, nearby_rows=rows))
        return found

    def _as_nearby(self, reason: Reason, place: int) -> Reason:
        source = ", ".join(filter(None, [reason.source, self.kind.name if place else None])) or None
        value = "rare" if reason.value == "absent" else reason.value
        return replace(reason, kind=f"nearby_{reason.kind}", source=source, value=value)  # type: ignore[arg-type]

    # The rest is the same for many nodes at once, on whole matrices.

    @cached_property
    def inputs(self) -> np.ndarray:
        """(columns,) the first of the columns that are removed together with each."""
        inputs = np.arange(len(self.means))
        for block in self.kind.blocks:
            if block.name in self._bags or not block.names:
                continue
            if block.kind == "categories" or block.names[0] == f"{block.name}[0]":
                inputs[block.start : block.stop] = block.start
            else:
                places = {name: column for column, name in enumerate(block.names, block.start)}
                for name, column in places.items():
                    inputs[column] = places.get(name.removesuffix(_MISSING), column)
        return inputs

    @cached_property
    def _removed_values(self) -> np.ndarray:
        """(columns,) 0 for words and rare categories, and else the mean."""
        values = self.means.astype(np.float32)
        for block in self.kind.blocks:
            span = slice(block.start, block.stop)
            if block.name in self._bags or block.kind == "categories":
                values[span] *= self._shares[span] >= (1 if block.name in self._bags else _COMMON / 10)
        return values

    @property
    def usual_sizes(self) -> np.ndarray:
        """(columns,) about how far a removal moves each, in the mean over all nodes."""
        return self._deviations * np.sqrt(self._shares)

    def deviations(
        self, rows: Any, totals: np.ndarray | None = None, only: Any = slice(None)
    ) -> sp.csr_array:
        """What removing every input takes from these (rows, columns) features.

        Args:
            totals: (rows,) if each row is a weighted sum of nodes' features, the sum of its weights.
            only: the columns to keep; the others become 0.
        """
        kept = np.zeros(len(self.means), np.float32)
        kept[only] = 1
        totals = np.ones(rows.shape[0], np.float32) if totals is None else totals
        removed = sp.csr_array(totals[:, None]) @ sp.csr_array((self._removed_values * kept)[None])
        return sp.csr_array(sp.csr_array(rows * kept) - removed, dtype=np.float32)

    def codes(self, deviations: sp.csr_array, rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """For ``reason``: twice the column that tells each input of these rows, plus 1 if it is high."""
        informative = inputs.astype(np.int64)
        for first in np.intersect1d(np.flatnonzero(np.bincount(self.inputs) > 1), inputs):
            together, at = np.flatnonzero(self.inputs == first), np.flatnonzero(inputs == first)
            values = deviations[:, together][rows[at]]
            is_set = values.max(axis=1).toarray().ravel() > 0
            if self._block_at(first).kind != "categories":  # a number is told by its flag if that is set
                together, values = together[-1:], values[:, [-1]]
                is_set = values.toarray().ravel() > 0.5
            informative[at[is_set]] = together[np.ravel(values.argmax(axis=1))[is_set]]
        return 2 * informative + (deviations[rows, informative] > 0) if len(rows) else informative

    def _block_at(self, column: int) -> Block:
        return next(block for block in self.kind.blocks if block.start <= column < block.stop)

    def reason(self, code: int, nearby_kind: int | None = None) -> Reason:
        """From one of ``codes``. ``nearby_kind`` is the kind's place, if it is of the nodes nearby."""
        column, is_high = divmod(code, 2)
        row = np.zeros(len(self.means))
        row[column] = 1 + 2 * abs(self.means[column]) if is_high else 0
        if self._block_at(column).kind != "categories" and not is_high:
            row[column] = self.means[column] - 1
        reason = next(self._of_block(self._block_at(column), row, self.inputs[[column]])).reason
        return reason if nearby_kind is None else self._as_nearby(reason, nearby_kind)
