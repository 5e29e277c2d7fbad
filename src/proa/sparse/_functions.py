"""Functions of the entries of sparse tensors, and changes of their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa import linalg, tensor
from proa._engine.core.checks import check_axes, check_axis
from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.arguments import ints, named, public
from proa.sparse._tensor import SparseTensor, picked

UNARY = "sin tan asin atan sinh tanh asinh atanh sqrt square log1p abs neg deg2rad rad2deg expm1 isnan".split()  # noqa: SIM905


def checked(name: str, x: Any) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        raise DTypeError(f"sparse.{name}: expected a sparse tensor, got a {type(x).__name__}. Use to_sparse_coo.")
    return x


def on_entries(name: str) -> Callable[..., SparseTensor]:
    def function(x: SparseTensor) -> SparseTensor:
        return checked(name, x)._with(getattr(tensor, name)(x.values()))

    return public(named(name, f"`{name}` of each stored entry.", function))


def moved(like: SparseTensor, places: Any, values: Tensor, shape: Sequence[int]) -> SparseTensor:
    """A new pattern, in the layout of `like`."""
    result = SparseTensor(np.array(places, np.int64), values, shape, False, like._index).coalesce()
    return result.to_sparse_csr() if like.is_sparse_csr() else result


def rows(values: Tensor, which: np.ndarray) -> Tensor:
    return take(values, from_array(which.astype(np.int64)), axis=0)


@public
def pow(x: SparseTensor, factor: float) -> SparseTensor:
    """Each stored entry to the power `factor`."""
    return checked("pow", x)._with(x.values() ** factor)


@public
def cast(x: SparseTensor, index_dtype: Any = None, value_dtype: Any = None) -> SparseTensor:
    """With other dtypes for the indices, the values or both."""
    result = checked("cast", x).astype(value_dtype or x.dtype)
    result._index = dtypes.as_dtype(index_dtype or x._index)
    if not result._index.is_integer or max(x.shape) > result._index.limits[1]:
        raise DTypeError(f"sparse.cast: {result._index.name} cannot hold the indices of the shape {x.shape}.")
    return result


@public
def coalesce(x: SparseTensor) -> SparseTensor:
    """`x.coalesce()`."""
    return checked("coalesce", x).coalesce()


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, of any layouts, have one shape."""
    return x.shape == y.shape


@public
def mask_as(x: Tensor, mask: SparseTensor) -> SparseTensor:
    """The elements of the dense `x` at the places of `mask`."""
    return picked(x, checked("mask_as", mask))


def _check_pair(name: str, x: SparseTensor, y: SparseTensor) -> None:
    if (checked(name, x).shape, x.sparse_dim()) != (checked(name, y).shape, y.sparse_dim()):
        raise ShapeError(f"sparse.{name}: the shapes {x.shape} and {y.shape} differ, or their sparse axes do.")


@public
def add(x: SparseTensor, y: Any) -> SparseTensor:
    """The sum. A dense `y` is a bias, which is added to the values of the stored entries."""
    if (
        not isinstance(y, SparseTensor)
        and isinstance(y, Tensor)
        and y.shape == x.shape[checked("add", x).sparse_dim() :]
    ):
        return x._with(x.values() + y)
    _check_pair("add", x, y)
    return moved(x, np.concatenate([x._places, y._places], 1), tensor.concat([x.values(), y.values()]), x.shape)


@public
def subtract(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    """The difference."""
    _check_pair("subtract", x, y)
    return add(x, y._with(-y.values()))


@public
def multiply(x: SparseTensor, y: Any) -> SparseTensor:
    """The product with a number, or with the entries of `y` where both have one."""
    if not isinstance(y, Tensor):
        return checked("multiply", x)._with(x.values() * y)
    _check_pair("multiply", x, y)  # type: ignore[arg-type]
    first, second = x.coalesce(), checked("multiply", y).coalesce()
    flat = [own._flat(range(x.sparse_dim())) for own in (first, second)]
    _, left, right = np.intersect1d(flat[0], flat[1], assume_unique=True, return_indices=True)
    return moved(x, first._places[:, left], rows(first.values(), left) * rows(second.values(), right), x.shape)


@public
def divide(x: SparseTensor, y: Any) -> SparseTensor:
    """The quotient by a number. That by a sparse tensor has an entry at every place, since 0 / 0 is NaN."""
    if not isinstance(y, Tensor):
        return checked("divide", x)._with(x.values() / y)
    _check_pair("divide", x, y)  # type: ignore[arg-type]
    rank = x.sparse_dim()
    values = (x.to_dense() / y.to_dense()).reshape([-1, *x.shape[rank:]])
    return moved(x, np.indices(x.shape[:rank]).reshape(rank, -1), values, x.shape)


def _elementwise(name: str, x: SparseTensor) -> SparseTensor:
    """With an index for every axis."""
    if not checked(name, x).dense_dim():
        return x
    inner = np.indices(x.shape[x.sparse_dim() :]).reshape(x.dense_dim(), -1)
    places = np.concatenate([x._places.repeat(inner.shape[1], 1), np.tile(inner, x.nnz())])
    return SparseTensor(places, x.values().flatten(), x.shape, False, x._index)


@public
def transpose(x: SparseTensor, perm: Sequence[int]) -> SparseTensor:
    """With the axes in the order `perm`."""
    x, order = _elementwise("transpose", x), [check_axis("sparse.transpose", axis, x.ndim) for axis in perm]
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"sparse.transpose: {list(perm)} is no order of {x.ndim} axes.")
    return moved(x, x._places[order], x.values(), [x.shape[axis] for axis in order])


@public
def reshape(x: SparseTensor, shape: Sequence[int]) -> SparseTensor:
    """With another shape, in which 0 keeps a size and -1 takes what is left."""
    x = _elementwise("reshape", x)
    sizes = [size or x.shape[axis] for axis, size in enumerate(ints("sparse.reshape", shape))]
    sizes = [x.size // -math.prod(sizes) if size == -1 else size for size in sizes]
    if math.prod(sizes) != x.size or min(sizes) < 0:
        raise ShapeError(f"sparse.reshape: {x.shape} cannot become {list(shape)}.")
    return moved(x, np.unravel_index(x._flat(range(x.ndim)), sizes), x.values(), sizes)


@public
def slice(x: SparseTensor, axes: Any, starts: Any, ends: Any) -> SparseTensor:
    """The entries from `starts` to before `ends` along `axes`."""
    x = _elementwise("slice", x)
    places, shape, is_kept = x._places.copy(), x.shape, np.ones(x.nnz(), bool)
    for axis, start, end in zip(*(ints("sparse.slice", part) for part in (axes, starts, ends)), strict=True):
        span = range(shape[axis := check_axis("sparse.slice", axis, x.ndim)])[start:end]
        places[axis], shape[axis] = places[axis] - span.start, len(span)
        is_kept &= (places[axis] >= 0) & (places[axis] < len(span))
    return moved(x, places[:, is_kept], rows(x.values(), np.flatnonzero(is_kept)), shape)


@public
def sum(x: SparseTensor, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> SparseTensor:
    """The sums along `axis`, or of all. A result has at least one axis, and in the CSR layout keeps them all."""
    x = _elementwise("sum", x)
    axes = check_axes("sparse.sum", ints("sparse.sum", () if axis is None else axis) or range(x.ndim), x.ndim)
    values = x.values().astype(dtype or (x.dtype if x.dtype.is_float else "int64"))
    kept = [own for own in range(x.ndim) if keepdim or x.is_sparse_csr() or own not in axes] or [0]
    places = [x._places[own] * (own not in axes) for own in kept]
    return moved(x, places, values, [1 if own in axes else x.shape[own] for own in kept])


@public
def pca_lowrank(x: SparseTensor, q: int | None = None, center: bool = True, niter: int = 2) -> Any:
    """`linalg.pca_lowrank` of the dense form."""
    return linalg.pca_lowrank(checked("pca_lowrank", x).to_dense(), q, center, niter)
