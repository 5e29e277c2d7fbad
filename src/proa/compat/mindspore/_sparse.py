"""Sparse tensors as programs hold them: their parts, and their dense form. Gradients are never of these types."""

from __future__ import annotations

import copy
from typing import Any, Self

from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.ops._table import late

__all__ = ["RowTensor", "SparseTensor", "COOTensor", "CSRTensor"]

ops = late("compat.mindspore.ops")


class _Sparse:
    def __init__(self, indices: Any = None, values: Any = None, shape: Any = None, *, dense_shape: Any = None) -> None:
        self.indices, self.values = indices, values
        self.shape = self.dense_shape = tuple(dense_shape if shape is None else shape)
        if len(indices) != len(values):
            raise ValueError(f"{type(self).__name__}: there are {len(indices)} indices for {len(values)} values.")

    dtype = property(lambda self: self.values.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: self.values.size)
    itemsize = property(lambda self: self.values.itemsize)

    def _coordinates(self) -> Tensor:
        return self.indices

    def to_dense(self) -> Tensor:
        """With zeros elsewhere. Values at one place are added."""
        return ops.scatter_nd(self._coordinates(), self.values, self.shape)

    def _with(self, values: Tensor) -> Self:
        (made := copy.copy(self)).values = values
        return made

    def astype(self, dtype: Any) -> Self:
        """With the values in `dtype`."""
        return self._with(self.values.astype(dtype))

    def abs(self) -> Self:
        """With the absolute values."""
        return self._with(self.values.abs())

    def __neg__(self) -> Self:
        return self._with(-self.values)

    def __mul__(self, other: Any) -> Self:
        return self._with(self.values * ops.gather_nd(Tensor(other).broadcast_to(self.shape), self._coordinates()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={list(self.shape)}, dtype={self.dtype}, values={self.values})"


class RowTensor(_Sparse):
    """The rows `values` at `indices`."""

    def _coordinates(self) -> Tensor:
        return self.indices.reshape(-1, 1)


class COOTensor(_Sparse):
    """`values` at the coordinates `indices`, [count, 2]."""

    def to_tuple(self) -> tuple[Any, ...]:
        """What it was made of."""
        return self.indices, self.values, self.shape

    def to_csr(self) -> CSRTensor:
        """The same by rows."""
        rows, columns = self.indices.astype("int64").unbind(1)
        order = ops.argsort(rows * self.shape[1] + columns)
        starts = ops.searchsorted(rows[order], ops.arange(self.shape[0] + 1)).astype(self.indices.dtype)
        return CSRTensor(starts, self.indices[order, 1], self.values[order], self.shape)


SparseTensor = COOTensor


class CSRTensor(_Sparse):
    """Row i has the `values` and the columns `indices` from `indptr[i]` up to `indptr[i + 1]`."""

    def __init__(self, indptr: Any = None, indices: Any = None, values: Any = None, shape: Any = None) -> None:
        super().__init__(indices, values, shape)
        if len(indptr) != self.shape[0] + 1:
            raise ValueError(f"CSRTensor: {self.shape[0]} rows need one more entry in indptr, got {len(indptr)}.")
        self.indptr = indptr

    def _rows(self) -> Tensor:
        places = ops.arange(len(self.indices), dtype=self.indptr.dtype)
        return ops.searchsorted(self.indptr[1:], places, right=True).astype(self.indices.dtype)

    def _coordinates(self) -> Tensor:
        return ops.stack([self._rows(), self.indices], 1)

    def to_tuple(self) -> tuple[Any, ...]:
        """What it was made of."""
        return self.indptr, self.indices, self.values, self.shape

    def to_coo(self) -> COOTensor:
        """The same by coordinates."""
        return COOTensor(self._coordinates(), self.values, self.shape)

    def mm(self, matrix: Tensor) -> Tensor:
        """The product with a dense matrix."""
        return ops.unsorted_segment_sum(matrix[self.indices] * self.values[:, None], self._rows(), self.shape[0])

    mv = mm


def to_coo(x: Tensor) -> COOTensor:
    """The elements that are not zero."""
    return COOTensor(places := ops.nonzero(x).astype("int32"), ops.gather_nd(x, places), x.shape)
