"""Special functions. Each is a series in float64 with a fixed number of terms, so it fuses like any other formula."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from proa._engine.core.operands import floating, promoted
from proa._engine.core.primitive import Composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype, masked, where
from proa._engine.core.primitives.iterative import incomplete_gamma
from proa._engine.core.primitives.movement import positions
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import float64
from proa._lib.arguments import Function, OfTensor, named, public
from proa._lib.ops.numbers import Formula, like
from proa.tensor._elementwise import with_sign_of

__all__ = [
    "lgamma", "gammaln", "digamma", "polygamma", "multigammaln", "gammainc", "gammaincc", "erfinv", "i0", "i0e", "i1",
    "i1e", "sinc",
]  # fmt: skip

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_SHIFT = 10  # from here on, Stirling's series reaches float64's precision


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    return functools.reduce(lambda total, c: total * x + c, coefficients[-2::-1], like(x, coefficients[-1]))


def _formula(name: str, function: Function, slope: Function) -> Formula:
    return Formula(name, lambda x: function(astype(x, float64)), lambda x: [slope(x)])


def _special(name: str, doc: str, function: Function, slope: Function) -> OfTensor:
    formula = _formula(name, function, slope)
    return public(named(name, doc, lambda x: formula(floating(x))))


def _half_turns(x: Tensor) -> Tensor:
    """pi * x, less whole half turns, so that its sine is exactly 0 at the integers."""
    return (x - e.rint(x)) * math.pi


def _lgamma(x: Tensor) -> Tensor:
    a = where(x < 0, 1 - x, x)
    is_small = a < _SHIFT
    z = where(is_small, a + _SHIFT, a)
    series = _polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    rising = functools.reduce(e.multiply, [a + k for k in range(_SHIFT)])
    result = (z - 0.5) * (e.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series - masked(is_small, e.log(rising))
    result = masked((a != 1) & (a != 2), result)
    result = where(x < 0, math.log(math.pi) - e.log(e.abs_(e.sin(_half_turns(x)))) - result, result)
    return where(e.abs_(x) == math.inf, e.abs_(x), result)


def _cotangent_derivative(n: int) -> list[float]:
    """The n-th derivative of cot, as a polynomial in cot."""
    terms = [0.0, 1.0]
    for _ in range(n):
        slope = [k * term for k, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope])]
    return terms


def _psi(n: int, x: Tensor) -> Tensor:
    def power(base: Tensor, exponent: int) -> Tensor:
        return functools.reduce(e.multiply, [base] * exponent) if exponent < 5 else base**exponent

    a, shift = where(x < 0, 1 - x, x), _SHIFT + n
    z = a + shift
    weights = [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    tail = (_polynomial(1 / (z * z), weights) / z + math.factorial(n) / 2) / z
    tail = (tail + float(math.factorial(n - 1))) * power(1 / z, n) if n else tail - e.log(z)
    head = functools.reduce(e.add, [power(1 / (a + k), n + 1) for k in reversed(range(shift))])
    result = (head * float(math.factorial(n)) + tail) * (-1) ** (n + 1)
    angle = _half_turns(x)
    mirrored = result * (-1) ** n - _polynomial(e.cos(angle) / e.sin(angle), _cotangent_derivative(n)) * math.pi ** (
        n + 1
    )
    if not n:
        mirrored = where(angle == 0, like(x, math.nan), mirrored)
    return where(x < 0, mirrored, result)


@functools.cache
def _polygamma(n: int) -> Formula:
    return _formula("polygamma", functools.partial(_psi, n), lambda x: _polygamma(n + 1)(x))


lgamma = _special("lgamma", "log(|gamma(x)|).", _lgamma, lambda x: digamma(x))  # type: ignore[has-type]
gammaln = lgamma


@public
def digamma(x: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return _polygamma(0)(floating(x))


@public
def polygamma(x: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    if not 0 <= operator.index(n) <= 100:
        raise ValueError(f"polygamma: n must be from 0 to 100, got {n}.")
    return _polygamma(int(n))(floating(x))


@public
def multigammaln(x: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of dimension `p`."""
    if operator.index(p) < 1:
        raise ValueError(f"multigammaln: p must be at least 1, got {p}.")
    x = floating(x)
    terms = lgamma(astype(x, float64).unsqueeze(-1) - astype(positions([p], 0), float64) / 2)
    return astype(sum_(terms, axes=(x.ndim,)).reshape(x.shape) + p * (p - 1) / 4 * math.log(math.pi), x.dtype)


class _Incomplete(Composite):
    def gradient(self, grad: Tensor, out: Tensor, a: Tensor, x: Tensor, *, upper: bool) -> Sequence[Any]:
        if not a.stop_gradient:
            raise NotImplementedError("gammainc: the first argument has no gradient; detach() it.")
        density = e.exp(masked(a != 1, (a - 1) * e.log(x)) - x - lgamma(a))
        return [None, grad * (-density if upper else density)]


_incomplete = _Incomplete(named("gammainc", "", lambda a, x, upper: incomplete_gamma(a, x, upper=upper)))


@public
def gammainc(x: Tensor, y: Tensor) -> Tensor:
    """The share of a gamma distribution of shape `x` that lies below `y`."""
    return _incomplete(*map(floating, promoted(x, y)), upper=False)


@public
def gammaincc(x: Tensor, y: Tensor) -> Tensor:
    """1 - gammainc(x, y), accurate where that is small."""
    return _incomplete(*map(floating, promoted(x, y)), upper=True)


def _erfinv(x: Tensor) -> Tensor:
    a = e.abs_(x)
    # Winitzki's estimate is right to three digits, and each of Halley's steps triples them.
    log = e.log1p(-a) + e.log1p(a)
    middle = log / 2 + 2 / (0.147 * math.pi)
    y = where(a < 1e-3, a * (math.sqrt(math.pi) / 2), e.sqrt(e.sqrt(middle * middle - log / 0.147) - middle))
    for _ in range(3):
        scale = e.exp(y * y) * (math.sqrt(math.pi) / 2)
        # Near 1, erf has too few digits left, so the step comes from the continued fraction of erfc.
        fraction = y
        for k in range(16, 0, -1):
            fraction = y + (k / 2) / fraction
        step = where(y < 3, (e.erf(y) - a) * scale, (1 - a) * scale - 0.5 / fraction)
        y = y - step / (1 + y * step)
    return with_sign_of(where(a == 1, like(a, math.inf), y), x)


def _scaled_bessel(order: int, x: Tensor) -> Tensor:
    a = e.abs_(x)
    near = _polynomial(a * a / 4, [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)])
    terms = [1.0]
    for k in range(1, 24):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    far = _polynomial(1 / a, terms) / e.sqrt(a * (2 * math.pi))
    result = where(a < 19, (near * a / 2 if order else near) * e.exp(-a), far)
    return with_sign_of(result, x) if order else result


def _bessel(order: int, x: Tensor) -> Tensor:
    root = e.exp(e.minimum(e.abs_(x), like(x, 1000)) / 2)
    return where(e.abs_(x) == math.inf, x if order else root * math.inf, _scaled_bessel(order, x) * root * root)


def _over(top: Tensor, x: Tensor, at_zero: float) -> Tensor:
    return where(x == 0, like(x, at_zero), top / where(x == 0, like(x, 1), x))


def _sinc(x: Tensor) -> Tensor:
    # The series keeps every derivative right around 0.
    is_small = e.abs_(x) < 0.01
    near, far = masked(is_small, x) * math.pi, where(is_small, like(x, 1), x) * math.pi
    series = _polynomial(near * near, [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)])
    return where(is_small, series, e.sin(far) / far)


erfinv: Function = _special(
    "erfinv", "The inverse of `erf`.", _erfinv, lambda x: e.exp(erfinv(x) ** 2) * (math.sqrt(math.pi) / 2)
)
i0: Function = _special("i0", "The modified Bessel function of order 0.", lambda x: _bessel(0, x), lambda x: i1(x))
i1: Function = _special(
    "i1", "The modified Bessel function of order 1.", lambda x: _bessel(1, x), lambda x: i0(x) - _over(i1(x), x, 0.5)
)
i0e: Function = _special(
    "i0e", "i0(x) * exp(-|x|).", lambda x: _scaled_bessel(0, x), lambda x: i1e(x) - e.sign(x) * i0e(x)
)
i1e: Function = _special(
    "i1e",
    "i1(x) * exp(-|x|).",
    lambda x: _scaled_bessel(1, x),
    lambda x: i0e(x) - e.sign(x) * i1e(x) - _over(i1e(x), x, 0.5),
)
_sinc_formula = Formula("sinc", lambda x: _sinc(astype(x, float64)))


@public
def sinc(x: Tensor) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""
    return _sinc_formula(floating(x))
