"""Softmax as Paddle computes it on a CPU, where no logit counts as more than 64 below the largest.

So no probability is 0, and programs take its logarithm, or multiply a masked log-probability by 0, without a NaN.
"""

from __future__ import annotations

from typing import Any

from proa._core.primitive import Primitive
from proa._core.primitives import normalization
from proa._core.primitives.elementwise import astype, exp, log, maximum, widened
from proa._core.primitives.reduction import max_, sum_
from proa._core.tensor import Tensor, scalar
from proa.device._places import CPU, current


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
