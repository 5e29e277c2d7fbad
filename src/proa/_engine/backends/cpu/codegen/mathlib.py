"""proa's own vector routines, so that results depend on no C library and no vector width.

Each works on float32 and float64. Errors are measured in the tests and listed in docs/numerics.md.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from proa._engine.backends.cpu.codegen.values import Val


class _Format(NamedTuple):
    integer: str
    fraction_bits: int
    bias: int
    ln2: tuple[float, float]  # a short head, whose multiples are exact, and the rest
    exp_range: tuple[float, float]  # beyond it exp is 0 or infinite
    exp_terms: int
    log_terms: int


_FORMATS = {
    "float": _Format("i32", 23, 127, (0.693359375, -2.1219444005469057e-4), (-104.0, 89.0), 7, 4),
    "double": _Format("i64", 52, 1023, (0.6931471803691238, 1.9082149292705877e-10), (-746.0, 710.0), 13, 11),
}
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
# erf(x) / x as a ratio of polynomials in x * x: a minimax fit on [0, 3.925], relative error 1.9e-8.
_ERF_TOP = (1.12837915, 0.190594472, 0.0527693968, 0.00377258171, 0.000284844397, 2.04602405e-06)
_ERF_BOTTOM = (1.0, 0.502242683, 0.114183021, 0.0149832613, 0.0011638657, 3.80477849e-05)


def _polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    result = x.code.value(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = x.code.fma(result, x, coefficient)
    return result


def _abs(x: Val) -> Val:
    return x.code.intrinsic("fabs", x)


def _at_most(x: Val, limit: float) -> Val:
    return x.code.select(x > limit, limit, x)  # NaN passes


def _at_least(x: Val, limit: float) -> Val:
    return x.code.select(x < limit, limit, x)


def _nearest(x: Val, scale: float) -> tuple[Any, Any]:
    """round(x * scale), as a float and as an integer: adding a large number leaves it in the low bits."""
    form = _FORMATS[x.type.element]
    large = x.code.value(1.5 * 2.0**form.fraction_bits, x.type)
    shifted = x.code.fma(x, scale, large)
    return shifted - large, shifted.convert("bitcast", form.integer) - large.convert("bitcast", form.integer)


def _two_to(n: Val, element: str) -> Any:
    form = _FORMATS[element]
    return ((n + form.bias) << form.fraction_bits).convert("bitcast", element)


def _exp_parts(x: Val, tail: Val | None = None) -> tuple[Any, Any]:
    """n and p with exp(x + tail) = 2**n * (1 + p)."""
    code, form = x.code, _FORMATS[x.type.element]
    whole, n = _nearest(x, 1 / math.log(2))
    r = code.fma(whole, -form.ln2[0], x)
    r = code.fma(whole, -form.ln2[1], r) if tail is None else r + code.fma(whole, -form.ln2[1], tail)
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    return n, code.fma(r * r, series, r)


def _times_two_to(x: Val, n: Val) -> Any:
    # In two steps, so that results may overflow or be subnormal.
    half = n.signed_shift(1)
    return x * _two_to(half, x.type.element) * _two_to(n - half, x.type.element)


def exp(x: Val, tail: Val | None = None) -> Val:
    low, high = _FORMATS[x.type.element].exp_range
    vanishes = x < low  # Computing these would take the CPU's slow path for subnormals.
    n, p = _exp_parts(x.code.select(vanishes, 0, _at_most(x, high)), tail)
    return x.code.select(vanishes, 0, _times_two_to(p + 1, n))


def _expm1_in_range(x: Val) -> Val:
    n, p = _exp_parts(x)
    scale = _two_to(n, x.type.element)
    return x.code.fma(scale, p, scale - 1)


def expm1(x: Val) -> Val:
    result = x.code.select(x > 40, exp(x), _expm1_in_range(_at_least(_at_most(x, 40), -40)))
    return x.code.select(x.eq(0), x, result)


def tanh(x: Val) -> Val:
    e = _expm1_in_range(_at_most(_abs(x), 20) * 2)
    return x.code.intrinsic("copysign", e / (e + 2), x)


def sigmoid(x: Val) -> Val:
    e = exp(-_abs(x))
    return x.code.select(x < 0, e, 1) / (e + 1)


def _log_parts(x: Val) -> tuple[Any, Any, Any, Any]:
    """k, f, s and t with x = 2**k * (1 + f), s = f / (2 + f) and log(1 + f) = 2 * s + s * t."""
    code, form, element = x.code, _FORMATS[x.type.element], x.type.element
    is_subnormal = x < 2.0 ** (1 - form.bias)
    bits = code.select(is_subnormal, x * 2.0**form.fraction_bits, x).convert("bitcast", form.integer)
    n = (bits - code.value(math.sqrt(0.5), x.type).convert("bitcast", form.integer)).signed_shift(form.fraction_bits)
    f = (bits - (n << form.fraction_bits)).convert("bitcast", element) - 1
    k = n.resize("i32").convert("sitofp", element)
    s = f / (f + 2)
    z = s * s
    t = z * _polynomial(z, [2 / (2 * term + 3) for term in range(form.log_terms)])
    return code.select(is_subnormal, k - form.fraction_bits, k), f, s, t


def _log_or_special(x: Val, result: Val) -> Val:
    code = x.code
    special = code.select(x.eq(0), -math.inf, code.select(x < 0, math.nan, x))
    return code.select((x > 0) & (x < math.inf), result, special)


def log(x: Val) -> Val:
    code, (head, rest) = x.code, _FORMATS[x.type.element].ln2
    k, f, s, t = _log_parts(x)
    # 2 * s = f - s * f, which leaves the rounding of s in a small term only.
    return _log_or_special(x, code.fma(k, head, f + code.fma(s, t - f, k * rest)))


def log1p(x: Val) -> Val:
    u = x + 1
    result = x.code.select((u > 0) & (u < math.inf), log(u) + (x - (u - 1)) / u, log(u))
    return x.code.select(x.eq(0), x, result)


def erf(x: Val) -> Val:
    code = x.code
    if x.type.element == "float":
        a = _at_most(_abs(x), 3.925)
        z = a * a
        size = code.select(a >= 3.925, 1, a * _polynomial(z, _ERF_TOP) / _polynomial(z, _ERF_BOTTOM))
    else:
        # A series of positive terms, so nothing cancels: 2 x exp(-x**2) / sqrt(pi) * sum (2 x**2)**n / (2 n + 1)!!
        a = _at_most(_abs(x), 6)
        z = a * a
        total = code.variable(1, x.type)
        for step in code.range(110):
            divisor = (221 - step * 2).convert("sitofp", "double")
            total.value = code.fma(total.value, z * 2 / divisor, 1)
        size = code.select(a >= 6, 1, a * (2 / math.sqrt(math.pi)) * total.value * exp(-z))
    return code.intrinsic("copysign", _at_most(size, 1), x)


def _in_float64(function: Callable[..., Val]) -> Callable[..., Val]:
    return lambda *xs: function(*(x.resize("double") for x in xs)).resize(xs[0].type.element)


def _sine(x: Val, quarter_turns: int, name: str) -> Val:
    code = x.code
    whole, n = _nearest(x, 2 / math.pi)
    r = x
    for part in _HALF_PI:
        r = code.fma(whole, -part, r)
    z, n = r * r, n + quarter_turns
    odd = code.fma(r * z, _polynomial(z, [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]), r)
    even = _polynomial(z, [(-1) ** k / math.factorial(2 * k) for k in range(10)])
    size = code.select((n & 1).eq(0), code.select(x.eq(0), x, odd), even)
    result = code.variable(code.select((n & 2).eq(0), size, -size))
    # Three words of pi do not reach further, and only with a fused multiply-add. The C library takes the rest.
    is_huge = _abs(x) > (2.0**40 if code.target.has_fma else 8.0)
    with code.when(code.any(is_huge)):
        result.value = code.select(is_huge, code.intrinsic(name, x), result.value)
    return result.value


sin = _in_float64(lambda x: _sine(x, 0, "sin"))
cos = _in_float64(lambda x: _sine(x, 1, "cos"))


def _two_sum(a: Val, b: Val) -> tuple[Val, Val]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@_in_float64
def power(x: Val, y: Val) -> Val:
    code, (head, rest), size = x.code, _FORMATS["double"].ln2, _abs(x)
    # The logarithm is carried in two words, since y multiplies its error.
    k, f, s, t = _log_parts(size)
    s_error = code.fma(-s, f, code.fma(s, -2, f)) / (f + 2)
    high, low = _two_sum(k * head, s * 2)
    high, low = _two_sum(high, code.fma(s, t, low + code.fma(k, rest, s_error * code.fma(s * s, 2, 2))))
    high = _log_or_special(size, high)
    product = y * high
    tail = code.fma(y, low, code.fma(y, high, -product))
    result = exp(product, code.select(_abs(product) < 746, tail, 0))

    is_whole = code.intrinsic("floor", y).eq(y)
    is_odd = is_whole & code.intrinsic("floor", y * 0.5).ne(y * 0.5)
    result = code.select(size.eq(1) & y.eq(y), 1, result)
    result = code.select(is_odd, code.intrinsic("copysign", result, x), result)
    result = code.select((x < 0) & (size < math.inf) & ~is_whole, math.nan, result)
    return code.select(y.eq(0) | x.eq(1), 1, result)
