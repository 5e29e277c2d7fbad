"""Initializers that draw from the default generator, one draw for each parameter, in row-major order."""

from __future__ import annotations

import math

import numpy as np

from proa._engine import release
from proa._engine.core import random
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Composite, composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor, from_array, read, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.initializers.base import Initializer
from proa._lib.spellings import also

_CONVOLUTIONS = [f"conv{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_transpose")]
_GAINS = dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that makes up for `nonlinearity`. `param` is the slope of "leaky_relu"."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {', '.join(_GAINS)} or leaky_relu.")
    return _GAINS[nonlinearity]


@composite
def _uniform(key: Tensor, number: Tensor, low: Tensor, width: Tensor, *, spec: Spec) -> Tensor:
    return e.conform(random.uniform(key, number, spec.shape, low.dtype) * width + low, spec)


@composite
def _normal(key: Tensor, number: Tensor, mean: Tensor, std: Tensor, *, spec: Spec) -> Tensor:
    return e.conform(random.normal(key, number, spec.shape, mean.dtype) * std + mean, spec)


@composite
def _truncated_normal(
    key: Tensor, number: Tensor, mean: Tensor, std: Tensor, a: Tensor, b: Tensor, *, spec: Spec
) -> Tensor:
    # Inverts the distribution function: Winitzki's estimate of the inverse of erf, then two steps of Halley's method.
    width = std * math.sqrt(2)
    low, high = e.erf((a - mean) / width), e.erf((b - mean) / width)
    target = low + (high - low) * random.uniform(key, number, spec.shape, dtypes.float64)
    log = e.log(e.maximum(1 - target * target, scalar(2.0**-53, dtypes.float64)))
    middle = 2 / (math.pi * 0.147) + log * 0.5
    x = e.sign(target) * e.sqrt(e.relu(e.sqrt(middle * middle - log / 0.147) - middle))
    for _ in range(2):
        error = e.erf(x) - target
        x = x - error / (e.exp(-(x * x)) * (2 / math.sqrt(math.pi)) + x * error)
    return e.conform(e.minimum(e.maximum(x * width + mean, a), b), spec)


def _drawn(distribution: Composite, spec: Spec, *numbers: float) -> Tensor:
    check_float(f"{distribution.name} initializer", spec)
    dtype = dtypes.float64 if distribution is _truncated_normal else dtypes.accumulator(spec.dtype)
    return distribution(*random.default_stream.draw(), *[scalar(number, dtype) for number in numbers], spec=spec)


class Uniform(Initializer):
    """Uniform between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if not low <= high:
            raise ValueError(f"Uniform: low {low} must not be above high {high}.")
        self._low, self._high = low, high

    def _values(self, spec: Spec) -> Tensor:
        return _drawn(_uniform, spec, self._low, self._high - self._low)


class Normal(Initializer):
    """Gaussian with this mean and standard deviation."""

    @also(loc="mean", scale="std")
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        if not std >= 0:
            raise ValueError(f"Normal: std must not be negative, got {std}.")
        self._mean, self._std = mean, std

    def _values(self, spec: Spec) -> Tensor:
        return _drawn(_normal, spec, self._mean, self._std)


class TruncatedNormal(Initializer):
    """Gaussian, limited to the values between `a` and `b`. The limits are absolute, not multiples of `std`.

    Before Paddle 3 there were no such arguments, and the limits lay two deviations from the mean.
    """

    @also(loc="mean", scale="std")
    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if (a, b) == (-2, 2) and release.of("paddle") < (3, 0):
            a, b = mean - 2 * std, mean + 2 * std
        self._numbers = mean, std, a, b

    def _values(self, spec: Spec) -> Tensor:
        mean, std, a, b = self._numbers  # Checked only now: programs make some with nonsense, and never call them.
        if not (std > 0 and a < b and max(a - mean, mean - b) < 7 * std):
            raise ValueError(f"TruncatedNormal: [{a}, {b}] holds almost none of a Gaussian of mean {mean}, std {std}.")
        return _drawn(_truncated_normal, spec, *self._numbers)


def _fans(spec: Spec) -> tuple[int, int]:
    """Inputs and outputs of one unit, for a matrix [in, out] or filters [out, in, *taps]."""
    if spec.ndim < 2 or not spec.size:
        return max(spec.size, 1), max(spec.size, 1)
    first, second, *taps = spec.shape
    return (second * math.prod(taps), first * math.prod(taps)) if taps else (first, second)


class _Scaled(Initializer):
    """Centred on zero, with a deviation that follows from the shape."""

    _is_uniform = False

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def _values(self, spec: Spec) -> Tensor:
        std = self._deviation(*_fans(spec))
        limit = math.sqrt(3) * std
        return _drawn(_uniform, spec, -limit, 2 * limit) if self._is_uniform else _drawn(_normal, spec, 0, std)


class _Xavier(_Scaled):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        inputs = fan_in if self._fan_in is None else self._fan_in
        outputs = fan_out if self._fan_out is None else self._fan_out
        return self._gain * math.sqrt(2 / (inputs + outputs))


class XavierNormal(_Xavier):
    """Gaussian with deviation gain * sqrt(2 / (fan_in + fan_out)) (Glorot and Bengio, 2010)."""


class XavierUniform(_Xavier):
    """Uniform within gain * sqrt(6 / (fan_in + fan_out)) of zero (Glorot and Bengio, 2010)."""

    _is_uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        if mode != "fan_in" and (mode != "fan_out" or fan_in is not None):
            raise ValueError(
                f"{type(self).__name__}: mode must be 'fan_in', or 'fan_out' with no fan_in; got {mode!r}."
            )
        self._fan_in, self._gain, self._mode = fan_in, calculate_gain(nonlinearity, negative_slope), mode

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        fan = fan_in if self._mode == "fan_in" else fan_out
        return self._gain / math.sqrt(fan if self._fan_in is None else self._fan_in)


class KaimingNormal(_Kaiming):
    """Gaussian with deviation gain / sqrt(fan) (He et al., 2015). Only "leaky_relu" has a `negative_slope`."""


class KaimingUniform(_Kaiming):
    """Uniform within gain * sqrt(3 / fan) of zero (He et al., 2015). Only "leaky_relu" has a `negative_slope`."""

    _is_uniform = True


class Orthogonal(Initializer):
    """`gain` times a random matrix with orthonormal rows or columns; axes after the first count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, spec: Spec) -> Tensor:
        check_float("Orthogonal", spec)
        if spec.ndim < 2:
            raise ShapeError(f"Orthogonal: expected at least 2 dimensions, got {spec}.")
        rows, columns = spec.shape[0], math.prod(spec.shape[1:])
        noise = read(_drawn(_normal, Spec((rows, columns), dtypes.float64), 0, 1))
        q, r = np.linalg.qr(noise.T if rows < columns else noise)
        q = q * np.copysign(self._gain, np.diagonal(r) * self._gain)  # Fixing the signs makes every matrix as likely.
        return from_array((q.T if rows < columns else q).reshape(spec.shape))
