"""Softmax as Paddle computes it on a CPU, where no logit counts as more than 64 below the largest.

So no probability is 0, and programs take its logarithm, or multiply a masked log-probability by 0, without a NaN.
"""

from __future__ import annotations

from typing import Any

from proa._engine.core.checks import check_axis
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import normalization
from proa._engine.core.primitives.elementwise import astype, exp, log, maximum, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import max_, sum_
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.places import CPU, current


def _shifted(x: Tensor, axis: int) -> Tensor:
    wide = widened(x)
    return maximum(wide - max_(wide, axes=(axis,)), scalar(-64, wide.dtype)) if x.size else wide


class _Softmax(normalization.Softmax):
    def reference(self, x: Any, *, axis: int) -> Any:
        return NotImplemented

    def expand(self, x: Tensor, *, axis: int) -> Tensor:
        shares = exp(_shifted(x, axis))
        return astype(shares * (1 / sum_(shares, axes=(axis,))), x.dtype)


class _LogSoftmax(normalization.LogSoftmax):
    def reference(self, x: Any, *, axis: int) -> Any:
        return NotImplemented

    def expand(self, x: Tensor, *, axis: int) -> Tensor:
        shifted = _shifted(x, axis)
        return astype(shifted - log(sum_(exp(shifted), axes=(axis,))), x.dtype)


_FLOORED = {
    normalization.softmax: _Softmax("softmax", register=False),
    normalization.log_softmax: _LogSoftmax("log_softmax", register=False),
}


def for_device(exact: normalization.Softmax) -> Primitive:
    """The core's softmax or log-softmax as Paddle has it on the present device. Its GPU kernels have no floor."""
    return _FLOORED[exact] if current() is CPU else exact


def along(primitive: Primitive, x: Tensor, axis: int, dtype: Any) -> Tensor:
    axis = check_axis(primitive.name, axis, x.ndim)
    if dtype is not None:
        x = e.astype(x, dtypes.as_dtype(dtype))
    return primitive(x, axis=axis) if x.ndim else reshaped(primitive(reshaped(x, [1]), axis=0), ())


def exact_softmax(x: Tensor, axis: int = -1, dtype: Any = None) -> Tensor:
    return along(normalization.softmax, x, axis, dtype)


def exact_log_softmax(x: Tensor, axis: int = -1, dtype: Any = None) -> Tensor:
    return along(normalization.log_softmax, x, axis, dtype)


def floored_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return along(_FLOORED[normalization.softmax], x, axis, None)


def floored_log_softmax(x: Tensor, axis: int = -1, dtype: Any = None) -> Tensor:
    return along(_FLOORED[normalization.log_softmax], x, axis, dtype)
