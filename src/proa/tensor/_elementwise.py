"""Functions of one tensor, element by element."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

from proa._engine import release
from proa._engine.core.autocast import as_one_op
from proa._engine.core.operands import floating
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.tensor import Tensor, filled, scalar, wrap
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._lib.arguments import Function, OfTensor, named, public
from proa._lib.ops import numbers
from proa._lib.ops.numbers import Formula, like, limited, round_outwards
from proa.tensor._types import finfo

__all__ = [
    "abs", "neg", "sign", "square", "floor", "ceil", "trunc", "frac", "sqrt", "rsqrt", "reciprocal", "exp", "expm1",
    "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh",
    "acosh", "atanh", "sigmoid", "erf", "deg2rad", "rad2deg", "isnan", "isinf", "isfinite", "logical_not",
    "bitwise_not", "negative", "round", "clip", "scale", "logit", "nan_to_num", "stanh",
]  # fmt: skip


def _unary(name: str, doc: str, apply: Function) -> OfTensor:
    return public(named(name, doc, lambda x: apply(x)))


def _real(name: str, doc: str, function: Function, slope: Function | None = None) -> OfTensor:
    """A function that takes integers as floats."""
    if not isinstance(function, e.Elementwise):
        function = Formula(name, function, slope and (lambda x: [slope(x)]))
    return public(named(name, doc, lambda x: function(floating(x))))


def _rounding(name: str, doc: str, primitive: Function) -> OfTensor:
    return _unary(name, doc, lambda x: primitive(x) if x._value.spec.dtype.is_float else alias(x))


def is_negative(x: Tensor) -> Tensor:
    """x < 0, counting -0.0."""
    return (x < 0) | (1 / floating(x) < 0)


def with_sign_of(x: Tensor, source: Tensor) -> Tensor:
    return where(is_negative(source), -x, x)


def angle(y: Tensor, x: Tensor) -> Tensor:
    """atan2. Halving the angle twice leaves a tangent below 0.2, where the Taylor series converges quickly."""
    a, b = e.abs_(y), e.abs_(x)
    t = where(a == b, astype(a != 0, a.dtype), e.minimum(a, b) / e.maximum(a, b))
    divisor = 1 + e.sqrt(1 + t * t)
    half = t / divisor
    divisor = divisor * (1 + e.sqrt(1 + half * half))
    square, series = (t / divisor) ** 2, like(t, 0)
    for k in reversed(range(12 if t.dtype is dtypes.float64 else 6)):
        series = 1 / (2 * k + 1) - square * series
    result = t * (4 * series / divisor)
    result = where(a > b, math.pi / 2 - result, result)
    return with_sign_of(where(is_negative(x), math.pi - result, result), y)


def _cosine(x: Tensor) -> Tensor:
    return e.sqrt((1 - x) * (1 + x))


def _cosh(x: Tensor) -> Tensor:
    root = e.exp(e.abs_(x) * 0.5)  # exp(x) itself overflows before cosh(x) does
    return 0.5 * root * root + 0.5 / (root * root)


def _sinh(x: Tensor) -> Tensor:
    return where(e.abs_(x) > 20, with_sign_of(_cosh(x), x), (e.expm1(x) - e.expm1(-x)) * 0.5)


def _asinh(x: Tensor) -> Tensor:
    a = e.abs_(x)
    return with_sign_of(where(a > 1e9, e.log(a) + math.log(2), e.log1p(a + a * a / (1 + e.sqrt(1 + a * a)))), x)


def _acosh(x: Tensor) -> Tensor:
    return where(x > 1e9, e.log(x) + math.log(2), e.log1p(x - 1 + e.sqrt(x - 1) * e.sqrt(x + 1)))


def _logarithm(base: int, x: Tensor) -> Tensor:
    """Exact at the powers of `base`, because programs take its floor."""
    wide = astype(x, dtypes.float64)
    result = e.log(wide) / math.log(base)
    nearest = e.rint(result)
    return where(e.abs_(result - nearest) <= e.abs_(nearest) * 2.0**-51, nearest, result)


abs = _unary("abs", "|x|.", e.abs_)
neg = _unary("neg", "-x.", e.neg)
sign = _unary("sign", "-1, 0 or 1, by the sign of `x`.", e.sign)
square = _unary("square", "x * x.", as_one_op("square")(lambda x: e.multiply(x, x)))
floor = _rounding("floor", "The nearest whole number at or below `x`.", e.floor)
ceil = _rounding("ceil", "The nearest whole number at or above `x`.", e.ceil)
trunc = _rounding("trunc", "`x` without its fraction.", e.trunc)
frac = _unary("frac", "The fraction of `x`, with its sign.", lambda x: x - trunc(x))
sqrt = _real("sqrt", "The square root.", e.sqrt)
rsqrt = _real("rsqrt", "1 / sqrt(x).", lambda x: 1 / e.sqrt(x))
reciprocal = _real("reciprocal", "1 / x.", lambda x: 1 / x)
exp = _real("exp", "e ** x.", e.exp)
expm1 = _real("expm1", "exp(x) - 1, accurate near 0.", e.expm1)
log = _real("log", "The natural logarithm.", e.log)
log1p = _real("log1p", "log(1 + x), accurate near 0.", e.log1p)
log2 = _real("log2", "The logarithm to base 2.", functools.partial(_logarithm, 2), lambda x: 1 / (x * math.log(2)))
log10 = _real("log10", "The logarithm to base 10.", functools.partial(_logarithm, 10), lambda x: 1 / (x * math.log(10)))
sin = _real("sin", "The sine of radians.", e.sin)
cos = _real("cos", "The cosine of radians.", e.cos)
tan = _real("tan", "The tangent of radians.", lambda x: e.sin(x) / e.cos(x))
asin = _real("asin", "The inverse sine.", lambda x: angle(x, _cosine(x)), lambda x: 1 / _cosine(x))
acos = _real("acos", "The inverse cosine.", lambda x: angle(_cosine(x), x), lambda x: -1 / _cosine(x))
atan = _real("atan", "The inverse tangent.", lambda x: angle(x, like(x, 1)), lambda x: 1 / (1 + x * x))
sinh = _real("sinh", "The hyperbolic sine.", _sinh, lambda x: cosh(x))
cosh: Function = _real("cosh", "The hyperbolic cosine.", _cosh, lambda x: sinh(x))
tanh = _real("tanh", "The hyperbolic tangent.", e.tanh)
asinh = _real("asinh", "The inverse of sinh.", _asinh, lambda x: 1 / e.sqrt(1 + x * x))
acosh = _real("acosh", "The inverse of cosh.", _acosh, lambda x: 1 / e.sqrt((x - 1) * (x + 1)))
atanh = _real("atanh", "The inverse of tanh.", lambda x: (e.log1p(x) - e.log1p(-x)) * 0.5)
sigmoid = _real("sigmoid", "1 / (1 + exp(-x)).", e.sigmoid)
erf = _real("erf", "The error function.", e.erf)
deg2rad = _real("deg2rad", "Degrees as radians.", lambda x: x * (math.pi / 180))
rad2deg = _real("rad2deg", "Radians as degrees.", lambda x: x * (180 / math.pi))
isnan = _unary("isnan", "Which elements are NaN.", lambda x: e.not_equal(x, x))
isinf = _unary("isinf", "Which elements are infinite.", lambda x: e.abs_(floating(x)) == math.inf)
isfinite = _unary("isfinite", "Which elements are neither infinite nor NaN.", lambda x: e.abs_(floating(x)) < math.inf)
logical_not = _unary("logical_not", "Which elements are zero or False.", lambda x: ~astype(x, dtypes.bool_))
bitwise_not = _unary("bitwise_not", "`x` with every bit inverted.", e.invert)
negative = neg


@composite
def _round(x: Tensor, *, decimals: int, to_even: bool) -> Tensor:
    nearest: Function = e.rint if to_even else round_outwards
    wide, factor = widened(x) if x.dtype.is_float else astype(x, dtypes.float64), 10.0 ** max(decimals, -decimals)
    return astype(nearest(wide * factor) / factor if decimals > 0 else nearest(wide / factor) * factor, x.dtype)


@public
def round(x: Tensor, decimals: int = 0) -> Tensor:
    """`x` rounded to `decimals` places, with ties going to the even neighbour; before Paddle 3.1, away from 0."""
    if not x._value.spec.dtype.is_float and decimals >= 0:
        return alias(x)
    to_even = release.of("paddle") >= (3, 1)
    return e.rint(x) if to_even and not decimals else _round(x, decimals=decimals, to_even=to_even)


@public
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """`x` limited to [min, max]. A bound is a number, a tensor or None; one of a single element gets no gradient."""
    return limited(x, *[wrap(b._value) if isinstance(b, Tensor) and b.size == 1 else b for b in (min, max)])


@composite
def _scale(x: Tensor, factor: Tensor, bias: Tensor, *, bias_after: bool) -> Tensor:
    wide, factor = astype(x, bias.dtype), astype(factor, bias.dtype)
    factor = factor.reshape([]) if factor.size == 1 else factor
    return astype(wide * factor + bias if bias_after else (wide + bias) * factor, x.dtype)


def _activation(name: str) -> OfTensor:
    # By name, since `nn` is built on this package.
    for module in map(importlib.import_module, ("proa.nn.functional", "proa.tensor")):
        if name in module.__all__:
            return getattr(module, name)
    raise ValueError(f"scale: act={name!r} is not a function of nn.functional.")


@public
def scale(
    x: Tensor, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: str | None = None
) -> Tensor:
    """x * scale + bias, or (x + bias) * scale, in the dtype of `x`; then `act`. `scale` gets no gradient."""
    activation = _activation(act) if act is not None else lambda result: result
    wide = dtypes.accumulator(x._value.spec.dtype)
    if not wide.is_float:
        is_whole = not isinstance(scale, Tensor) and scale % 1 == bias % 1 == 0
        wide = dtypes.int64 if is_whole else dtypes.float64
    factor = wrap(scale._value) if isinstance(scale, Tensor) else scalar(scale, wide)
    result = _scale(x, factor, scalar(bias, wide), bias_after=bias_after_scale)
    return activation(result)


@public
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    x = floating(x)
    return astype(e.tanh(widened(x) * scale_a) * scale_b, x.dtype)


@public
def logit(x: Tensor, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), with `x` first limited to [eps, 1 - eps]."""
    if eps and eps > 0.5:
        raise ValueError(f"logit: eps must be at most 0.5, got {eps}.")
    x = floating(x)
    p = widened(x)
    if eps:
        p = numbers.clip(p, like(p, eps), like(p, 1 - eps), has_low=True, has_high=True, is_open=False)
    return astype(e.log(p / (1 - p)), x.dtype)


@public
def nan_to_num(x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """`x` with NaN and the infinities replaced; the latter by default with the dtype's extremes."""
    if not x.dtype.is_float:
        return alias(x)
    largest, result = finfo(x.dtype).max, where(x != x, like(x, nan), x)
    for side, value in ((1, posinf), (-1, neginf)):
        result = where(x == side * math.inf, filled(x._value.spec, side * largest if value is None else value), result)
    return result
