"""The error of the math routines, in units in the last place."""

import math

import numpy as np
import pytest
import support

from proa._engine.backends.cpu import host
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import read

COUNT = 200_000


def evenly(low, high):
    return lambda rng, limits: rng.uniform(low, high, COUNT)


def positive(rng, limits):
    """Every binade alike, the subnormal ones included."""
    return np.exp2(rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1e-3, COUNT))


def signed(rng, limits):
    return positive(rng, limits) * rng.choice([-1, 1], COUNT)


def small(rng, limits):
    return np.exp2(rng.uniform(-30, 0, COUNT)) * rng.choice([-1, 1], COUNT)


def near_one(rng, limits):
    return 1 + small(rng, limits)


def exponents(rng, limits):
    """From where exp vanishes to where it overflows."""
    return rng.uniform(limits.minexp - limits.nmant - 1, limits.maxexp + 1, COUNT) * math.log(2)


def quarter_turns(rng, limits):
    return np.rint(np.exp2(rng.uniform(0, 45, COUNT))) * (math.pi / 2)


def erf(x):
    return np.array([math.erf(value) for value in x.tolist()], x.dtype)


_ANGLES = [evenly(-10, 10), evenly(-1e6, 1e6), quarter_turns, signed]

# The primitive, its exact form, where to try it, and its bounds for float32 and float64.
ROUTINES = [
    (e.exp, np.exp, [exponents, evenly(-2, 2), small], 1.1, 1.1),
    (e.expm1, np.expm1, [exponents, evenly(-2, 2), small, signed], 1.7, 1.9),
    (e.log, np.log, [positive, evenly(0.25, 4), near_one], 0.9, 0.9),
    (e.log1p, np.log1p, [positive, evenly(-1, 3), small], 1.5, 1.3),
    (e.tanh, np.tanh, [evenly(-20, 20), evenly(-1, 1), small, signed], 2.4, 2.7),
    (e.sigmoid, lambda x: 1 / (1 + np.exp(-x)), [exponents, evenly(-20, 20), small], 2.3, 2.3),
    (e.erf, erf, [evenly(-6, 6), small, signed], 5.5, 14),
    (e.sin, np.sin, _ANGLES, 0.501, 1.6),
    (e.cos, np.cos, _ANGLES, 0.501, 1.6),
]

pytestmark = pytest.mark.skipif(not host.target().has_fma, reason="the bounds are those of a CPU with FMA")

WIDER = {np.float32: np.float64, np.float64: np.longdouble}
_NO_WIDER_TYPE = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is no wider than float64")
precisions = pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=_NO_WIDER_TYPE)])


def worst_error(primitive, exact, *arrays):
    """The largest error and where it is. Every vector width must give the same bits."""
    results = []
    for width in support.WIDTHS:
        with support.backend("cpu"), support.vector_width(width):
            results.append(read(primitive(*map(support.tensor, arrays))))
        support.assert_same_bits(results[-1], results[0], f"width {width}")
    actual = results[0]
    with np.errstate(all="ignore"):
        expected = exact(*(array.astype(WIDER[array.dtype.type]) for array in arrays))
        rounded, limits = expected.astype(actual.dtype), np.finfo(actual.dtype)
        binade = np.maximum(np.frexp(np.maximum(abs(expected), limits.smallest_subnormal))[1] - 1, limits.minexp)
        errors = np.ldexp(abs(actual - expected), limits.nmant - binade)
    errors = np.where(np.isinf(rounded) & (actual == rounded), 0, np.nan_to_num(errors, nan=np.inf))
    return float(errors.max()), [array[errors.argmax()] for array in arrays]


@precisions
@pytest.mark.parametrize(
    ("primitive", "exact", "ranges", "single", "double"), ROUTINES, ids=[r[0].name for r in ROUTINES]
)
def test_routine(primitive, exact, ranges, single, double, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([sample(rng, np.finfo(dtype)) for sample in ranges]).astype(dtype)
    error, where = worst_error(primitive, exact, x)
    assert error <= (single if dtype is np.float32 else double), f"{error:.3f} ulps at {where}"


@precisions
@pytest.mark.parametrize(
    ("results", "single", "double"), [(evenly(-10, 10), 0.501, 1.1), (exponents, 0.501, 19)], ids=["moderate", "any"]
)
def test_pow(results, single, double, dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    x = np.concatenate([sample(rng, limits) for sample in (positive, evenly(0.25, 4), near_one)]).astype(dtype)
    logarithms = np.concatenate([results(rng, limits) for _ in range(3)])
    y = (logarithms / np.log(np.where(x == 1, 2, x))).astype(dtype)
    error, where = worst_error(e.pow_, np.power, x, y)
    assert error <= (single if dtype is np.float32 else double), f"{error:.3f} ulps at {where}"
