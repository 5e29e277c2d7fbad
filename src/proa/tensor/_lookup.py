"""Functions that read and write elements by index or mask. Negative indices count from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core import indexing
from proa._engine.core.autocast import as_one_op
from proa._engine.core.checks import broadcast_shapes, check_axis, check_integer
from proa._engine.core.indexing import expanded
from proa._engine.core.operands import as_tensor, promoted
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import lookup
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.lookup import checked, take_along
from proa._engine.core.primitives.movement import reshaped, span, take_slice
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, filled, scalar, wrap, zeros_like
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import Ints, ints, number, public

__all__ = [
    "gather", "index_select", "take", "gather_nd", "scatter_nd_add", "scatter_nd", "scatter", "index_add", "index_fill",
    "index_put", "take_along_axis", "index_sample", "nonzero", "where", "masked_fill",
    "masked_select", "bincount",
]  # fmt: skip


def in_dtype_of(x: Tensor, value: Any) -> Tensor:
    return scalar(value, x.dtype) if isinstance(value, int | float) else astype(as_tensor(value), x.dtype)


def _entries(name: str, x: Tensor, index: Any, axis: Any) -> tuple[Tensor, int]:
    """A checked 0-d or 1-D index into one axis of `x`, and that axis. A column counts as a vector."""
    if type(index) is int and isinstance(axis, Tensor):  # PyTorch's order
        index, axis = axis, index
    axis = check_axis(name, axis, x.ndim)
    if not x.ndim or index.shape[1:] not in ([], [1]):
        raise ShapeError(f"{name}: expected a 1-D index into at least 1 dimension, got {index.shape} into {x.shape}.")
    return reshaped(checked(f"{name}: index", index, x.shape[axis], from_end=True), index.shape[:1]), axis


@public
def gather(x: Tensor, index: Any, axis: Any = None) -> Tensor:
    """The entries of `x` at a 1-D `index` along `axis`, by default the first. A 0-d index drops the axis.

    `gather(input, dim, index)` is `take_along_axis` without broadcasting, as in PyTorch.
    """
    if type(index) is int and isinstance(axis, Tensor):
        return take_along(*aligned("gather", x, axis, index, False))
    index, axis = _entries("gather", x, index, 0 if axis is None else axis)
    return lookup.take(x, index, axis=axis)


@public
def index_select(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """The entries of `x` at a 1-D `index` along `axis`."""
    index, axis = _entries("index_select", x, index, axis)
    return lookup.take(x, reshaped(index, [index.size]), axis=axis)


@public
def take(x: Tensor, index: Tensor, mode: str = "raise") -> Tensor:
    """Elements of the flattened `x`. An index out of range is an error, or is brought in by "wrap" or "clip"."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', got {mode!r}.")
    if mode != "raise":
        index = index % x.size if mode == "wrap" else index.clip(0, x.size - 1)
    return lookup.take(reshaped(x, [x.size]), checked("take: index", index, x.size, from_end=True), axis=0)


def _as_rows(name: str, x: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the last axis of `index` addresses merged, and the positions in that merged axis."""
    if not index.ndim or index.shape[-1] > x.ndim:
        raise ShapeError(f"{name}: an index of shape {index.shape} does not address the axes of {x.shape}.")
    depth, flat = index.shape[-1], filled(Spec(index.shape[:-1], dtypes.int64), 0)
    for axis, size in enumerate(x.shape[:depth]):
        flat = flat * size + checked(f"{name}: index", index[..., axis], size, from_end=True)
    return reshaped(x, [math.prod(x.shape[:depth]), *x.shape[depth:]]), flat


@public
def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    """The entries of `x` at the coordinates that lie along the last axis of `index`."""
    return lookup.take(*_as_rows("gather_nd", x, index), axis=0)


@public
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    """`x` with `updates` added where `gather_nd` would read them."""
    return reshaped(lookup.scatter(*_as_rows("scatter_nd_add", x, index), updates, axis=0, add=True), x.shape)


@public
def scatter_nd(index: Tensor, updates: Tensor, shape: Ints) -> Tensor:
    """`scatter_nd_add` on zeros of `shape`."""
    return scatter_nd_add(filled(Spec(ints("scatter_nd", shape), updates.dtype), 0), index, updates)


@public
def scatter(x: Tensor, index: Any, updates: Tensor, overwrite: Any = True, *, reduce: str | None = None) -> Tensor:
    """`x` with the rows at `index` replaced. A repeated index gets its last update; without `overwrite` their sum.

    `scatter(input, dim, index, src, reduce=None)` is `put_along_axis` without broadcasting, as in PyTorch.
    """
    if type(index) is int:
        return x.put_along_axis(updates, overwrite, index, reduce or "assign", broadcast=False)
    if reduce is not None:
        raise TypeError("scatter: reduce goes with the arguments (input, dim, index, src).")
    return _scatter_rows(x, index, updates, overwrite)


@as_one_op("scatter_rows")
def _scatter_rows(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool) -> Tensor:
    index, _ = _entries("scatter", x, index, 0)
    if index.ndim and updates.ndim and updates.shape[0] > index.size:
        updates = take_slice(updates, {0: span(0, index.size)})
    if not overwrite:
        x = lookup.scatter(x, index, zeros_like(updates), axis=0, add=False)
    return lookup.scatter(x, index, updates, axis=0, add=not overwrite)


@public
def index_add(x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1) -> Tensor:
    """`x` with alpha * value added to the entries at `index` along `axis`."""
    index, axis = _entries("index_add", x, index, axis)
    return lookup.scatter(x, index, value if alpha == 1 else value * alpha, axis=axis, add=True)


@public
def index_fill(x: Tensor, index: Tensor, axis: int, value: Any) -> Tensor:
    """`x` with `value` in the entries at `index` along `axis`."""
    index, axis = _entries("index_fill", x, index, axis)
    parts = expanded(in_dtype_of(x, value), (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))
    return lookup.scatter(x, index, parts, axis=axis, add=False)


@public
def index_put(x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `x` after `x[indices] = value`. With `accumulate`, every value is added instead."""
    return alias(indexing.assigned(x, tuple(indices), value, add=accumulate))


def aligned(name: str, x: Tensor, index: Tensor, axis: int, broadcast: bool) -> tuple[Tensor, Tensor, int]:
    """`x` and a checked `index` that is no larger than it on any axis but `axis`."""
    axis = check_axis(name, axis, x.ndim)
    if x.ndim != index.ndim or not x.ndim:
        raise ShapeError(f"{name}: the tensor and its indices need one rank, got shapes {x.shape} and {index.shape}.")
    index = checked(f"{name}: index", index, x.shape[axis], from_end=True)
    others = [tuple(1 if a == axis else size for a, size in enumerate(z.shape)) for z in (x, index)]
    if broadcast:
        common = broadcast_shapes(name, *others)
        x, index = (expanded(z, (*common[:axis], z.shape[axis], *common[axis + 1 :])) for z in (x, index))
    elif any(room < size for room, size in zip(*others)):
        raise ShapeError(f"{name}: indices of shape {index.shape} exceed {x.shape} on an axis other than {axis}.")
    return x, index, axis


@public
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """One element for each of `indices`, which gives its position along `axis`."""
    return take_along(*aligned("take_along_axis", arr, indices, axis, broadcast))


@public
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of the matrix `x`, the elements that the same row of `index` names."""
    if x.ndim != 2 or index.shape[:1] != x.shape[:1]:
        raise ShapeError(f"index_sample: expected matrices with equally many rows, got {x.shape} and {index.shape}.")
    return take_along(*aligned("index_sample", x, index, 1, False))


@public
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The coordinates of the nonzero elements: one row for each, or with `as_tuple` one vector for each axis."""
    shape, rest = x._value.spec.shape, peek(x._value).ravel().nonzero()[0]
    found = np.empty((len(rest), len(shape)), np.int64)
    for axis in reversed(range(len(shape)) if len(rest) else ()):
        rest, found[:, axis] = np.divmod(rest, shape[axis]) if axis else (rest, rest)
    if as_tuple:
        return tuple(lookup.positions_below(size, column) for size, column in zip(shape, found.T))
    return lookup.positions_below(max([*shape[1:], int(found[-1, 0]) + 1 if found.size else 0]), found)


@public
def where(condition: Tensor, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` holds and `y` elsewhere. With neither, `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return nonzero(condition, True)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither.")
    return e.where(as_tensor(condition), *promoted(x, y))


@public
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    """`x` with `value` where `mask` holds."""
    return e.where(astype(mask, dtypes.bool_), in_dtype_of(x, value), x)


@public
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector."""
    if mask._value.spec.dtype is not dtypes.bool_:
        raise DTypeError(f"masked_select: the mask must be bool, got {mask._value.spec}.")
    shape = broadcast_shapes("masked_select", x._value.spec.shape, mask._value.spec.shape)
    return indexing.getitem(expanded(x, shape), expanded(mask, shape))


@public
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ... occurs in the vector `x`, or the sum of its `weights`, which get no gradient."""
    check_integer("bincount", x._value.spec, "values")
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ShapeError(f"bincount: expected a vector and weights of its shape, got shape {x.shape} for x.")
    size = max(int(peek(x._value).max(initial=0)) + bool(x.size), number(minlength))
    parts = filled(Spec(x.shape, dtypes.int64), 1) if weights is None else wrap(weights._value)
    if weights is not None and not weights.dtype.is_float:
        parts = astype(parts, dtypes.float64)
    totals = filled(Spec((size,), parts.dtype), 0)
    return lookup.scatter(totals, checked("bincount: value", x, size), parts, axis=0, add=True)
