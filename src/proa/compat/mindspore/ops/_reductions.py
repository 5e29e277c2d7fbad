"""Reductions, running totals and norms."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import require
from proa._engine.core.primitives.movement import pad, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.arguments import ints
from proa.compat.mindspore._tensor import Function, as_core, core_dtype
from proa.compat.mindspore.ops._math import floating
from proa.compat.mindspore.ops._table import before, define, late

linalg = late("linalg")


def typed(x: Core, dtype: Any) -> Core:
    """`x` in `dtype`, if one is given."""
    return x if dtype is None else e.astype(x, core_dtype(dtype))


def _keeping_type(function: Function) -> Function:
    def reduce(x: Core, axis: Any = (), keep_dims: bool = False) -> Core:
        result = function(x, axis=axis, keepdim=keep_dims)
        return result if x.dtype.is_float else e.astype(result, x.dtype)

    return reduce


def _reduction(reduce: Function) -> Function:
    """A reduction's class. With `skip_mode`, no axes mean none, not all."""

    def call(x: Core, axis: Any = (), *, keep_dims: bool = False, skip_mode: bool = False) -> Core:
        return x if skip_mode and isinstance(axis, tuple | list) and not axis else reduce(x, axis, keep_dims)

    return call


def _mean(x: Core, axis: Any, keepdim: bool) -> Core:
    return paddle.mean(x if x.dtype.is_float else e.astype(x, dtypes.float64) if x.dtype.is_integer else floating(x),
                       axis, keepdim)  # fmt: skip


def _truth(function: Function) -> Function:
    return lambda input, axis=None, keep_dims=False: function(as_core(input, dtypes.bool_), axis, keep_dims)


def _extreme(reduce: Function, nearer: Function) -> Function:
    def call(input: Core, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None) -> Core:
        if where is not None and where is not True:
            if initial is None:
                raise ValueError("A maximum or minimum with `where` needs `initial`.")
            input = paddle.where(as_core(where), input, as_core(initial, input.dtype))
        result = reduce(input, axis, keepdims)
        return result if initial is None else nearer(result, as_core(initial, input.dtype))

    return call


amax, amin = _extreme(paddle.amax, paddle.maximum), _extreme(paddle.amin, paddle.minimum)


def _with_value(find: Function) -> Function:
    def call(x: Core, *, axis: int = 0, keep_dims: bool = False) -> tuple[Core, Core]:
        """The index of the first extreme along `axis`, and its value, through which alone a gradient passes."""
        index = find(x, axis, True) if x.ndim else as_core(0)
        value = paddle.take_along_axis(x, index, axis) if x.ndim else x.clone()
        if x.ndim and not keep_dims:
            index, value = paddle.squeeze(index, axis), paddle.squeeze(value, axis)
        return typed(index, dtypes.int32 if before(2, 3) else None), value

    return call


def _with_index(with_value: Function, extreme: Function) -> Function:
    def call(input: Core, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None) -> Any:
        """The extreme along `axis` and its index. Before 2.0 the index comes first, and `axis` is 0 by default."""
        if before(2, 0):
            return with_value(input, axis=axis or 0, keep_dims=keepdims)
        if axis is None:
            return extreme(input, None, keepdims, initial=initial, where=where), as_core(0)
        if initial is not None or where is not None:
            input = extreme(paddle.unsqueeze(input, 0), 0, initial=initial, where=where)
        return with_value(input, axis=axis, keep_dims=keepdims)[::-1]

    return call


def _without_index(with_value: Function, extreme: Function) -> Function:
    def call(input: Core, axis: Any = None, keepdims: bool = False, **limits: Any) -> Core:
        """The extreme. Along a single axis the first of equals gets the gradient, which they otherwise share."""
        if type(axis) is not int or before(2, 0) or not input.dtype.is_float or input.stop_gradient:
            return extreme(input, axis, keepdims, **limits)
        return _with_index(with_value, extreme)(input, axis, keepdims, **limits)[0]

    return call


def _moment(input: Core, axis: Any, ddof: Any, keepdims: bool, function: Function) -> Core:
    return function(floating(input), axis, keepdim=keepdims, correction=int(ddof))


def _spread(function: Function, *, with_mean: bool = False) -> Function:
    def call(input: Core, axis: Any = None, ddof: Any = 0, keepdims: bool = False) -> Any:
        spread = _moment(input, axis, ddof, keepdims, function)
        return (spread, paddle.mean(floating(input), axis, keepdims)) if with_mean else spread

    return call


def _running(function: Function, first: float) -> Function:
    def call(x: Core, axis: Any, *, exclusive: bool = False, reverse: bool = False) -> Core:
        axis = check_axis("a running total", int(axis), max(x.ndim, 1))
        y = e.astype(function(paddle.flip(x, axis) if reverse else x, axis), x.dtype)
        if exclusive:
            y = paddle.narrow(pad(y, [(int(each == axis), 0) for each in range(x.ndim)], first), axis, 0, x.shape[axis])
        return paddle.flip(y, axis) if reverse else y

    return call


def _accumulating(function: Function, *, widens: bool = False) -> Function:
    def call(input: Core, axis: Any = None, dtype: Any = None) -> Core:
        if dtype is None and widens and not input.dtype.is_float and not before(2, 3):
            dtype = dtypes.int64
        x = typed(input, dtype or (dtypes.int32 if input.dtype is dtypes.bool_ else None))
        return e.astype(function(paddle.flatten(x), 0) if axis is None else function(x, axis), x.dtype)

    return call


def _lp_norm(x: Core, *, axis: Any, p: Any = 2, keep_dims: bool = False, epsilon: float = 1e-12) -> Core:
    """The `p`-norm along `axis`, at least `epsilon`."""
    return paddle.clip(paddle.vector_norm(x, p, axis, keep_dims), epsilon)


def _first_extreme(x: Core, sign: float, axis: Any, keepdim: bool) -> Core:
    """The maximum over some axes, or for a negative `sign` the minimum. Of equals, the first gets the gradient."""
    shape = paddle.amax(x.detach(), axis, keepdim).shape
    axes = range(x.ndim) if axis in (None, (), []) else sorted(each % x.ndim for each in ints("norm", axis))
    rows = paddle.moveaxis(x, list(axes), list(range(len(axes))))
    rows = reshaped(rows, [math.prod(rows.shape[: len(axes)]), math.prod(shape)])
    return reshaped((_argmax_with_value if sign > 0 else _argmin_with_value)(rows)[1], shape)


def _vector_norm(x: Core, ord: Any, axis: Any, keepdim: bool) -> Core:
    if ord in (math.inf, -math.inf) and x.ndim and x.size:
        return _first_extreme(paddle.abs(x), ord, axis, keepdim)
    return paddle.vector_norm(x, ord, axis, keepdim)


def _matrix_norm(x: Core, ord: Any, axes: Any, keepdim: bool) -> Core:
    if ord in (1, -1, math.inf, -math.inf) and len({each % max(x.ndim, 1) for each in axes}) == len(axes) == 2:
        return _first_extreme(paddle.vector_norm(x, 1, axes[abs(ord) != 1], True), ord, axes, keepdim)
    return linalg.matrix_norm(x, ord, axes, keepdim)


def norm(x: Core, ord: Any, dim: Any, keepdim: bool, *, shares_ties: bool = False) -> Core:
    """A vector norm along one axis, or a matrix norm along two."""
    if ord is not None and (x.ndim if dim is None else len(dim) if isinstance(dim, tuple | list) else 1) == 2:
        return (linalg.matrix_norm if shares_ties else _matrix_norm)(x, ord, dim or (0, 1), keepdim)
    if shares_ties and ord in (math.inf, -math.inf):
        return (paddle.amax if ord > 0 else paddle.amin)(paddle.abs(x), dim, keepdim)
    return (paddle.vector_norm if shares_ties else _vector_norm)(x, 2 if ord in (None, "fro") else ord, dim, keepdim)


def _norm(
    A: Core, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, p: Any = None
) -> Core:
    """A vector norm along one axis, or a matrix norm along two. Before 2.0: `norm(x, axis, p)`, a vector norm."""
    if before(2, 0) and ord is not None:
        ord, dim = dim, ord
    if p is not None or before(2, 0):
        return paddle.vector_norm(typed(A, dtype), next(each for each in (p, ord, 2) if each is not None), dim, keepdim)
    return norm(typed(A, dtype), ord, dim, keepdim)


def _l2_normalize(x: Core, *, axis: Any = 0, epsilon: float = 1e-4) -> Core:
    """`x / sqrt(max(sum(x ** 2), epsilon))`."""
    wide = e.widened(x)
    return e.astype(wide / paddle.sqrt(paddle.clip(paddle.sum(wide * wide, axis, None, True), epsilon)), x.dtype)


def _clip_by_norm(x: Any, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Any:
    """Tensors scaled so that their joint norm is at most `max_norm`."""
    parts = [x] if isinstance(x, Core) else x
    total = paddle.vector_norm(
        paddle.stack([paddle.vector_norm(e.widened(part), norm_type) for part in parts]), norm_type
    )
    if error_if_nonfinite:
        require("clip_by_norm: the count of norms that are not finite,", paddle.isfinite(total))
    scale = paddle.clip(max_norm / (total + 1e-6), max=1.0)
    scaled = [e.astype(part * scale, part.dtype) for part in parts]
    return scaled[0] if isinstance(x, Core) else scaled


_KEEPING = {"Sum": paddle.sum, "Mean": _mean, "Max": paddle.amax, "Min": paddle.amin, "Prod": paddle.prod}
_REDUCTIONS = {name: _keeping_type(function) for name, function in _KEEPING.items()}
_REDUCTIONS |= {"All": _truth(paddle.all), "Any": _truth(paddle.any)}
_argmax_with_value, _argmin_with_value = _with_value(paddle.argmax), _with_value(paddle.argmin)
first_max, first_min = _without_index(_argmax_with_value, amax), _without_index(_argmin_with_value, amin)

define({f"Reduce{name}": _reduction(function) for name, function in _REDUCTIONS.items()})
define({f"reduce_{name.lower()}": function for name, function in _REDUCTIONS.items()})
define({
    "sum": lambda input, dim=None, keepdim=False, *, dtype=None: paddle.sum(input, dim, dtype, keepdim),
    "mean": lambda x, axis=None, keep_dims=False, *, dtype=None: _REDUCTIONS["Mean"](typed(x, dtype), axis, keep_dims),
    "prod": lambda input, axis=None, keep_dims=False, dtype=None: paddle.prod(
        typed(input, dtype or (None if input.dtype.is_float or before(2, 3) else dtypes.int64)), axis, keep_dims),
    "all": _REDUCTIONS["All"],
    "any": _REDUCTIONS["Any"],
    "amax": amax,
    "amin": amin,
    "aminmax": lambda input, *, axis=0, keepdims=False: [
        extreme(input, axis, keepdims) for extreme in (first_min, first_max)],
    "ArgMaxWithValue": _argmax_with_value,
    "ArgMinWithValue": _argmin_with_value,
    "max": _with_index(_argmax_with_value, amax),
    "min": _with_index(_argmin_with_value, amin),
    "Argmax": lambda x, *, axis=-1, output_type=dtypes.int32: typed(paddle.argmax(x, axis), output_type),
    "Argmin": lambda x, *, axis=-1, output_type=dtypes.int32: typed(paddle.argmin(x, axis), output_type),
    "argmax": lambda input, dim=None, keepdim=False: paddle.argmax(input, dim, keepdim and dim is not None,
                                                                  "int32" if before(2, 0) else "int64"),
    "argmin": lambda input, axis=None, keepdims=False: paddle.argmin(
        input, axis, keepdims and axis is not None, "int32"),
    "nansum": lambda input, axis=None, keepdims=False, *, dtype=None: paddle.nansum(input, axis, dtype, keepdims),
    "nanmean": lambda input, axis=None, keepdims=False, *, dtype=None: typed(
        paddle.nanmean(input, axis, keepdims), dtype),
    "logsumexp": lambda input, dim, keepdim=False: paddle.logsumexp(input, dim, keepdim),
    "count_nonzero": lambda x, axis=(), keep_dims=False, dtype=dtypes.int32: typed(
        paddle.count_nonzero(x, axis, keep_dims), dtype),
    "std": _spread(paddle.std),
    "var": _spread(paddle.var),
    "std_mean": _spread(paddle.std, with_mean=True),
    "var_mean": _spread(paddle.var, with_mean=True),
    "ReduceStd": lambda x, *, axis=(), unbiased=True, keep_dims=False: _spread(paddle.std, with_mean=True)(
        x, axis, unbiased, keep_dims),
    "CumSum": _running(paddle.cumsum, 0),
    "CumProd": _running(paddle.cumprod, 1),
    "CumulativeLogsumexp": _running(paddle.logcumsumexp, -math.inf),
    "cumsum": _accumulating(paddle.cumsum),
    "cumprod": _accumulating(paddle.cumprod, widens=True),
    "logcumsumexp": lambda input, axis: paddle.logcumsumexp(input, axis),
    "Cummax": lambda x, *, axis: paddle.cummax(x, axis),
    "Cummin": lambda x, *, axis: paddle.cummin(x, axis, "int32"),
    "cummax": lambda input, axis: paddle.cummax(input, axis),
    "cummin": lambda input, axis: paddle.cummin(input, axis, "int32"),
    "diff": lambda x, n=1, axis=-1, prepend=None, append=None: paddle.diff(x, n, axis, prepend, append),
    "trapz": lambda y, x=None, *, dx=1.0, dim=-1: paddle.trapezoid(floating(y), *(
        (None, dx) if x is None else (floating(x), None)), dim),
    "norm": _norm,
    "LpNorm": _lp_norm,
    "vector_norm": lambda x, ord=2, axis=None, keepdims=False, *, dtype=None: _vector_norm(
        typed(x, dtype), ord, axis, keepdims),
    "matrix_norm": lambda A, ord="fro", axis=(-2, -1), keepdims=False, *, dtype=None: _matrix_norm(
        typed(A, dtype), ord, axis, keepdims),
    "L2Normalize": _l2_normalize,
    "L2Loss": lambda input_x: paddle.sum(input_x * input_x) / 2,
    "SquareSumAll": lambda x, y: (paddle.sum(x * x), paddle.sum(y * y)),
    "EqualCount": lambda x, y: reshaped(typed(paddle.sum(x == y), x.dtype), [1]),
    "clip_by_norm": _clip_by_norm,
    "Renorm": lambda x, *, p, dim, maxnorm: paddle.renorm(x, p, dim, maxnorm),
    "renorm": lambda input, p, axis, maxnorm: paddle.renorm(input, p, axis, maxnorm),
    "dist": lambda input, other, p=2: paddle.dist(input, other, p),
    "Cdist": lambda x1, x2, *, p=2.0: paddle.cdist(x1, x2, p),
    "cdist": lambda x1, x2, p=2.0: paddle.cdist(x1, x2, p),
    "Pdist": lambda x, *, p=2.0: paddle.pdist(x, p),
    "pdist": lambda input, p=2.0: paddle.pdist(input, p),
})  # fmt: skip
