"""Products in which a matrix, or each of a batch, is sparse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.arguments import public
from proa._lib.ops.messages import received
from proa.sparse._functions import add, checked, moved, rows
from proa.sparse._tensor import SparseTensor


def _check(name: str, x: Tensor, y: Tensor) -> None:
    if min(x.ndim, y.ndim) < 2 or x.shape[:-2] != y.shape[:-2] or x.shape[-1] != y.shape[-2]:
        raise ShapeError(f"sparse.{name}: {x.shape} cannot be multiplied by {y.shape}.")
    if x.dtype is not y.dtype:
        raise DTypeError(f"sparse.{name}: expected one dtype, got {x.dtype.name} and {y.dtype.name}.")
    if any(isinstance(own, SparseTensor) and own.dense_dim() for own in (x, y)):
        raise ShapeError(f"sparse.{name}: each entry of a sparse operand must be one number.")


def _lines(x: SparseTensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each entry, counted through the whole batch."""
    *batch, row, column = range(x.ndim)
    return x._along(*batch, row), x._along(*batch, column)


def _stacked(x: Tensor) -> Tensor:
    return x.reshape([math.prod(x.shape[:-1]), x.shape[-1]])


def _of_both(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    y, (*batch, row, column) = y.coalesce(), range(x.ndim)
    keys, wanted = y._flat([*batch, row]), x._flat([*batch, column])
    starts, ends = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right")
    left = np.repeat(np.arange(x.nnz()), ends - starts)
    right = np.arange(len(left)) + (ends - np.cumsum(ends - starts))[left]
    values = rows(x.values(), left) * rows(y.values(), right)
    return moved(x, [*x._places[:-1, left], y._places[-1, right]], values, [*x.shape[:-1], y.shape[-1]])


@public
def matmul(x: Any, y: Any) -> Tensor:
    """The matrix product. It is sparse if both operands are."""
    _check("matmul", x, y)
    if isinstance(x, SparseTensor) and isinstance(y, SparseTensor):
        return _of_both(x, y)
    if isinstance(x, SparseTensor):
        (target, source), shape = _lines(x), [*x.shape[:-1], y.shape[-1]]
        return received(_stacked(y), source, target, math.prod(shape[:-1]), weight=x.values()[:, None]).reshape(shape)
    (source, target), shape = _lines(checked("matmul", y)), [*y.shape[:-2], y.shape[-1], x.shape[-2]]
    return received(_stacked(x.mT), source, target, math.prod(shape[:-1]), weight=y.values()[:, None]).reshape(shape).mT


@public
def mv(x: SparseTensor, vec: Tensor) -> Tensor:
    """The product of a sparse matrix and a dense vector."""
    return matmul(checked("mv", x), vec[:, None])[:, 0]


@public
def addmm(input: Any, x: SparseTensor, y: Any, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    """beta * input + alpha * (x @ y). `input` is sparse if `y` is."""
    product = matmul(checked("addmm", x), y)
    return add(input * beta, product * alpha) if isinstance(product, SparseTensor) else input * beta + product * alpha


@public
def masked_matmul(x: Tensor, y: Tensor, mask: SparseTensor) -> SparseTensor:
    """The product of two dense operands, at the places of `mask` alone."""
    _check("masked_matmul", x, y)
    if checked("masked_matmul", mask).shape != [*x.shape[:-1], y.shape[-1]] or mask.dense_dim():
        raise ShapeError(f"sparse.masked_matmul: the mask {mask.shape} does not fit {x.shape} times {y.shape}.")
    row, column = _lines(mask)
    return mask._with((take(_stacked(x), row, axis=0) * take(_stacked(y.mT), column, axis=0)).sum(-1))
