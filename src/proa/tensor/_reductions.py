"""Reductions and running totals. `axis` is None for all axes, one axis or several; `keepdim` leaves them as size 1."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

from proa._engine import release
from proa._engine.core.checks import check_axis
from proa._engine.core.operands import floating
from proa._engine.core.primitive import Composite, composite, composite_many
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import reduction as r
from proa._engine.core.primitives.elementwise import astype, masked, where, widened
from proa._engine.core.primitives.lookup import take_along
from proa._engine.core.primitives.movement import positions, put_slice, reshaped, span, take_slice
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType, as_dtype
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.arguments import Axes, Function, OfTensor, dtype_or, named, public, reduced_axes
from proa._lib.ops.numbers import unshared_max, unshared_min
from proa.tensor._binary import logaddexp

__all__ = [
    "max", "min", "any", "all", "count_nonzero", "logsumexp", "nanmean", "amax", "amin", "sum", "nansum", "prod",
    "mean", "var", "std", "argmax", "argmin", "cumsum", "cumprod", "logcumsumexp", "cummax", "cummin",
]  # fmt: skip


def reducer(function: Function, *, gives_positions: bool = False) -> Callable[..., Tensor]:
    """From `function(x, axes, **attrs)`, which keeps its axes, make `f(x, axis, keepdim, **attrs)` as one op."""
    name = function.__name__.lstrip("_")

    def body(x: Tensor, *, axes: Shape, keepdim: bool, **attrs: Any) -> Tensor:
        result = function(x, axes, **attrs)
        return result if keepdim else reshaped(result, [n for axis, n in enumerate(x.shape) if axis not in axes])

    op = Composite(named(name, "", body))
    op.gives_positions = gives_positions
    return lambda x, axis, keepdim, **attrs: op(x, axes=reduced_axes(name, x, axis), keepdim=keepdim, **attrs)


def _plain(name: str, doc: str, function: Function) -> OfTensor:
    apply = reducer(named(name, "", lambda x, axes: function(x, axes=axes)))
    return public(named(name, doc, lambda x, axis=None, keepdim=False: apply(x, axis, keepdim)))


def _count_nonzero(x: Tensor, *, axes: Shape) -> Tensor:
    return r.sum_(astype(astype(x, dtypes.bool_), dtypes.int64), axes=axes)


def root(x: Tensor, degree: float) -> Tensor:
    """x ** (1 / degree), with the gradient 0 rather than NaN at 0."""
    return masked(x != 0, where(x == 0, scalar(1, x.dtype), x) ** (1 / degree))


def _logsumexp(x: Tensor, *, axes: Shape) -> Tensor:
    x = floating(x)
    wide = widened(x)
    # The shift cancels, so no gradient need flow through it.
    peak = r.max_(wrap(wide._value), axes=axes) if x.size else scalar(0, wide.dtype)
    peak = masked(e.abs_(peak) < math.inf, peak)
    return astype(e.log(r.sum_(e.exp(wide - peak), axes=axes)) + peak, x.dtype)


def _nanmean(x: Tensor, *, axes: Shape) -> Tensor:
    x = floating(x)
    return astype(r.sum_(widened(masked(x == x, x)), axes=axes) / _count_nonzero(x == x, axes=axes), x.dtype)


def _extreme(name: str, which: str, shared: Function, unshared: Function) -> Function:
    apply = reducer(named(name, "", lambda x, axes, shares: (shared if shares else unshared)(x, axes=axes)))

    def function(x: Tensor, axis: Axes = None, keepdim: bool = False) -> Tensor:
        return apply(x, axis, keepdim, shares=release.of("paddle") >= (3, 1))

    doc = f"The {which} element. Equal ones share the gradient; before Paddle 3.1 each gets all of it."
    return public(named(name, doc, function))


max = _extreme("max", "largest", r.max_, unshared_max)
min = _extreme("min", "smallest", r.min_, unshared_min)
amax = _plain("amax", "The largest element. Equal ones share the gradient.", r.max_)
amin = _plain("amin", "The smallest element. Equal ones share the gradient.", r.min_)
any = _plain("any", "Whether some element is nonzero.", lambda x, axes: _count_nonzero(x, axes=axes) > 0)
all = _plain("all", "Whether every element is nonzero.", lambda x, axes: _count_nonzero(x == 0, axes=axes) == 0)
count_nonzero = _plain("count_nonzero", "How many elements are nonzero.", _count_nonzero)
logsumexp = _plain("logsumexp", "log(sum(exp(x))), without overflow.", _logsumexp)
nanmean = _plain("nanmean", "The mean of the elements that are not NaN.", _nanmean)


def _summed_in(x: Tensor, dtype: Any) -> Tensor:
    """`x` in the dtype that its sum has."""
    if dtype is not None:
        return astype(x, as_dtype(dtype))
    return x if x._value.spec.dtype.is_float else astype(x, dtypes.int64)


def _exactly(primitive: Function, x: Tensor, axes: Shape) -> Tensor:
    return astype(primitive(_summed_in(x, None), axes=axes), x.dtype)


@reducer
def _sum(x: Tensor, axes: Shape) -> Tensor:
    return _exactly(r.sum_, x, axes)


@reducer
def _whole_sum(x: Tensor, axes: Shape) -> Tensor:
    """One op, so that no mode stores the wide copy."""
    return r.sum_(astype(x, dtypes.int64), axes=axes)


@reducer
def _prod(x: Tensor, axes: Shape) -> Tensor:
    return _exactly(r.prod, x, axes)


@reducer
def _mean(x: Tensor, axes: Shape) -> Tensor:
    if x.dtype.is_integer:
        return astype(r.mean(astype(x, dtypes.float64), axes), x.dtype)
    return r.mean(floating(x), axes)


@reducer
def _var(x: Tensor, axes: Shape, correction: float, take_root: bool) -> Tensor:
    x = floating(x)
    centred = widened(x) - r.mean(widened(x), axes)
    result = r.sum_(centred * centred, axes=axes) / builtins.max(r.count(x, axes) - correction, 0)
    return astype(root(result, 2) if take_root else result, x.dtype)


@public
def sum(x: Tensor, axis: Axes = None, dtype: Any = None, keepdim: bool = False) -> Tensor:
    """The sum, after converting to `dtype`. Integers and bools are summed as int64 by default."""
    if isinstance(dtype, bool):
        dtype, keepdim = None, dtype
    if dtype is None and not x._value.spec.dtype.is_float:
        return _whole_sum(x, axis, keepdim)
    return _sum(_summed_in(x, dtype), axis, keepdim)


@public
def nansum(x: Tensor, axis: Axes = None, dtype: Any = None, keepdim: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(masked(x == x, x), axis, dtype, keepdim)


@public
def prod(x: Tensor, axis: Axes = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    """The product, after converting to `dtype`."""
    return _prod(x if dtype is None else astype(x, as_dtype(dtype)), axis, keepdim)


@public
def mean(x: Tensor, axis: Axes = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean, after converting to `dtype`. As in Paddle, that of integers drops its fraction."""
    return _mean(x if dtype is None else astype(x, as_dtype(dtype)), axis, keepdim)


def _spread(name: str, doc: str) -> OfTensor:
    def function(
        x: Tensor, axis: Axes = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: float = 1
    ) -> Tensor:
        if unbiased is not None and correction != 1:
            raise ValueError(f"{name}: give either unbiased or correction, got {unbiased} and {correction}.")
        correction = correction if unbiased is None else bool(unbiased)
        return _var(x, reduced_axes(name, x, axis), keepdim, correction=correction, take_root=name == "std")

    return public(named(name, doc, function))


var = _spread("var", "The variance, divided by n - 1 unless `unbiased` is False.")
std = _spread("std", "The standard deviation: the square root of `var`.")


def index_dtype(name: str, dtype: Any) -> DType:
    result = as_dtype(dtype)
    if result not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"{name}: dtype must be int32 or int64, got {result.name}.")
    return result


def _first_position(name: str, doc: str, extreme: Function, last: float) -> OfTensor:
    def locate(x: Tensor, axes: Shape, dtype: DType) -> Tensor:
        if not r.count(x, axes):
            raise ShapeError(f"{name}: axes {list(axes)} of {x.shape} hold no elements.")
        if len(axes) != 1:
            return reshaped(locate(reshaped(x, [x.size]), (0,), dtype), [1] * x.ndim)
        size = x.shape[axes[0]]
        narrow = dtypes.int32 if size < 2**31 else dtypes.int64
        x = where(x != x, scalar(last, x.dtype), x) if x.dtype.is_float else x
        is_extreme = x == extreme(x, axes=axes)
        return astype(
            r.min_(where(is_extreme, positions(x.shape, axes[0], narrow), scalar(size, narrow)), axes=axes), dtype
        )

    apply = reducer(named(name, "", locate), gives_positions=True)

    def function(x: Tensor, axis: Any = None, keepdim: bool = False, dtype: Any = "int64") -> Tensor:
        axis = None if axis is None else check_axis(name, axis, x.ndim)
        return apply(x, axis, keepdim, dtype=index_dtype(name, dtype))

    return public(named(name, doc, function))


argmax = _first_position("argmax", "The index of the first largest element, passing over NaN.", r.max_, -math.inf)
argmin = _first_position("argmin", "The index of the first smallest element, passing over NaN.", r.min_, math.inf)


def _scan(combine: Function, x: Tensor, axis: int) -> Tensor:
    """Running results in log2(n) whole-tensor steps (Hillis and Steele, 1986), so the order depends on n alone."""
    size, distance = x.shape[axis], 1
    while distance < size:
        later = {axis: span(distance, size)}
        x = put_slice(x, later, combine(take_slice(x, {axis: span(0, size - distance)}), take_slice(x, later)))
        distance *= 2
    return x


def _along(name: str, x: Tensor, axis: Any) -> tuple[Tensor, int]:
    """`x` and an axis that it really has. No axis means that of the flattened tensor."""
    index = 0 if axis is None else check_axis(name, axis, x.ndim)
    return reshaped(x, [x.size]) if axis is None or not x.ndim else x, index


_COMBINE: dict[str, Function] = {"cumsum": e.add, "cumprod": e.multiply, "logcumsumexp": logaddexp}


@composite
def _accumulate(x: Tensor, *, name: str, axis: int | None) -> Tensor:
    # In float64, so that rounding cannot make a running sum of positive terms fall.
    line, index = _along(name, astype(x, dtypes.promote(x.dtype, dtypes.float64)) if x.dtype.is_float else x, axis)
    result = astype(_scan(_COMBINE[name], line, index), x.dtype)
    return result if axis is None else reshaped(result, x.shape)


def _accumulated(name: str, x: Tensor, axis: Any) -> Tensor:
    return _accumulate(x, name=name, axis=None if axis is None else check_axis(name, axis, x.ndim))


@public
def cumsum(x: Tensor, axis: Any = None, dtype: Any = None) -> Tensor:
    """Running sums along `axis`, or of the flattened tensor. Integers and bools are summed as int64 by default."""
    return _accumulated("cumsum", _summed_in(x, dtype), axis)


@public
def cumprod(x: Tensor, dim: Any = None, dtype: Any = None) -> Tensor:
    """Running products along `dim`, or of the flattened tensor."""
    return _accumulated("cumprod", astype(x, dtype_or(dtype, x.dtype)), dim)


@public
def logcumsumexp(x: Tensor, axis: Any = None, dtype: Any = None) -> Tensor:
    """log(cumsum(exp(x))), without overflow."""
    return _accumulated("logcumsumexp", floating(astype(x, dtype_or(dtype, x.dtype))), axis)


@composite_many
def _running_extreme(x: Tensor, *, name: str, axis: int | None, dtype: DType) -> list[Tensor]:
    line, index = _along(name, x, axis)
    so_far = _scan(e.maximum if name == "cummax" else e.minimum, wrap(line._value), index)
    places = _scan(e.maximum, masked((line == so_far) | (line != line), positions(line.shape, index)), index)
    shape = line.shape if axis is None else x.shape
    return [reshaped(take_along(line, places, index), shape), reshaped(astype(places, dtype), shape)]


def _running(name: str, doc: str) -> Function:
    def function(x: Tensor, axis: Any = None, dtype: Any = "int64") -> tuple[Tensor, ...]:
        axis = None if axis is None else check_axis(name, axis, x.ndim)
        return tuple(_running_extreme.many(x, name=name, axis=axis, dtype=index_dtype(name, dtype)))

    return public(named(name, doc, function))


cummax = _running("cummax", "The largest element so far, and the last index that holds it.")
cummin = _running("cummin", "The smallest element so far, and the last index that holds it.")
