"""Activation functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from proa._engine import release
from proa._engine.core import random, views
from proa._engine.core.checks import check_axis, check_float
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import normalization
from proa._engine.core.primitives.movement import positions, reshaped, split
from proa._engine.core.primitives.reduction import max_, min_, sum_
from proa._engine.core.tensor import Tensor, scalar, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.numbers import select, smooth_relu
from proa._lib.ops.softmax import along, for_device
from proa._lib.ops.support import channels_first, formula, in_format, number, per_channel
from proa._lib.spellings import also


def clamped(x: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    return select(x <= low, low, select(x >= high, high, x))


def into(name: str, out: Tensor | None, result: Tensor) -> Tensor:
    """`result`, written to `out` if that is given."""
    return result if out is None else views.update(name, out, result)


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    return e.relu(x)


def sigmoid(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return into("sigmoid", out, e.sigmoid(x))


def tanh(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return into("tanh", out, e.tanh(x))


@formula
def _relu6(x: Tensor) -> Tensor:
    return clamped(x, 0, 6)


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """`x` limited to [0, 6]."""
    return _relu6(x)


@formula
def _leaky_relu(x: Tensor, slope: Tensor) -> Tensor:
    return e.where(x < 0, x * slope, x)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x` where it is positive, and negative_slope * x elsewhere."""
    return _leaky_relu(x, number(negative_slope, x))


@formula
def _prelu(x: Tensor, weight: Tensor, *, data_format: str) -> Tensor:
    if weight.size == 1:
        return e.where(x > 0, x, x * reshaped(weight, ()))
    x = channels_first("prelu", x, data_format)
    return in_format(e.where(x > 0, x, x * per_channel("prelu", "weight", weight, x)), data_format)


def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with learnt slopes: one for all, or one for each channel."""
    return _prelu(x, weight, data_format=data_format)


def rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None
) -> Tensor:
    """`leaky_relu` with slopes drawn between `lower` and `upper` in training, and their middle otherwise."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"rrelu: expected 0 <= lower <= upper <= 1, got {lower} and {upper}.")
    if not training:
        return leaky_relu(x, (lower + upper) / 2)
    check_float("rrelu", spec_of(x))
    noise = random.uniform(*random.default_stream.draw(), spec_of(x).shape, x.dtype)
    return _leaky_relu(x, noise * (upper - lower) + lower)


@formula
def _elu(x: Tensor, alpha: Tensor, scale: Tensor, rate: Tensor) -> Tensor:
    return scale * e.where(x > 0, x, alpha * e.expm1(select(x > 0, 0, x * rate)))


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return _elu(x, number(alpha, x), number(1, x), number(1, x))


def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha must not be 0.")
    return _elu(x, number(alpha, x), number(1, x), number(1 / alpha, x))


def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """scale * elu(x, alpha); the defaults keep a unit variance (Klambauer et al., 2017)."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu: scale must be above 1 and alpha not negative, got {scale} and {alpha}.")
    return _elu(x, number(alpha, x), number(scale, x), number(1, x))


@formula
def _gelu(x: Tensor, *, approximate: bool | str) -> Tensor:
    if approximate not in (True, False, "tanh", "none"):
        raise ValueError(f"gelu: approximate must be a bool, 'tanh' or 'none', got {approximate!r}.")
    if approximate in (True, "tanh"):
        return x * 0.5 * (1 + e.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))
    return x * 0.5 * (1 + e.erf(x * math.sqrt(0.5)))


def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """`x` times the Gaussian distribution function at `x`, or with `approximate` its tanh estimate."""
    return _gelu(x, approximate=approximate)


@formula
def _silu(x: Tensor) -> Tensor:
    return x * e.sigmoid(x)


@also(input="x")
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return views.update("silu", x, _silu(x)) if inplace is True else _silu(x)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """x * sigmoid(x), the same as `silu`."""
    return _silu(x)


@formula
def _mish(x: Tensor) -> Tensor:
    return x * e.tanh(smooth_relu(x))


def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x))."""
    return _mish(x)


@formula
def _softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    return e.where(x * beta > threshold, x, smooth_relu(x * beta) / beta)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and `x` itself where beta * x is above `threshold`."""
    return _softplus(x, number(beta, x), number(threshold, x))


@formula
def _log_sigmoid(x: Tensor) -> Tensor:
    return -smooth_relu(-x)


@also(input="x")
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), accurate for very negative `x`."""
    return _log_sigmoid(x)


@formula
def _softsign(x: Tensor) -> Tensor:
    return x / (1 + e.abs_(x))


def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return _softsign(x)


@formula
def _tanhshrink(x: Tensor) -> Tensor:
    return x - e.tanh(x)


def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """x - tanh(x)."""
    return _tanhshrink(x)


@formula
def _hardtanh(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return clamped(x, low, high)


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`x` limited to [min, max]."""
    return _hardtanh(x, number(min, x), number(max, x))


@formula
def _hardsigmoid(x: Tensor, slope: Tensor, offset: Tensor) -> Tensor:
    return clamped(x * slope + offset, 0, 1)


def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset, limited to [0, 1]."""
    return _hardsigmoid(x, number(slope, x), number(offset, x))


@formula
def _hardswish(x: Tensor) -> Tensor:
    return x * clamped(x + 3, 0, 6) / 6


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6."""
    return _hardswish(x)


@formula
def _hardshrink(x: Tensor, threshold: Tensor, *, is_open: bool) -> Tensor:
    return select(e.abs_(x) <= threshold if is_open else e.abs_(x) < threshold, 0, x)


@also(input="x", lambd="threshold")
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` where |x| is at least `threshold` (before Paddle 3.1, above it), and 0 elsewhere."""
    return _hardshrink(x, number(threshold, x), is_open=release.of("paddle") < (3, 1))


@formula
def _softshrink(x: Tensor, threshold: Tensor) -> Tensor:
    return select(e.abs_(x) <= threshold, 0, e.where(x > 0, x - threshold, x + threshold))


@also(input="x", lambd="threshold")
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` moved towards 0 by `threshold`, and no further than 0."""
    if threshold < 0:
        raise ValueError(f"softshrink: threshold must not be negative, got {threshold}.")
    return _softshrink(x, number(threshold, x))


@formula
def _thresholded_relu(x: Tensor, threshold: Tensor, value: Tensor) -> Tensor:
    return e.where(x <= threshold, value, x)


def thresholded_relu(x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return _thresholded_relu(x, number(threshold, x), number(value, x))


@formula
def _glu(x: Tensor, *, axis: int) -> Tensor:
    axis = check_axis("glu", axis, x.ndim)
    if not x.ndim or x.shape[axis] % 2:
        raise ShapeError(f"glu: axis {axis} of {x.shape} must have an even size.")
    value, gate = split.many(x, axis=axis, sizes=(x.shape[axis] // 2,) * 2)
    return value * e.sigmoid(gate)


@also(input="x", dim="axis")
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    return _glu(x, axis=axis)


@formula
def _swiglu(x: Tensor, y: Tensor | None = None) -> Tensor:
    if y is None:
        if not x.ndim or x.shape[-1] % 2:
            raise ShapeError(f"swiglu: the last axis of {x.shape} must have an even size.")
        x, y = split.many(x, axis=x.ndim - 1, sizes=(x.shape[-1] // 2,) * 2)
    return x * e.sigmoid(x) * y


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """silu(x) * y. Without `y`, the two are the halves of the last axis of `x`."""
    return _swiglu(x) if y is None else _swiglu(x, y)


def _is_first_largest(x: Tensor, axis: int) -> Tensor:
    fixed, index = wrap(x._value), positions(x.shape, axis)
    is_largest = (fixed == max_(fixed, axes=(axis,))) | (fixed != fixed)
    return index == min_(select(~is_largest, x.shape[axis], index), axes=(axis,))


@formula
def _maxout(x: Tensor, *, groups: int, axis: int) -> Tensor:
    axis = check_axis("maxout", axis, x.ndim)
    if not x.ndim or groups < 1 or x.shape[axis] % groups:
        raise ShapeError(f"maxout: axis {axis} of {x.shape} does not divide into runs of {groups}.")
    before, after = [*x.shape[:axis], x.shape[axis] // groups], x.shape[axis + 1 :]
    runs = reshaped(x, [*before, groups, *after])
    return reshaped(sum_(e.masked(_is_first_largest(runs, axis + 1), runs), axes=(axis + 1,)), before + after)


def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The maximum of each run of `groups` neighbours along `axis`. Of equal ones, the first gets the gradient."""
    return _maxout(x, groups=groups, axis=axis)


@also(input="x", dim="axis")
def softmax(
    x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """exp(x) / sum(exp(x)) along `axis`, after converting to `dtype` if that is given."""
    return into("softmax", out, along(for_device(normalization.softmax), x, axis, dtype))


@also(input="x", dim="axis")
def log_softmax(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """log(softmax(x)). As in Paddle, on a CPU neither counts an element as more than 64 below the largest."""
    return along(for_device(normalization.log_softmax), x, axis, dtype)


@formula
def _gumbel_logits(x: Tensor, noise: Tensor, temperature: Tensor) -> Tensor:
    return (x - e.log(-e.log(e.maximum(noise, scalar(2.0**-25, x.dtype))))) / temperature


def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A relaxed sample from the classes with logits `x`. With `hard` it is one-hot, with the relaxed gradient."""
    if not temperature > 0:
        raise ValueError(f"gumbel_softmax: temperature must be positive, got {temperature}.")
    axis = check_axis("gumbel_softmax", axis, x.ndim)
    noise = random.uniform(*random.default_stream.draw(), spec_of(x).shape, dtypes.float32)
    soft = softmax(_gumbel_logits(e.widened(x), noise, number(temperature, x)), axis)
    if hard and x.ndim:
        soft = e.astype(_is_first_largest(soft, axis), soft.dtype) + (soft - wrap(soft._value))
    return e.astype(soft, x.dtype)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def changing(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return views.update(name, x, function(x, *args, **kwargs))

    changing.__name__ = changing.__qualname__ = name
    changing.__doc__ = f"`{function.__name__}`, in place."
    return changing


logsigmoid = log_sigmoid
relu_ = _in_place(relu)
tanh_ = _in_place(tanh)
elu_ = _in_place(elu)
leaky_relu_ = _in_place(leaky_relu)
hardtanh_ = _in_place(hardtanh)
thresholded_relu_ = _in_place(thresholded_relu)
softmax_ = _in_place(softmax)
