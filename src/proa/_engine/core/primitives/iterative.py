"""Elementwise primitives that loop until each element is done. They run in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.core.checks import broadcast_shapes, check_float, check_integer, check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.random import blocks
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec

Array = np.ndarray
Uniforms = Callable[[int], tuple[Array, Array]]  # from 0 or 1 to a pair of numbers in (0, 1) for each element
_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


def _common(name: str, *specs: Spec) -> Spec:
    check_same_dtype(name, *specs)
    return Spec(broadcast_shapes(name, *(spec.shape for spec in specs)), specs[0].dtype)


class Gcd(Primitive):
    def infer(self, x: Spec, y: Spec) -> Spec:
        check_integer("gcd", x, "operands")
        return _common("gcd", x, y)

    def reference(self, x: Array, y: Array) -> Array:
        return np.gcd(x, y)


def _lower_series(a: Array, x: Array) -> Array:
    term = total = 1 / a
    while (term > total * 1e-17).any():
        a = a + 1
        term = term * x / a
        total = total + term
    return total


def _upper_fraction(a: Array, x: Array) -> Array:
    """Legendre's continued fraction, from the bottom up."""
    rest = np.zeros_like(x)
    for n in range(int(3 * math.sqrt(a.max(initial=0))) + 120, 0, -1):
        rest = n * (n - a) / (x + 2 * n + 1 - a - rest)
    return 1 / (x + 1 - a - rest)


class IncompleteGamma(Primitive):
    """The regularized incomplete gamma function of shape `a`, up to `x` or beyond it. It has no gradient itself."""

    def infer(self, a: Spec, x: Spec, *, upper: bool) -> Spec:
        check_float("gammainc", a)
        return _common("gammainc", a, x)

    def reference(self, a: Array, x: Array, *, upper: bool) -> Array:
        a, x = np.broadcast_arrays(a.astype(np.float64), x.astype(np.float64))
        result = np.full(a.shape, np.nan)
        is_valid = (a >= 0) & (x >= 0) & (a != x) | (a > 0) & (a == x) & (a < math.inf)
        result[is_valid & ((x == 0) | (a == math.inf))] = upper
        result[is_valid & ((a == 0) | (x == math.inf))] = not upper
        is_inside = is_valid & np.isnan(result)
        for is_upper, method in enumerate((_lower_series, _upper_fraction)):
            chosen = is_inside & ((x >= a + 1) == is_upper)
            shape, point = a[chosen], x[chosen]
            part = np.exp(shape * np.log(point) - point - _log_gamma(shape)) * method(shape, point)
            result[chosen] = part if is_upper == upper else 1 - part
        return result


def _gamma(uniforms: Uniforms, shape: Array) -> tuple[Array, Array]:
    """Marsaglia and Tsang (2000). A shape below 1 is drawn one higher and scaled down."""
    (radius, turn), (test, boost) = uniforms(0), uniforms(1)
    normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * math.pi * turn)
    d = shape + (shape < 1) - 1 / 3
    v = (1 + normal / np.sqrt(9 * d)) ** 3
    is_accepted = np.log(test) < normal * normal / 2 + d * (1 - v + np.log(v))
    return d * v * np.where(shape < 1, boost ** (1 / shape), 1), is_accepted | (shape > 1e24)


def _inverted(point: Array, first: Array, ratio: Callable[[int], Array]) -> tuple[Array, Array]:
    """The count at which masses, each `ratio` times the one before, add up to `point`; for means below 10."""
    count, mass = np.zeros_like(point), first
    for k in range(1, 100):
        point = point - mass
        if not (is_beyond := point > 0).any():
            break
        count, mass = count + is_beyond, mass * ratio(k)
    return count, ~(point > 0)


def _poisson_by_inversion(uniforms: Uniforms, rate: Array) -> tuple[Array, Array]:
    return _inverted(uniforms(0)[0], np.exp(-rate), lambda k: rate / k)


def _binomial_by_inversion(uniforms: Uniforms, n: Array, p: Array) -> tuple[Array, Array]:
    return _inverted(uniforms(0)[0], np.exp(n * np.log1p(-p)), lambda k: np.maximum(n - k + 1, 0) / k * p / (1 - p))


def _proposal(uniforms: Uniforms, a: Array, b: Array, centre: Array) -> tuple[Array, Array]:
    """A count from the hat of Hörmann's transformed rejection (1993), and the height that its mass must reach."""
    u, v = uniforms(0)
    edge = 0.5 - abs(u - 0.5)
    return np.floor((2 * a / edge + b) * (u - 0.5) + centre), v / (a / edge**2 + b)


def _log_factorial(k: Array) -> Array:
    return _log_gamma(np.maximum(k, 0) + 1)


def _poisson_by_rejection(uniforms: Uniforms, rate: Array) -> tuple[Array, Array]:
    b = 0.931 + 2.53 * np.sqrt(rate)
    k, height = _proposal(uniforms, 0.02483 * b - 0.059, b, rate + 0.43)
    log_mass = k * np.log(rate) - rate - _log_factorial(k)
    return k, (k >= 0) & (np.log(height * (1.1239 + 1.1328 / (b - 3.4))) <= log_mass)


def _binomial_by_rejection(uniforms: Uniforms, n: Array, p: Array) -> tuple[Array, Array]:
    spread, mode = np.sqrt(n * p * (1 - p)), np.floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    k, height = _proposal(uniforms, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5)
    log_ratio = _log_factorial(mode) + _log_factorial(n - mode) - _log_factorial(k) - _log_factorial(n - k)
    log_ratio += (k - mode) * np.log(p / (1 - p))
    return k, (k >= 0) & (k <= n) & (np.log(height * (2.83 + 5.1 / b) * spread) <= log_ratio)


def _counts_by_normal(uniforms: Uniforms, n: Array, p: Array | None = None) -> tuple[Array, Array]:
    """For means so large that rounding would spoil the test of rejection, while the skew is below 1e-5."""
    radius, turn = uniforms(0)
    mean, variance = (n, n) if p is None else (n * p, n * p * (1 - p))
    return np.rint(mean + np.sqrt(-2 * variance * np.log(radius)) * np.cos(2 * math.pi * turn)), radius > 0


# For each law, the method that serves from each mean upwards.
_METHODS: dict[str, dict[float, Callable[..., tuple[Array, Array]]]] = {
    "gamma": {0: _gamma},
    "poisson": {0: _poisson_by_inversion, 10: _poisson_by_rejection, 1e10: _counts_by_normal},
    "binomial": {0: _binomial_by_inversion, 10: _binomial_by_rejection, 1e10: _counts_by_normal},
}


class Sample(Primitive):
    """Draws from `law`, or NaN for a mean that is negative or not finite. A binomial's chance is at most a half.

    Try `t` of row-major element `i` uses the Philox blocks (2 t) << 48 | i and (2 t + 1) << 48 | i.
    """

    def infer(self, key: Spec, draw: Spec, *parameters: Spec, law: str) -> Spec:
        return _common(law, *parameters).with_dtype(dtypes.float64)

    def reference(self, key: Array, draw: Array, *parameters: Array, law: str) -> Array:
        arrays = np.broadcast_arrays(*parameters)
        flat = [array.astype(np.float64).ravel() for array in arrays]
        mean, result = np.prod(flat, 0), np.full(flat[0].shape, np.nan)
        methods = _METHODS[law]
        for (low, method), high in zip(methods.items(), [*list(methods)[1:], math.inf]):
            waiting = np.flatnonzero((mean >= low) & (mean < high))
            for attempt in range(100):
                if not waiting.size:
                    break
                uniforms = _uniforms(key, draw, waiting.astype(np.uint64), attempt)
                with np.errstate(all="ignore"):
                    values, is_accepted = method(uniforms, *(array[waiting] for array in flat))
                result[waiting] = values
                waiting = waiting[~is_accepted]
        return result.reshape(arrays[0].shape)

    def gradient(self, grad: Tensor, out: Tensor, *inputs: Tensor, law: str) -> list[Any]:
        return [None] * len(inputs)


def _uniforms(key: Array, draw: Array, elements: Array, attempt: int) -> Uniforms:
    def pair(which: int) -> tuple[Array, Array]:
        words = blocks(key, draw, elements | np.uint64((2 * attempt + which) << 48))
        first, second = (((words[i] << np.uint64(20)) ^ words[i + 1]) + 0.5 for i in (0, 2))
        return first * 2.0**-52, second * 2.0**-52

    return pair


gcd = Gcd("gcd")
incomplete_gamma = IncompleteGamma("incomplete_gamma")
sample = Sample("sample")
