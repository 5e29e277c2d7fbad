"""Elementwise functions of whole numbers, signs, and the parts of a float."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.operands import floating, promoted
from proa._engine.core.operators import ARITHMETIC
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import iterative
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.views import alias
from proa._engine.ir.dtypes import bool_, float64
from proa._engine.ir.errors import DTypeError
from proa._lib.arguments import public
from proa._lib.ops.numbers import like
from proa.tensor._elementwise import is_negative, with_sign_of
from proa.tensor._types import finfo

__all__ = [
    "bitwise_left_shift", "bitwise_right_shift", "gcd", "lcm", "frexp", "ldexp", "nextafter", "heaviside", "signbit",
    "isposinf", "isneginf", "positive",
]  # fmt: skip


@public
def bitwise_left_shift(x: Tensor, y: Any, is_arithmetic: bool = True) -> Tensor:
    """x << y, which is the same whether arithmetic or not."""
    return ARITHMETIC["lshift"](x, y)


@public
def bitwise_right_shift(x: Tensor, y: Any, is_arithmetic: bool = True) -> Tensor:
    """x >> y. What comes in from the left is the sign, or without `is_arithmetic` zeros."""
    x, y = promoted(x, y)
    shifted = e.shift_right(x, y)
    if is_arithmetic:
        return shifted
    signs = where(y < 0, ~like(x, 0), e.shift_left(~like(x, 0), (8 * x.dtype.itemsize - y).clip(0)))
    return where(x < 0, shifted & ~signs, shifted)


@public
def gcd(x: Tensor, y: Tensor) -> Tensor:
    """The greatest common divisor."""
    return iterative.gcd(*promoted(x, y))


@public
def lcm(x: Tensor, y: Tensor) -> Tensor:
    """The least common multiple."""
    x, y = promoted(x, y)
    divisor = iterative.gcd(x, y)
    return e.abs_(e.floor_divide(x, where(divisor == 0, like(x, 1), divisor)) * y)


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    half = e.trunc(exponent * 0.5)  # The whole power may overflow where the product does not.
    return x * 2.0**half * 2.0 ** (exponent - half)


def _exponent(x: Tensor) -> Tensor:
    """For float64 `x`, the whole n with 2**(n - 1) <= |x| < 2**n; 0 where there is none."""
    size = e.abs_(wrap(x._value))
    guess = e.rint(e.log(size) / math.log(2))
    return masked((size > 0) & (size < math.inf), guess + astype(_times_power_of_two(size, -guess) >= 1, float64))


@public
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """A mantissa of a size in [0.5, 1) and an exponent with x = mantissa * 2**exponent, both as floats."""
    x = floating(x)
    exponent = _exponent(wide := astype(x, float64))
    return astype(_times_power_of_two(wide, -exponent), x.dtype), astype(exponent, x.dtype)


@public
def ldexp(x: Tensor, y: Tensor) -> Tensor:
    """x * 2**y, as floats."""
    dtype = floating(promoted(x, y)[0]).dtype
    return astype(_times_power_of_two(astype(x, float64), astype(y, float64)), dtype)


@composite
def _nextafter(x: Tensor, y: Tensor) -> Tensor:
    limits, start, goal = finfo(x.dtype), astype(x, float64), astype(y, float64)
    size, is_outwards = e.abs_(start), (start == 0) | ((goal > start) == (start > 0))
    unit = 2.0 ** (_exponent(size) - 1)
    unit = where((size == unit) & ~is_outwards, unit * 0.5, unit)
    step = where(size <= limits.tiny, like(size, limits.tiny), unit) * limits.eps
    size = where(is_outwards, size + step, where(size == math.inf, like(size, limits.max), size - step))
    result = with_sign_of(size, where(start == 0, goal, start))
    return astype(where((start == goal) | (goal != goal), goal, result), x.dtype)


@public
def nextafter(x: Tensor, y: Tensor) -> Tensor:
    """The float next to `x` in the direction of `y`. It has no gradient."""
    return _nextafter(*(floating(wrap(z._value)) for z in promoted(x, y)))


@public
def heaviside(x: Tensor, y: Tensor) -> Tensor:
    """1 where x > 0, `y` where x == 0, and 0 elsewhere."""
    x, y = promoted(x, y)
    return where(x == 0, y, masked(x > 0, e.sign(x)))


@public
def signbit(x: Tensor) -> Tensor:
    """Which elements are negative, counting -0.0."""
    return is_negative(x) if x.dtype.is_float else x < 0


@public
def isposinf(x: Tensor) -> Tensor:
    """Which elements are +inf."""
    return floating(x) == math.inf


@public
def isneginf(x: Tensor) -> Tensor:
    """Which elements are -inf."""
    return floating(x) == -math.inf


@public
def positive(x: Tensor) -> Tensor:
    """+x."""
    if x.dtype is bool_:
        raise DTypeError("positive: expected numbers, got a bool tensor.")
    return alias(x)
