"""A record of a prediction's sums over edges, with which a part of the graph gives the whole one's answers.

The same code runs three times, and passes each such sum through graph/completion.py:

1. On the whole graph, once. The sums are recorded.
2. On a part. What each sum lacks of the record is what the edges that were cut would add.
3. On that part with new nodes and edges. Each sum gets what it lacked in the second pass.

So a change travels within the part, and all else arrives as in the whole graph.
"""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.completion import following

T = TypeVar("T")
_MOST_BYTES = 2**30  # in memory; that holds the default model's record of about 170,000 nodes
_OUT_OF_ORDER = "The order of the sums depends on the graph: see graph/completion.py."
_LARGEST_STORED = 2**15  # near the top of half precision, which then keeps three digits over nine decades


class _Nodes:
    """Finds nodes by their keys. Many calls in a row ask for the same ones, so the last answer is kept."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys, self._order = keys, np.argsort(keys)
        self._last = keys[:0], self._order[:0]

    def rows(self, wanted: np.ndarray) -> np.ndarray:
        """Of keys that are all here."""
        if self._last[0] is not wanted:
            self._last = wanted, self._order[np.searchsorted(self.keys, wanted, sorter=self._order)]
        return self._last[1]


def _nodes_of(keys: np.ndarray, known: dict[int, _Nodes]) -> _Nodes:
    if id(keys) not in known:
        known[id(keys)] = _Nodes(keys)
    return known[id(keys)]


class _Entry(NamedTuple):
    """The whole graph's values are ``stored`` times the columns' ``units``, if there are any."""

    nodes: _Nodes
    stored: np.ndarray
    units: Tensor | None
    totals: np.ndarray | None


class _Lack(NamedTuple):
    """What the cut edges add to the sums of the nodes with these ``keys``, and to their total weights."""

    keys: np.ndarray
    sums: Tensor
    totals: Tensor | None


class Record:
    """Made by running ``predict`` on the whole graph. What outgrows a gigabyte goes to a temporary file.

    Attributes:
        size: in bytes.
    """

    def __init__(self, predict: Callable[[], object]) -> None:
        self.size = 0
        self._entries: list[_Entry] = []
        self._facts: list[Any] = []
        self._nodes: dict[int, _Nodes] = {}
        with following(self):
            predict()

    def replayed(self, on_part: Callable[[], object], on_changed_part: Callable[[], T]) -> T:
        """The result of the latter, whose graph has all nodes of the former's. Both run the same code."""
        comparison = _Comparison(self._entries, self._facts)
        with following(comparison), suppress(_Compared):
            on_part()
        assert len(comparison.lacks) == len(self._entries), _OUT_OF_ORDER
        with following(_Completion(comparison.lacks, self._facts)):
            return on_changed_part()

    def completed(self, values: Tensor, keys: np.ndarray, totals: Tensor | None) -> Tensor:
        stored, units = values, None
        if values.dim() == 2 and len(values):
            units = torch.maximum(values.amax(0), -values.amin(0)).clamp_min(1e-20) / _LARGEST_STORED
            stored = (values / units).half()
        kept_totals = None if totals is None else self._kept(totals)
        self._entries.append(_Entry(_nodes_of(keys, self._nodes), self._kept(stored), units, kept_totals))
        return values

    def of_whole(self, value: T) -> T:
        self._facts.append(value)
        return value

    def _kept(self, values: Tensor) -> np.ndarray:
        array = values.cpu().numpy()
        self.size += array.nbytes
        if self.size <= _MOST_BYTES or not array.size:
            return array.copy()
        try:
            start = self._file.tell()
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"The values that new nodes are answered from don't fit in {tempfile.gettempdir()} "
                f"({error}). Set TMPDIR to a folder with more room, or ask with exact."
            ) from error
        mapped = np.memmap(self._file, array.dtype, "r", start, array.shape)
        self._file.seek(start + array.nbytes)
        return np.asarray(mapped)

    @cached_property
    def _file(self) -> Any:
        """It has no name, so it goes with the process."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Compared(Exception):
    """Ends the second pass at its last sum, since its own answer is not needed."""


class _Comparison:
    """The second pass."""

    def __init__(self, entries: list[_Entry], facts: list[Any]) -> None:
        self._entries, self._facts = entries, iter(facts)
        self.lacks: list[_Lack] = []

    def completed(self, values: Tensor, keys: np.ndarray, totals: Tensor | None) -> Tensor:
        entry = self._entries[len(self.lacks)]
        assert entry.stored.shape[1:] == values.shape[1:], _OUT_OF_ORDER
        rows = entry.nodes.rows(keys)
        whole = torch.from_numpy(entry.stored.take(rows, axis=0)).to(values)
        if entry.units is not None:
            whole *= entry.units.to(values)
        if totals is None or entry.totals is None:
            self.lacks.append(_Lack(keys, whole - values, None))
        else:
            of_all = torch.from_numpy(entry.totals[rows]).to(totals)
            sums = (whole * of_all[:, None]).addcmul_(values, totals[:, None], value=-1)
            self.lacks.append(_Lack(keys, sums, of_all - totals))
        if len(self.lacks) == len(self._entries):
            raise _Compared
        return whole

    def of_whole(self, value: Any) -> Any:
        return next(self._facts)


class _Completion:
    """The third pass."""

    def __init__(self, lacks: list[_Lack], facts: list[Any]) -> None:
        self._lacks, self._facts = iter(lacks), iter(facts)
        self._nodes: dict[int, _Nodes] = {}

    def completed(self, values: Tensor, keys: np.ndarray, totals: Tensor | None) -> Tensor:
        lack = next(self._lacks)
        rows = torch.from_numpy(_nodes_of(keys, self._nodes).rows(lack.keys)).to(values.device)
        if totals is None or lack.totals is None:
            return values.index_add(0, rows, lack.sums)
        sums = (values * totals[:, None]).index_add_(0, rows, lack.sums)
        return sums.div_(totals.index_add(0, rows, lack.totals).clamp_min(1e-30)[:, None])

    def of_whole(self, value: Any) -> Any:
        return next(self._facts)
