"""Arithmetic and reductions."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa.compat.mindspore._tensor import Function
from proa.compat.mindspore.numpy._arrays import array
from proa.compat.mindspore.ops import _linear, _methods, _reductions
from proa.compat.mindspore.ops._math import floating
from proa.compat.mindspore.ops._table import ROWS

_UNARY = """
abs absolute fabs=abs negative positive square sqrt reciprocal exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh
tanh arcsin arccos arctan arcsinh arccosh arctanh floor ceil trunc fix=trunc rint=round round sign signbit deg2rad
radians=deg2rad rad2deg isfinite isinf isnan isposinf isneginf logical_not invert bitwise_not
"""
_BINARY = """
add subtract multiply floor_divide remainder mod=remainder fmod power=pow float_power maximum minimum arctan2 hypot
copysign heaviside logaddexp logaddexp2 gcd lcm equal not_equal less less_equal greater greater_equal logical_and
logical_or logical_xor bitwise_and bitwise_or bitwise_xor matmul inner outer kron
"""


def _result(x: Core, dtype: Any) -> Core:
    return x if dtype is None else array(x, dtype)


def _unary(function: Function) -> Function:
    return lambda x, dtype=None: _result(function(array(x)), dtype)


def _binary(function: Function) -> Function:
    return lambda x1, x2, dtype=None: _result(function(x1 if isinstance(x2, Core) else array(x1), x2), dtype)


def _from_operators(names: str, adapt: Function) -> dict[str, Function]:
    """Rows for words such as "sin" or "mod=remainder", which name the operator if it is called otherwise."""
    return {word.partition("=")[0]: adapt(ROWS[word.rpartition("=")[2]]) for word in names.split()}


def _extreme(function: Function) -> Function:
    return lambda a, axis=None, keepdims=False, initial=None, where=True: function(
        array(a), axis, keepdims, initial=initial, where=where
    )


def _clip(x: Core, low: Any, high: Any) -> Core:
    """`x` limited to a range. At a bound it keeps half of its gradient."""
    if low is None and high is None:
        raise ValueError("clip: give xmin, xmax or both.")
    x = x if low is None else ROWS["maximum"](x, low)
    return x if high is None else ROWS["minimum"](x, high)


def _average(x: Core, axis: Any = None, weights: Core | None = None, returned: bool = False) -> Any:
    """The weighted mean, and with `returned` the sum of the weights."""
    x, weights = floating(x), paddle.ones_like(x) if weights is None else weights
    if weights.shape != x.shape:
        weights = paddle.moveaxis(paddle.broadcast_to(weights, paddle.moveaxis(x, axis, -1).shape), -1, axis)
    total = floating(paddle.sum(weights, axis))
    mean = paddle.sum(x * weights, axis) / total
    return (mean, total) if returned else mean


TABLE: dict[str, Function] = {
    **_from_operators(_UNARY, _unary),
    **_from_operators(_BINARY, _binary),
    "divide true_divide": _binary(lambda x1, x2: ROWS["div"](floating(x1), x2)),
    "cbrt": _unary(lambda x: paddle.sign(x) * paddle.abs(floating(x)) ** (1 / 3)),
    "clip": lambda x, xmin, xmax, dtype=None: _result(_clip(array(x), xmin, xmax), dtype),
    "isclose": ROWS["isclose"],
    "isin": lambda element, test_elements, invert=False: paddle.isin(
        array(element), array(test_elements), invert=invert),
    "array_equal": lambda a1, a2: paddle.equal_all(array(a1), array(a2)),
    "dot": lambda a, b: _linear.dot(array(a), array(b)),
    "tensordot": ROWS["tensor_dot"],
    "multi_dot": lambda arrays: paddle.multi_dot(arrays),
    "cross": lambda a, b, axis=-1: paddle.cross(*paddle.broadcast_tensors([a, b]), axis),
    "trace": _methods._TRANSLATED["trace"],
    "sum": lambda a, axis=None, dtype=None, keepdims=False, initial=None: _methods._sum(
        array(a), axis, dtype, keepdims, initial),
    "mean": lambda a, axis=None, keepdims=False, dtype=None: _result(paddle.mean(floating(a), axis, keepdims), dtype),
    "average": _average,
    "std": ROWS["std"],
    "var": ROWS["var"],
    "max amax": _extreme(_reductions.amax),
    "min amin": _extreme(_reductions.amin),
    "ptp": _methods._TRANSLATED["ptp"],
    "argmax": lambda a, axis=None: paddle.argmax(a, axis, dtype=dtypes.int64),
    "argmin": lambda a, axis=None: paddle.argmin(a, axis, dtype=dtypes.int64),
    "nansum": lambda a, axis=None, dtype=None, keepdims=False: paddle.nansum(a, axis, dtype, keepdims),
    "nanmean": lambda a, axis=None, dtype=None, keepdims=False: _result(paddle.nanmean(a, axis, keepdims), dtype),
    "count_nonzero": lambda x, axis=None, keepdims=False: array(paddle.count_nonzero(x, axis, keepdims), int),
    "sometrue": lambda a, axis=None, keepdims=False: ROWS["any"](a, axis, keepdims),
    "cumsum": _methods._cumsum,
    "cumprod": lambda input, axis=None, dtype=None: ROWS["cumprod"](
        input, axis, dtype or (input.dtype if input.dtype is dtypes.int32 else None)),
    "diff": ROWS["diff"],
    "trapz": lambda y, x=None, dx=1.0, axis=-1: ROWS["trapz"](y, x, dx=dx, dim=axis),
    "bincount": ROWS["bincount"],
    "norm": lambda x, ord=None, axis=None, keepdims=False: _reductions.norm(
        floating(x), ord, axis, keepdims, shares_ties=True),
}  # fmt: skip
