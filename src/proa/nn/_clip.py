"""Gradient clipping. Each kind is a pure function of the gradients, which an optimizer traces into its step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, maximum, minimum, sqrt, where, widened
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.optimization.clipping import ClipGradBase, sum_of_squares


@composite
def _shrinkage(limit: Tensor, *squares: Tensor) -> Tensor:
    """The factor that brings the norm down to `limit`. A norm that is NaN stays visible."""
    norm = sqrt(functools.reduce(operator.add, squares))
    limit = astype(limit, norm.dtype)
    return where(norm <= limit, scalar(1, norm.dtype), limit / norm)


@composite
def _scaled(x: Tensor, factor: Tensor) -> Tensor:
    return astype(widened(x) * astype(factor, dtypes.accumulator(x.dtype)), x.dtype)


@composite
def _clamped(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return minimum(maximum(x, astype(low, x.dtype)), astype(high, x.dtype))


class ClipGradByValue(ClipGradBase):
    """Limits every element of the gradients to [min, max]. `min` is -max by default."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} is not at most max {self.max}.")

    def _bounds(self) -> tuple[float, ...]:
        return self.min, self.max

    def _keeps_zeros(self) -> bool:
        return self.min <= 0 <= self.max

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        return [_clamped(grad, *bounds) for grad in grads]

    def __str__(self) -> str:
        return f"ClipGradByValue(max={self.max}, min={self.min})"


class _NormClip(ClipGradBase):
    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)
        if not self.clip_norm >= 0:
            raise ValueError(f"{type(self).__name__}: clip_norm cannot be negative, got {clip_norm}.")

    def _bounds(self) -> tuple[float, ...]:
        return (self.clip_norm,)

    def __str__(self) -> str:
        return f"{type(self).__name__}(clip_norm={self.clip_norm})"


class ClipGradByNorm(_NormClip):
    """Scales down each gradient whose own L2 norm is above `clip_norm`."""

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        return [_scaled(grad, _shrinkage(*bounds, sum_of_squares(grad))) for grad in grads]


class ClipGradByGlobalNorm(_NormClip):
    """Scales all gradients by one factor, so that their joint L2 norm is at most `clip_norm`.

    It rewrites `.grad`. Each parameter group of an optimizer has a norm of its own.
    """

    _rewrites_grad = True

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        super().__init__(clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        factor = _shrinkage(*bounds, *map(sum_of_squares, grads))
        return [_scaled(grad, factor) for grad in grads]


def _squared_l2_norm(x: Tensor) -> Tensor:
    return sum_of_squares(x).reshape([1])
