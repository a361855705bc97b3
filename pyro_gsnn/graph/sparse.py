"""Constant sparse matrices for torch, with fast products in both directions."""

import copy
import math
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_gsnn.graph.matrices import Features

# Above this share of non-zeros a dense product is the faster one.
_DENSE_ABOVE = 0.4
_SUM = 0  # embedding_bag's mode


class _Pattern:
    """Where a matrix's entries are. The transposed pattern is worked out once, on first use."""

    def __init__(
        self,
        indptr: Tensor,
        indices: Tensor,
        shape: tuple[int, int],
        transposed: tuple["_Pattern", Tensor] | None = None,
    ) -> None:
        self.indptr, self.indices, self.shape, self._transposed = indptr, indices, shape, transposed

    @cached_property
    def rows(self) -> np.ndarray:
        """Of each entry. For the CPU."""
        indptr = self.indptr.numpy()
        return np.arange(self.shape[0], dtype=indptr.dtype).repeat(np.diff(indptr))

    def transposed(self) -> tuple["_Pattern", Tensor]:
        """The transposed pattern, and the order that puts values into it."""
        if self._transposed is None:
            parts = self._counted() if self.indices.is_cpu else self._sorted()
            starts, columns, order = (part.to(self.indices.dtype) for part in parts)
            self._transposed = _Pattern(starts, columns, self.shape[::-1]), order
        return self._transposed

    def _counted(self) -> list[Tensor]:
        """The transpose by scipy's counting sort, which is the faster way on a CPU."""
        indptr, indices = self.indptr.numpy(), self.indices.numpy()
        positions = np.arange(len(indices), dtype=indices.dtype)
        flipped = sp.csr_array((positions, indices, indptr), shape=self.shape).tocsc()
        return [torch.from_numpy(part) for part in (flipped.indptr, flipped.indices, flipped.data)]

    def _sorted(self) -> list[Tensor]:
        """The same without leaving the device."""
        in_order, order = self.indices.sort(stable=True)
        columns = torch.arange(self.shape[1] + 1, dtype=in_order.dtype, device=in_order.device)
        rows = torch.searchsorted(self.indptr, order.to(self.indptr.dtype), right=True) - 1
        return [torch.searchsorted(in_order, columns), rows, order]


class SparseMatrix:
    """A CSR matrix whose product with a dense matrix is differentiable in the dense one.

    torch's own CSR product re-sorts the transpose in every backward pass, and is several times slower
    on the CPU than the ``embedding_bag`` kernel that is used here.
    """

    def __init__(
        self,
        matrix: Any,
        device: torch.device | str = "cpu",
        *,
        symmetric: bool = False,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        csr = sp.csr_array(matrix)
        index_type = torch.int32 if max(csr.nnz, *csr.shape) < 2**31 else torch.int64
        indptr, indices = (
            torch.as_tensor(part, dtype=index_type, device=device) for part in (csr.indptr, csr.indices)
        )
        self._pattern = _Pattern(indptr, indices, csr.shape)
        self.values = torch.as_tensor(csr.data, dtype=dtype, device=device)
        self._symmetric = symmetric
        self._transposed: SparseMatrix | None = None

    @classmethod
    def of_bags(cls, members: Tensor, values: Tensor) -> tuple[Self, Tensor]:
        """From (rows, width) members and values: a matrix with a column for each distinct member, and those.

        One sort gives the pattern and its transpose, so only the number of columns leaves the device.
        """
        (rows, width), device = members.shape, members.device
        in_order, order = members.flatten().sort(stable=True)
        distinct, columns, counts = in_order.unique_consecutive(return_inverse=True, return_counts=True)
        flipped = _Pattern(pad(counts.cumsum(0), (1, 0)), order // width, (len(distinct), rows))
        indptr = torch.arange(rows + 1, device=device) * width
        indices = torch.empty_like(columns).scatter_(0, order, columns)
        self = cls.__new__(cls)
        self._pattern = _Pattern(indptr, indices, (rows, len(distinct)), (flipped, order))
        return self.with_values(values.flatten()), distinct

    @property
    def shape(self) -> tuple[int, int]:
        return self._pattern.shape

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def indptr(self) -> Tensor:
        return self._pattern.indptr

    @property
    def indices(self) -> Tensor:
        """The column of each stored value."""
        return self._pattern.indices

    def with_values(self, values: Tensor, *, symmetric: bool = False) -> Self:
        """The same pattern with other values. A product is differentiable in values that need a gradient."""
        other = copy.copy(self)
        other.values, other._symmetric, other._transposed = values, symmetric, None
        return other

    def thinned(self, kept: np.ndarray, factor: float) -> Self:
        """Only the stored values at these sorted positions, times ``factor``. For the CPU.

        It lasts one step, so its transpose comes from one sort, without scipy's fixed costs.
        """
        rows, columns = self._pattern.rows.take(kept), self.indices.numpy().take(kept)
        values = self.values.numpy().take(kept) * np.float32(factor)
        # NumPy sorts 16-bit numbers by radix.
        order = (columns.astype(np.uint16) if self.shape[1] <= 2**16 else columns).argsort(kind="stable")
        other = self._of_entries(rows, columns, values, self.shape)
        other._transposed = self._of_entries(columns, rows.take(order), values.take(order), self.shape[::-1])
        return other

    @classmethod
    def _of_entries(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        """The ``columns`` and ``values`` are in the order of their rows. The ``rows`` are only counted."""
        indptr = np.bincount(rows + 1, minlength=shape[0] + 1).cumsum(dtype=columns.dtype)
        self = cls.__new__(cls)
        self._pattern = _Pattern(torch.from_numpy(indptr), torch.from_numpy(columns), shape)
        self.values, self._symmetric, self._transposed = torch.from_numpy(values), False, None
        return self

    @property
    def T(self) -> "SparseMatrix":
        if self._symmetric:
            return self
        if self._transposed is None:
            pattern, order = self._pattern.transposed()
            self._transposed = self.with_values(self.values.detach().index_select(0, order))
            self._transposed._pattern = pattern
        return self._transposed

    def _times(self, dense: Tensor, values: Tensor) -> Tensor:
        # Detached inputs spare the kernel the bookkeeping for its own, slower backward pass.
        if dense.requires_grad or values.requires_grad:
            dense, values = dense.detach(), values.detach()
        return torch.embedding_bag(dense, self.indices, self.indptr, False, _SUM, False, values, True)[0]

    def __matmul__(self, dense: Tensor) -> Tensor:
        """The product with ``dense`` of shape (columns, ...); trailing axes are carried along."""
        if dense.dim() != 2:
            flat = dense.reshape(len(dense), math.prod(dense.shape[1:]))
            return (self @ flat).reshape(self.shape[0], *dense.shape[1:])
        if torch.is_grad_enabled() and (dense.requires_grad or self.values.requires_grad):
            return _Product.apply(self, self.values, dense.contiguous())
        return self._times(dense.contiguous(), self.values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(dense if values.requires_grad else None)
        return matrix._times(dense, values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        matrix, (dense,) = ctx.matrix, ctx.saved_tensors
        of_values = None
        if ctx.needs_input_grad[1]:
            at_rows = gradient.repeat_interleave(matrix.indptr.diff(), dim=0, output_size=len(matrix.indices))
            of_values = torch.linalg.vecdot(at_rows, dense.index_select(0, matrix.indices))
        return None, of_values, matrix.T @ gradient if ctx.needs_input_grad[2] else None


Operand: TypeAlias = SparseMatrix | Tensor


def as_operand(features: Features, device: torch.device | str = "cpu") -> Operand:
    """Features on the device, in whichever of the two forms multiplies faster."""
    sparse = sp.issparse(features)
    filled = features.nnz if sparse else np.count_nonzero(features)  # type: ignore[union-attr]
    if filled <= _DENSE_ABOVE * features.shape[0] * features.shape[1]:
        return SparseMatrix(features, device)
    return torch.tensor(features.toarray() if sparse else features, device=device)  # type: ignore[union-attr]
